//! The `nodes` and `certificates` families, on a real API server under the shipped roles.
#![cfg(test)]

mod certificates;
mod check;
mod conformance;
mod expectation;
mod nodes;
mod sample;
mod stage;
