//! What must hold of the repository itself.
#![cfg(test)]

mod imports;
mod webhook_manifests;
