//! etcd and kube-apiserver.

use std::{path::Path, process::Command};

use crate::{Authority, Process, audit, free_port, tool};

pub struct ControlPlane {
    pub port: u16,
    pub authority: String,
    pub admin_token: String,
    pub api_server: Process,
    api_server_command: Command,
    _etcd: Process,
}

impl ControlPlane {
    pub fn start(folder: &Path, extra_flags: &[&str]) -> Self {
        let authority = Authority::default();
        authority.issue().write_to(folder);
        // Any secret that differs from run to run will do.
        let admin_token: String =
            authority.issue().key.lines().nth(2).unwrap().matches(char::is_alphanumeric).collect();
        std::fs::write(folder.join("tokens.csv"), format!("{admin_token},admin,1,system:masters\n")).unwrap();
        std::fs::write(folder.join("audit.yaml"), audit::POLICY).unwrap();

        let [client, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Command::new(tool("cluster", "etcd"));
        etcd.current_dir(folder).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--log-level=error",
            "--heartbeat-interval=20",
        ]);
        etcd.args(["--election-timeout=100", "--quota-backend-bytes=8000000000"]);
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client, "--listen-peer-urls", &peer]);
        etcd.args(["--initial-advertise-peer-urls", &peer, "--initial-cluster", &format!("default={peer}")]);
        let etcd = Process::spawn(&mut etcd, folder.join("etcd.log"));

        let port = free_port();
        let mut command = Command::new(tool("cluster", "kube-apiserver"));
        command.current_dir(folder).args([&format!("--etcd-servers={client}"), &format!("--secure-port={port}")]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://localhost",
            "--service-account-key-file=tls.crt",
            "--service-account-signing-key-file=tls.key",
            "--allow-privileged",
            "--disable-admission-plugins=ServiceAccount",
            // OpenShift has this on, and it asks more of our roles.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--enable-priority-and-fairness=false",
            "--audit-policy-file=audit.yaml",
            "--audit-log-path=audit.log",
        ]);
        command.args(extra_flags).env("NO_PROXY", "*");
        let api_server = Process::spawn(&mut command, folder.join("api-server.log"));
        Self { port, authority: authority.pem(), admin_token, api_server, api_server_command: command, _etcd: etcd }
    }

    pub fn restart_api_server(&mut self, folder: &Path) {
        self.api_server.kill();
        self.api_server = Process::spawn(&mut self.api_server_command, folder.join("api-server.log"));
    }
}
