//! When Ironic or the API server fails, nothing is lost and the other hosts carry on.

use std::time::Duration;

use harness::{Canned, eventually_eq};
use serde_json::json;

use crate::{
    fleet::{self, FakeIronic, Host, bios},
    sample,
};

#[test]
fn every_kind_of_failure_keeps_the_last_good_status_and_shows_as_an_event() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    let installation = fleet::install(&cluster);
    let server =
        ironic.launch(&installation).env("IRONIC_CLIENT_TIMEOUT", "3s").args(["--controller-concurrency=3"]).start();
    let faults: [(_, fn() -> Canned, _); 9] = [
        ("unauthorised", || Canned::Reply(401, "{}".into()), "401 Unauthorized; check the user name"),
        ("unknown", || Canned::Reply(404, "{}".into()), "404 Not Found"),
        ("failing", || Canned::Reply(500, "hunter2".into()), "500 Internal Server Error"),
        ("empty", || Canned::Reply(200, r#"{"bios": []}"#.into()), "has none for this host"),
        ("mistyped", || Canned::Reply(200, r#"{"bios": "hunter2"}"#.into()), "expected a sequence, found string"),
        ("cut-off", || Canned::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"bios\": [".into()), "cut off"),
        ("closing", || Canned::Raw(Vec::new()), "cut off"),
        ("huge", || Canned::Raw([&b"HTTP/1.1 200 OK\r\n\r\n"[..], &vec![b' '; 9 << 20]].concat()), "limit of 8 MiB"),
        (
            "slow",
            || (std::thread::sleep(Duration::from_secs(5)), Canned::Raw(Vec::new())).1,
            "did not answer within 3s",
        ),
    ];
    let hosts = faults.map(|(name, ..)| Host::add(&cluster, name, json!({})));
    let before = hosts.each_ref().map(Host::acknowledged);
    let undecodable = Host::add(&cluster, "undecodable", json!({}));
    undecodable.acknowledged();
    cluster.patch_status(&undecodable.settings, &json!({"status": {"conditions": 7}})).unwrap();

    for ((name, fault, _), host) in faults.iter().zip(&hosts) {
        ironic.behave(name, *fault);
        host.want(json!({"BootMode": "Bios"}));
    }
    assert_eq!(Host::add(&cluster, "healthy", json!({})).verdict(), (true, false));
    for (((name, _, cause), host), before) in faults.iter().zip(&hosts).zip(&before) {
        assert!(host.event(cause).starts_with("Warning ReadFailed: "));
        assert_eq!(&host.stored()["status"], before);
        assert!(ironic.reads(name) <= 3, "{name}");
        assert!(!cluster.events(&host.settings).concat().contains("hunter2"));
    }
    eventually_eq(|| server.metric("portcullis_firmware_hosts", &["unreadable"]), 9.0);
    assert!(ironic.replay.most_at_once() <= 3 && !server.process.log().contains("hunter2"));

    cluster.restart_api_server();
    ironic.report("failing", &bios(json!({"BootMode": {"value": "Bios"}})));
    hosts[2].want(json!({"TurboMode": "Enabled"}));
    assert_eq!(hosts[2].verdict(), (true, false));

    server.stop();
    let nowhere = format!("http://127.0.0.1:{}/v1/", harness::free_port());
    let _server = fleet::controller(&installation).env("IRONIC_ENDPOINT", nowhere).start();
    hosts[2].event("cannot connect to Ironic");
    assert_eq!(hosts[2].acknowledged()["settings"]["BootMode"], "Bios");
}

#[test]
fn a_refused_write_is_reported_and_does_not_cost_ironic_a_reading_per_retry() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    // Without the component, it may not create schemas.
    let server = ironic.launch(&cluster.install(&[])).start();
    let host = Host::add(&cluster, "host", json!({}));
    assert!(host.event("WriteRefused").contains("cannot create firmwareschemas.metal3.io"));
    eventually_eq(|| server.metric("controller_runtime_reconcile_total", &["hostfirmware"]) >= 4.0, true);
    assert!(ironic.reads("host") <= 3);
    fleet::install(&cluster);
    assert_eq!(host.verdict(), (true, false));
}
