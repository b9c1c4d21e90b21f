//! Firmware admission beside the floor and beside Open Policy Agent, on reviews that a real API server sent.

use std::{path::Path, process::Command};

use harness::{Authority, Launch, Process, conformance_data, eventually, free_port, read_json, tool};
use serde_json::{Value, json};

use crate::{
    BINARY,
    floor::{Floor, SCAN},
    load::{ADMITTED, REFUSED, Target, compare},
    table,
};

pub const PATH: &str = "/validate-metal3-io-v1alpha1-hostfirmwaresettings";
const MACHINES: [&str; 3] = ["stock", "dell-r750-1.8.2", "lenovo-sr670v2"];

pub fn run() {
    let (Some(data), Some(peers)) = (conformance_data("firmware"), conformance_data("peers")) else { return };
    let schemas = MACHINES.map(|machine| read_json(data.join(format!("golden/vendors/{machine}.schema.json"))));
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    let server = Launch::on_objects(BINARY, &schemas).args(crate::every_webhook()).start();
    let floor = Floor::start(&authority);
    let (opa, opa_port) = start_opa(&peers, &schemas, &authority, folder.path());
    let (processes, trusted) = ([&floor.process, &server.process, &opa], authority.pem());
    let idle = processes.map(Process::resident_mib);

    table::header("Review | Server | CPU µs | × floor | Requests/s | p99 µs");
    for machine in MACHINES {
        let admitted = std::fs::read(data.join(format!("reviews/{machine}.json"))).unwrap();
        let refused = with_mistakes(&admitted);
        for (verb, body, ours, theirs) in
            [("admitted", admitted, ADMITTED, ADMITTED), ("refused", refused, REFUSED, "\"allowed\":false")]
        {
            let opa = Target { process: &opa, port: opa_port, trusted: &trusted, path: "/", expected: theirs };
            let costs = compare([floor.target(SCAN), Target::of(&server, PATH, ours), opa], &body);
            for (name, cost) in ["floor", "portcullis", "OPA"].iter().zip(costs) {
                let (kb, ratio) = (body.len() as f64 / 1000.0, cost.cpu_micros / costs[0].cpu_micros);
                println!(
                    "| {kb:.0} kB, {verb} | {name} | {:.1} | {ratio:.2} | {:.0} | {:.0} |",
                    cost.cpu_micros, cost.per_second, cost.p99_micros
                );
            }
        }
    }
    table::header("Server | Idle MiB | Peak MiB");
    for ((name, process), idle) in ["floor", "portcullis", "OPA"].iter().zip(processes).zip(idle) {
        println!("| {name} | {idle:.1} | {:.1} |", process.peak_mib());
    }
}

/// The same review with one misspelled name and one wrong value.
fn with_mistakes(review: &[u8]) -> Vec<u8> {
    let mut review: Value = serde_json::from_slice(review).unwrap();
    let settings = review["request"]["object"]["spec"]["settings"].as_object_mut().unwrap();
    let (name, value) = settings.iter_mut().next().unwrap();
    let misspelled = (format!("{name}s"), std::mem::replace(value, "Wrong".into()));
    settings.insert(misspelled.0, misspelled.1);
    review.to_string().into_bytes()
}

fn start_opa(peers: &Path, schemas: &[Value], authority: &Authority, folder: &Path) -> (Process, u16) {
    let mut data = json!({});
    for schema in schemas {
        let [namespace, name] = ["namespace", "name"].map(|field| schema["metadata"][field].as_str().unwrap());
        data["schemas"][namespace][name] = schema["spec"]["schema"].clone();
    }
    std::fs::write(folder.join("data.json"), data.to_string()).unwrap();
    authority.issue().write_to(folder);
    let (mut opa, port) = (Command::new(tool("peers", "opa")), free_port());
    opa.current_dir(folder).args([
        "run",
        "--server",
        "--skip-version-check",
        "--log-level=error",
        &format!("--addr=127.0.0.1:{port}"),
    ]);
    opa.args(["--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "data.json"])
        .arg(peers.join("firmware.rego"));
    let opa = Process::spawn(&mut opa, folder.join("opa.log"));
    eventually("OPA", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    (opa, port)
}
