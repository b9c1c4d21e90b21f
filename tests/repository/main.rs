//! What must hold of the repository itself.
#![cfg(test)]

mod webhook_manifests;
