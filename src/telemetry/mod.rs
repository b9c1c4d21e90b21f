//! Metrics and logs, under the names that controller-runtime's users already query.

pub mod logs;
mod metrics;

pub use metrics::Metrics;
