//! When Ironic or the API server fails, nothing is lost and the other hosts carry on.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use harness::{Canned, eventually, eventually_eq};
use serde_json::json;

use crate::{
    fleet::{self, FakeIronic, Host, bios},
    sample,
};

#[test]
fn every_kind_of_failure_keeps_the_last_good_status_and_shows_as_an_event() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    let installation = fleet::install(&cluster);
    let server = ironic.launch(&installation).start();
    let faults: [(_, fn() -> Canned, _); 8] = [
        ("unauthorised", || Canned::Reply(401, "{}".into()), "401 Unauthorized; check the user name"),
        ("unknown", || Canned::Reply(404, "{}".into()), "404 Not Found"),
        ("failing", || Canned::Reply(500, "hunter2".into()), "500 Internal Server Error"),
        ("empty", || Canned::Reply(200, r#"{"bios": []}"#.into()), "has none for this host"),
        ("mistyped", || Canned::Reply(200, r#"{"bios": "hunter2"}"#.into()), "expected a sequence, found string"),
        ("cut-off", || Canned::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{\"bios\": [".into()), "cut off"),
        ("closing", || Canned::Raw(Vec::new()), "cut off"),
        ("huge", || Canned::Raw([&b"HTTP/1.1 200 OK\r\n\r\n"[..], &vec![b' '; 9 << 20]].concat()), "limit of 8 MiB"),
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
    eventually_eq(|| server.metric("portcullis_firmware_hosts", &["unreadable"]), 8.0);
    assert!(!server.process.log().contains("hunter2"));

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
fn hosts_that_hang_keep_their_status_and_leave_a_worker_for_the_others() {
    let (cluster, ironic) = (sample::cluster(), FakeIronic::start());
    let launch = ironic.launch(&fleet::install(&cluster));
    let _server = launch.env("IRONIC_CLIENT_TIMEOUT", "4s").args(["--controller-concurrency=2"]).start();
    let names = ["a", "b", "c"];
    let hosts = names.map(|name| Host::add(&cluster, name, json!({})));
    let before = hosts.each_ref().map(Host::acknowledged);
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    for (name, host) in names.iter().zip(&hosts) {
        let arrivals = arrivals.clone();
        ironic.behave(name, move || {
            arrivals.lock().unwrap().push(Instant::now());
            (std::thread::sleep(Duration::MAX), Canned::Raw(Vec::new())).1
        });
        host.want(json!({"BootMode": "Bios"}));
    }
    for (host, before) in hosts.iter().zip(&before) {
        host.event("did not answer within 4s");
        assert_eq!(&host.stored()["status"], before);
    }

    hosts.iter().for_each(|host| host.want(json!({"BootMode": "Uefi"})));
    assert_eq!(Host::add(&cluster, "healthy", json!({})).verdict(), (true, false));
    let at = eventually("two more requests", || <[Instant; 5]>::try_from(arrivals.lock().unwrap().get(..5)?).ok());
    // A request that starts long after another one waited for its deadline.
    let waited = |earlier: usize, later: usize| at[later] - at[earlier] > Duration::from_secs(2);
    assert!(waited(0, 2), "at first two at a time: {at:?}");
    assert!(waited(3, 4), "then one at a time: {at:?}");

    names.iter().for_each(|name| ironic.report(name, &bios(json!({}))));
    hosts.iter().for_each(|host| host.want(json!({"BootMode": "Bios"})));
    assert_eq!(hosts.each_ref().map(Host::verdict), [(true, true); 3]);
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
