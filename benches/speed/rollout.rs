//! Counts the writes that fail while two replicas restart, renew their certificate and replace their CA.

use std::time::Duration;

use harness::Rollout;

use crate::{BINARY, table};

pub fn run() {
    let rollout =
        Rollout { binary: BINARY, writers: 8, pause: Duration::ZERO, least_writes: 20_000, awaits_old_age: true };
    let tally = rollout.run();
    table::header(
        "Writes | Admitted | Refused as invalid | Failed | Invalid but admitted | Replicas replaced | Certificates | CAs replaced | Peak MiB",
    );
    let counts = [
        tally.writes(),
        tally.admitted,
        tally.refused,
        tally.failures.len(),
        tally.wrongly_admitted,
        tally.replicas_replaced,
        tally.certificates,
        tally.authorities_replaced,
    ];
    println!("| {} | {:.1} |", counts.map(|count| count.to_string()).join(" | "), tally.peak_mib);
    assert!(tally.failures.is_empty() && tally.wrongly_admitted == 0, "{:#?}", tally.failures);
}
