//! Sockets: the TLS policy, the serving certificate, listeners and their drain, probes and the metrics page.

mod address;
pub mod certificate;
mod listener;
mod probes;
pub mod tls;

pub use address::BindAddress;
pub use listener::{Drain, Listener};
pub use probes::{Readiness, metrics_page, probes};
