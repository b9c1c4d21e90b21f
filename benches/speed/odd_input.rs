//! Reviews far from the usual: how long the answer takes, and what it costs in memory.

use std::time::Instant;

use harness::{Connection, Launch, conformance_data, read_json};
use serde_json::{Value, json};

use crate::{BINARY, admission::PATH, table};

pub fn run() {
    let Some(data) = conformance_data("firmware") else { return };
    let [schema, host] =
        ["schema", "hfs"].map(|what| read_json(data.join(format!("golden/vendors/lenovo-sr670v2.{what}.json"))));
    let wanting = |settings: Value| {
        let mut object = host.clone();
        object["spec"]["settings"] = settings;
        harness::review(&object, &host).to_string()
    };
    let known: Vec<&String> = host["status"]["settings"].as_object().unwrap().keys().collect();
    let misspelled =
        |count| wanting((0..count).map(|number| (format!("{}{number}", known[number % known.len()]), "x")).collect());
    let padded = wanting(json!({})).replacen(
        "\"metadata\":{",
        &format!("\"metadata\":{{\"x\":\"{}\",", "x".repeat(16_700_000)),
        1,
    );
    let cases = [
        ("20,000 unknown names", misspelled(20_000), "\"code\":422"),
        ("200,000 unknown names", misspelled(200_000), "\"code\":422"),
        (
            "1,200,000 short names",
            wanting((0..1_200_000).map(|number| (format!("{number:x}"), 1)).collect()),
            "\"code\":422",
        ),
        ("One name of 1 MB", wanting(json!({"A".repeat(1_000_000): "x"})), "\"code\":422"),
        ("Valid, 16 MiB", padded.clone(), "\"allowed\":true"),
        ("The same, cut off", padded[..padded.len() - 9].to_owned(), "\"code\":400"),
        ("16 million levels deep", "[".repeat(16_000_000), "\"code\":400"),
        ("Over 16 MiB", " ".repeat(17 << 20), "\"code\":413"),
    ];
    table::header("Review | MB | Answered in ms | Peak MiB");
    for (name, body, expected) in cases {
        let server = Launch::on_objects(BINARY, std::slice::from_ref(&schema)).start();
        let mut connection = Connection::open(server.port, &server.trusted);
        let (request, start) = ([Connection::head(PATH, body.len()), body.clone().into()].concat(), Instant::now());
        connection.send(&request);
        let (answer, time) = (connection.receive().2, start.elapsed());
        assert!(String::from_utf8_lossy(&answer).contains(expected), "{name}");
        println!(
            "| {name} | {:.1} | {:.1} | {:.0} |",
            body.len() as f64 / 1e6,
            time.as_secs_f64() * 1e3,
            server.process.peak_mib()
        );
    }
}
