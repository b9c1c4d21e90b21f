//! What must hold of the repository itself.
#![cfg(test)]

mod docs;
mod imports;
mod webhook_manifests;
