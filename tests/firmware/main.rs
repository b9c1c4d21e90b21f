//! The firmware family, through its webhook and its controller.
#![cfg(test)]

mod kubectl;
mod sample;
