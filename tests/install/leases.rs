//! Leader election between real processes, with client-go's timings.

use std::time::{Duration, Instant};

use harness::{NAMESPACE, Proxy, Server, eventually, eventually_eq, free_port};
use serde_json::json;

use crate::{BINARY, admits_delay, cluster_with_host};

fn leads(server: &Server) -> bool {
    server.metric("leader_election_master_status", &["name=\"portcullis-firmware\""]) == 1.0
}

#[test]
fn one_replica_leads_through_a_deletion_a_shutdown_a_cut_and_a_kill() {
    let cluster = cluster_with_host(&[]);
    let (installation, proxy) = (cluster.install(&[]), Proxy::to(cluster.port));
    let start = |name: &str, port| {
        let kubeconfig = cluster.kubeconfig_of(NAMESPACE, "portcullis", port);
        let launch = installation.launch(BINARY).webhook_port(free_port()).env("HOSTNAME", name);
        launch.args(["--leader-elect", "--kubeconfig", kubeconfig.to_str().unwrap()]).start()
    };
    let metadata = json!({"namespace": NAMESPACE, "name": "portcullis-firmware"});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
    let spec = || cluster.get(&lease).unwrap_or_default()["spec"].clone();
    let holder = || spec()["holderIdentity"].as_str().and_then(|holder| Some(holder.split_once('_')?.0.to_owned()));

    let first = start("first", cluster.port);
    eventually_eq(|| leads(&first), true);
    let second = start("second", proxy.port);
    eventually_eq(|| second.metric("rest_client_requests_total", &["GET"]) >= 1.0, true);

    cluster.delete(&lease).unwrap();
    assert_eq!(eventually("the Lease to be made again", holder), "first");
    assert!(leads(&first) && !leads(&second));

    second.process.signal("STOP");
    first.stop();
    assert_eq!((&spec()["holderIdentity"], &spec()["leaseDurationSeconds"]), (&json!(""), &json!(1)));
    second.process.signal("CONT");
    eventually_eq(|| leads(&second), true);

    let mut third = start("third", cluster.port);
    proxy.cut();
    eventually("another replica to take over", || {
        assert!(!admits_delay(&second, 1), "admission goes on");
        leads(&third).then_some(())
    });
    assert!(!leads(&second) && second.is_ready(), "the leader that was cut off stood down first");

    third.process.kill();
    let reconnected = Instant::now();
    proxy.mend();
    eventually_eq(|| leads(&second), true);
    assert!(reconnected.elapsed() >= Duration::from_secs(15), "a Lease that was not released is waited out");
    assert_eq!((holder().unwrap(), &spec()["leaseTransitions"]), ("second".to_owned(), &json!(3)));
}
