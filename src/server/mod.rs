//! Sockets: the TLS policy, the serving certificate, listeners and their drain, probes and the metrics page.

mod address;
pub mod certificate;
mod clients;
mod listener;
mod probes;
mod scrapers;
pub mod tls;

pub use address::BindAddress;
pub use clients::TrustedClients;
pub use listener::{Drain, Listener};
pub use probes::{Readiness, metrics_page, probes};
pub use scrapers::for_scrapers_only;
