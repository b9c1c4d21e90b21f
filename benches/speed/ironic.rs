//! Both Ironic webhooks beside the floor, on a review that a real API server sent.

use harness::{Authority, Launch, conformance_data};

use crate::{
    BINARY,
    floor::{Floor, SCAN},
    load::{ADMITTED, Target, compare},
    table,
};

pub fn run() {
    let Some(data) = conformance_data("ironic") else { return };
    let review = std::fs::read(data.join("sample-review.json")).unwrap();
    let server = Launch::on_objects(BINARY, &[]).args(crate::every_webhook()).start();
    let floor = Floor::start(&Authority::default());
    let validating = Target::of(&server, "/validate-ironic-metal3-io-v1alpha1-ironic", ADMITTED);
    let mutating = Target::of(&server, "/mutate-ironic-metal3-io-v1alpha1-ironic", ADMITTED);
    let costs = compare([floor.target(SCAN), validating, mutating], &review);

    table::header("Endpoint | CPU µs | × floor | Requests/s | p99 µs | Peak MiB");
    let rows = [("floor", &floor.process), ("validate Ironic", &server.process), ("mutate Ironic", &server.process)];
    for ((name, process), cost) in rows.into_iter().zip(costs) {
        let (ratio, peak) = (cost.cpu_micros / costs[0].cpu_micros, process.peak_mib());
        println!(
            "| {name} | {:.1} | {ratio:.2} | {:.0} | {:.0} | {peak:.1} |",
            cost.cpu_micros, cost.per_second, cost.p99_micros
        );
    }
}
