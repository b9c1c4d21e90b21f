//! A real Prometheus scrapes portcullis and the API server, and evaluates the shipped alerts.

use std::{collections::BTreeSet, process::Command};

use harness::{Authority, NAMESPACE, Process, eventually_eq, free_port, http_client, repository, tool};
use serde_json::{Value, json};

use crate::{BINARY, PATH, cluster_with_host, invalid_write, sample};

struct Prometheus {
    process: Process,
    port: u16,
}

impl Prometheus {
    /// Those that fire, and those that are about to.
    fn alerts(&self) -> Option<Vec<Value>> {
        let page = http_client("").build().unwrap().get(format!("http://127.0.0.1:{}/api/v1/alerts", self.port)).send();
        let mut answer: Value = serde_json::from_slice(&page.ok()?.bytes().ok()?).ok()?;
        serde_json::from_value(answer["data"]["alerts"].take()).ok()
    }

    fn await_alerts(&mut self, expected: &[&str], mut provoke: impl FnMut()) {
        let names = || {
            assert!(self.process.exit_status().is_none(), "{}", self.process.last_words());
            provoke();
            std::thread::sleep(std::time::Duration::from_millis(200));
            let mut names = Vec::new();
            for alert in self.alerts()? {
                let description = alert["annotations"]["description"].as_str().unwrap();
                assert!(!description.contains(['<', '{']), "a template failed: {description}");
                let name = alert["labels"]["alertname"].as_str().unwrap().replace("Portcullis", "");
                names.push(if alert["state"] == "firing" { name } else { format!("{name} (pending)") });
            }
            names.sort();
            Some(names)
        };
        eventually_eq(names, Some(expected.iter().map(ToString::to_string).collect()));
    }
}

/// The shipped rules, firing after a second instead of minutes, and one that shows that they have had data to judge.
fn impatient(shipped: &Value) -> Value {
    let mut spec = shipped.clone();
    let rules = spec["groups"][0]["rules"].as_array_mut().unwrap();
    rules.iter_mut().for_each(|rule| rule["for"] = "1s".into());
    let scraped = "count(max_over_time(up[1h]) == 1) == 3";
    rules.push(json!({"alert": "Scraped", "expr": scraped, "for": "2s", "annotations": {"description": "All three."}}));
    spec
}

#[test]
fn each_alert_fires_on_its_fault_and_none_on_a_healthy_server() {
    let cluster = cluster_with_host(&[]);
    let (installation, folder) = (cluster.install(&[]), cluster.folder());
    let objects = cluster.kustomize(&["manifests/components/monitoring"]);
    let spec = |kind: &str| &objects.iter().find(|object| object["kind"] == kind).unwrap()["spec"];
    let service = objects.iter().find(|object| object["kind"] == "Service").unwrap();
    assert_eq!(spec("ServiceMonitor")["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!(spec("ServiceMonitor")["endpoints"][0]["port"], service["spec"]["ports"][1]["name"]);

    // Nothing listens at this Ironic, and no host is registered with it yet.
    let ironic = format!("http://127.0.0.1:{}/v1/", free_port());
    let hardware = cluster.install(&["manifests/components/hardware"]);
    let server = hardware.launch(BINARY).env("IRONIC_ENDPOINT", ironic).start();
    let without_ironic = installation.launch(BINARY).webhook_port(free_port()).start();
    cluster.kubectl_ok(
        &[
            "create",
            "clusterrolebinding",
            "scraper",
            "--clusterrole=system:monitoring",
            "--serviceaccount=portcullis-system:portcullis",
        ],
        "",
    );
    let job = |name: &Value, ports: &[u16]| {
        let targets = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
        json!({"job_name": name, "static_configs": [{"targets": targets}]})
    };
    let mut api_server = job(&json!("apiserver"), &[cluster.port]);
    json_patch::merge(
        &mut api_server,
        &json!({
            "scheme": "https", "scrape_interval": "5s", "tls_config": {"insecure_skip_verify": true},
            "authorization": {"credentials": cluster.token_of(NAMESPACE, "portcullis")},
        }),
    );
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "500ms"}, "rule_files": ["rules.json"],
        // The operator names a job after the Service.
        "scrape_configs": [job(&service["metadata"]["name"], &[&server, &without_ironic].map(|it| it.metrics_port)), api_server],
    });
    std::fs::write(folder.join("prometheus.json"), config.to_string()).unwrap();
    std::fs::write(folder.join("rules.json"), impatient(spec("PrometheusRule")).to_string()).unwrap();
    let (mut command, port) = (Command::new(tool("monitoring", "prometheus")), free_port());
    command
        .current_dir(folder)
        .args(["--config.file=prometheus.json", &format!("--web.listen-address=127.0.0.1:{port}")]);
    let mut prometheus = Prometheus { process: Process::spawn(&mut command, folder.join("prometheus.log")), port };
    prometheus.await_alerts(&["Scraped"], || ());

    assert_eq!(invalid_write(&cluster), 200);
    let mut host = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "spec": {}});
    host["metadata"] = sample::host(json!({}))["metadata"].take();
    host["status"] = json!({"provisioning": {"ID": "0b9c6b0e-5b1c-4a5e-9d0a-1f2e3d4c5b6a", "state": "available"}});
    cluster.load(&host);
    Authority::default().issue_expiring(2020).write_to(&server.folder().join("k8s-webhook-server/serving-certs"));
    installation.register_webhooks();
    let mut unjudgeable = sample::host(json!({}));
    unjudgeable["status"]["schema"]["name"] = "broken".into();
    let mut broken = sample::schema();
    (broken["metadata"]["name"], broken["spec"]["schema"]) = ("broken".into(), json!(["undecodable"]));
    cluster.load(&broken);
    let review = harness::review(&sample::host(json!({"PowerOnDelay": 60})), &unjudgeable).to_string();
    let trusting = http_client("").tls_danger_accept_invalid_certs(true).build().unwrap();
    let all = [
        "CertificateExpiring",
        "FirmwareSettingsInvalid",
        "IronicUnreachable",
        "Scraped",
        "WebhookFailing",
        "WebhookUnreachable",
    ];
    prometheus.await_alerts(&all, || {
        trusting.post(format!("https://127.0.0.1:{}{PATH}", server.port)).body(review.clone()).send().unwrap();
        cluster.patch(&sample::host(json!({})), &json!({"spec": {"settings": {"PowerOnDelay": 2}}})).unwrap_err();
    });

    server.stop();
    without_ironic.stop();
    prometheus.await_alerts(&["Down", "IronicUnreachable", "Scraped", "WebhookFailing", "WebhookUnreachable"], || ());
}

#[test]
fn the_reference_lists_exactly_the_metrics_in_the_source() {
    let name = r#"["`]((portcullis|controller_runtime|workqueue|rest_client|leader_election|certwatcher)_[a-z_]+)["`]"#;
    let pattern = regex_lite::Regex::new(name).unwrap();
    let names_in = |text: &str| BTreeSet::from_iter(pattern.captures_iter(text).map(|found| found[1].to_owned()));
    let files = walkdir::WalkDir::new(repository().join("src")).into_iter().flatten();
    let source: String = files.filter_map(|file| std::fs::read_to_string(file.path()).ok()).collect();
    let page = std::fs::read_to_string(repository().join("docs/monitoring.md")).unwrap();
    let (documented, exported) = (names_in(page.split("\n## Logs").next().unwrap()), names_in(&source));
    assert_eq!(Vec::from_iter(documented.symmetric_difference(&exported)), [""; 0]);
}
