//! The Ironic family, through its webhooks, `check` and its controllers.
#![cfg(test)]

mod adoption;
mod check;
mod conformance;
mod crds;
mod credentials;
mod databases;
mod defaults;
mod flags;
mod lab;
mod lifecycle;
mod rules;
mod workloads;
