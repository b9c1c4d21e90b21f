//! Conversion and SSP admission, each beside its floor.

use harness::{Authority, Launch, conformance_data, read_json};
use serde_json::json;

use crate::{
    BINARY,
    floor::{Floor, REWRITE, SCAN},
    load::{ADMITTED, CONVERTED, Target, compare},
    table,
};

pub fn run() {
    let Some(samples) = conformance_data("ssp/samples") else { return };
    let server = Launch::on_objects(BINARY, &[]).args(["--webhooks=ssp"]).start();
    let floor = Floor::start(&Authority::default());
    let sample = |name: &str| std::fs::read(samples.join(name)).unwrap();
    let batch = |count: usize| {
        let mut review = read_json(samples.join("conversion-1.json"));
        review["request"]["objects"] = json!(vec![&review["request"]["objects"][0]; count]);
        review.to_string().into_bytes()
    };

    table::header("Conversion | Scan, CPU µs | Parse and write | portcullis | × parse and write | p99 µs");
    for (name, body) in [
        ("1 object to v1beta1", sample("conversion-1.json")),
        ("1 object to v1", sample("conversion-1-to-v1.json")),
        ("100 objects", batch(100)),
        ("1,500 objects", batch(1500)),
    ] {
        let targets = [floor.target(SCAN), floor.target(REWRITE), Target::of(&server, "/convert", CONVERTED)];
        let costs = compare(targets, &body);
        let [scan, rewrite, ours] = costs.map(|cost| cost.cpu_micros);
        println!(
            "| {name} | {scan:.1} | {rewrite:.1} | {ours:.1} | {:.2} | {:.0} |",
            ours / rewrite,
            costs[2].p99_micros
        );
    }

    // With no cluster, the look for a second SSP costs next to nothing.
    table::header("SSP with a placement | Scan, CPU µs | portcullis | × scan | p99 µs");
    for verb in ["validate", "mutate"] {
        let path = format!("/{verb}-ssp-kubevirt-io-v1beta3-ssp");
        let costs =
            compare([floor.target(SCAN), Target::of(&server, &path, ADMITTED)], &sample("admission-placement.json"));
        let [scan, ours] = costs.map(|cost| cost.cpu_micros);
        println!("| {verb} | {scan:.1} | {ours:.1} | {:.2} | {:.0} |", ours / scan, costs[1].p99_micros);
    }
}
