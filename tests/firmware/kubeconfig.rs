//! The ways to an API server, and what is said when they fail.

use harness::{Canned, Launch, Replay, free_port};
use serde_json::json;

use crate::sample::{self, BINARY};

#[test]
fn the_api_server_is_reached_through_a_proxy_whose_password_is_never_shown() {
    let cluster = sample::cluster();
    let (installation, port) = (cluster.install(&[]), cluster.port);
    let proxy = Replay::start(move |_| Canned::Tunnel(port));
    let through = |scheme| {
        installation.launch(BINARY).env("HTTPS_PROXY", format!("{scheme}://u:hunter2@127.0.0.1:{}", proxy.port))
    };
    through("http").start().stop();
    assert!(proxy.requests(&format!("CONNECT 127.0.0.1:{port}")) > 0);
    let (code, output) = through("ftp").fail();
    assert!(code == 1 && output.contains("must start with http://") && !output.contains("hunter2"), "{output}");
}

#[test]
fn a_broken_kubeconfig_or_login_plugin_is_named_but_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("kubeconfig");
    let logging_in_by = |script: &str| {
        let exec =
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": ["-c", script]});
        json!({
            "clusters": [{"name": "a", "cluster": {"server": format!("http://127.0.0.1:{}", free_port())}}],
            "users": [{"name": "a", "user": {"exec": exec}}],
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}], "current-context": "a",
        })
    };
    for (kubeconfig, cause) in [
        (
            "users:\n- name: a\n  user:\n    token: hunter2\n    password: [a".to_owned(),
            "malformed at line 5, column 15",
        ),
        (logging_in_by("echo hunter2; exit 3").to_string(), "plugin /bin/sh ended with exit status: 3"),
        (logging_in_by("echo '{status: {token: [hunter2]}}'").to_string(), "printed no ExecCredential"),
    ] {
        std::fs::write(&file, kubeconfig).unwrap();
        for launch in
            [Launch::new(BINARY).args(["--kubeconfig"]).args([&file]), Launch::new(BINARY).env("KUBECONFIG", &file)]
        {
            let (code, output) = launch.fail();
            assert!(code == 1 && output.contains(cause) && !output.contains("hunter2"), "{output}");
        }
    }
}
