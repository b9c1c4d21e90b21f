//! Admission and conversion, for any kind of object.
//!
//! ```text
//! body → Review → a family's Handler → Verdict (findings, patch) → answer
//! ```

mod admission;
mod answer;
mod body;
mod conversion;
mod converter;
mod field;
mod finding;
mod meter;
mod nesting;
mod patch;
mod ratchet;
mod review;
mod route;
mod router;
mod tree;

pub use converter::Converter;
pub use field::{Field, Step};
pub use finding::{Finding, MOST_FINDINGS, Severity};
pub use patch::Patch;
pub use ratchet::forgive;
pub use review::{Failure, Handler, Operation, Purpose, Request, Review, Verdict};
pub use route::{MatchCondition, Phase, Route};
pub use router::{Endpoints, router};
pub use tree::Tree;
