//! A real API server, as its administrator sees it.
//!
//! Objects are named by example: any JSON with `apiVersion`, `kind`, and a name and namespace in `metadata`.

use std::{
    collections::HashMap,
    io::Write as _,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::Mutex,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{control_plane::ControlPlane, eventually, http_client, tool};

pub struct Cluster {
    control_plane: Mutex<ControlPlane>,
    pub port: u16,
    authority: String,
    token: String,
    http: Client,
    /// Plural names, and whether the kind is namespaced, by API version and kind.
    resources: Mutex<HashMap<(String, String), (String, bool)>>,
    /// How many markers have been sent through its caches.
    pub(crate) markers: Mutex<u32>,
    folder: TempDir,
}

/// The `Status` of a request that failed.
#[derive(Debug, Clone, PartialEq)]
pub struct Refused(pub Value);

impl Refused {
    pub fn code(&self) -> u64 {
        self.0["code"].as_u64().unwrap_or(0)
    }

    pub fn message(&self) -> &str {
        self.0["message"].as_str().unwrap_or_default()
    }

    /// Each as `field: Reason`.
    pub fn causes(&self) -> Vec<String> {
        crate::causes(&self.0)
    }
}

impl Cluster {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// With further flags for kube-apiserver.
    pub fn start_with(flags: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("portcullis-cluster-").tempdir().unwrap();
        let plane = ControlPlane::start(folder.path(), flags);
        let (port, authority, token) = (plane.port, plane.authority.clone(), plane.admin_token.clone());
        let http = http_client(&authority).build().unwrap();
        let (resources, markers) = Default::default();
        let cluster = Self { control_plane: plane.into(), port, authority, token, http, resources, markers, folder };
        cluster.write_kubeconfig("admin", &cluster.token, port);
        cluster.await_ready();
        cluster
    }

    /// Kills the API server and starts it again, on the same etcd.
    pub fn restart_api_server(&self) {
        self.control_plane.lock().unwrap().restart_api_server(self.folder());
        self.await_ready();
    }

    fn await_ready(&self) {
        eventually("the API server", || {
            let process = &mut self.control_plane.lock().unwrap().api_server;
            assert!(process.exit_status().is_none(), "{}", process.last_words());
            // Readiness does not wait for the built-in namespaces.
            let paths = ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"];
            paths.iter().all(|path| self.request("GET", path, "application/json", &Value::Null).0.is_ok()).then_some(())
        });
    }

    /// For scratch files. It goes with the cluster.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The administrator's.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join(format!("admin-{}.kubeconfig", self.port))
    }

    /// For a ServiceAccount, reaching the API server at `port`: its own, or a proxy's.
    pub fn kubeconfig_of(&self, namespace: &str, account: &str, port: u16) -> PathBuf {
        self.write_kubeconfig(account, &self.token_of(namespace, account), port)
    }

    pub fn token_of(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        let issued = self.request("POST", &path, "application/json", &json!({"spec": {"expirationSeconds": 86400}}));
        issued.0.unwrap()["status"]["token"].as_str().unwrap().to_owned()
    }

    fn write_kubeconfig(&self, name: &str, token: &str, port: u16) -> PathBuf {
        let authority = BASE64_STANDARD.encode(&self.authority);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
        });
        let file = self.folder().join(format!("{name}-{port}.kubeconfig"));
        std::fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Runs real kubectl with `input` on its standard input.
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = Command::new(tool("cluster", "kubectl"));
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.folder().join("cache"))
            .env("NO_PROXY", "*");
        let mut child = command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap()
    }

    /// The same, for a command that must succeed. Returns what it printed.
    pub fn kubectl_ok(&self, arguments: &[&str], input: &str) -> String {
        let output = self.kubectl(arguments, input);
        assert!(output.status.success(), "kubectl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Applies a file or a folder of CRDs, and waits until they are served.
    pub fn install_crds(&self, path: impl AsRef<Path>) {
        let path = path.as_ref().to_str().unwrap();
        let apply = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-oname", "-f", path];
        let applied = self.kubectl_ok(&apply, "");
        // Discovery is the last to learn of a CRD.
        eventually("the CRDs to be served", || {
            let served = String::from_utf8(self.kubectl(&["api-resources", "-oname"], "").stdout).unwrap();
            let mut names = applied.lines().map(|line| line.split_once('/').unwrap().1);
            names.all(|name| served.lines().any(|line| line == name)).then_some(())
        });
    }

    /// One request, never retried. Returns the outcome and the warnings.
    pub fn request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> (Result<Value, Refused>, Vec<String>) {
        let request = self
            .http
            .request(Method::from_bytes(method.as_bytes()).unwrap(), format!("https://127.0.0.1:{}{path}", self.port));
        let request = request.bearer_auth(&self.token).header("content-type", content_type);
        let response = match if body.is_null() { request } else { request.body(body.to_string()) }.send() {
            Ok(response) => response,
            Err(error) => return (Err(Refused(json!({"message": format!("{error:?}")}))), Vec::new()),
        };
        let unquoted = |header: &[u8]| serde_json::from_slice(header.strip_prefix(b"299 - ").unwrap()).unwrap();
        let warnings = response.headers().get_all("warning").iter().map(|header| unquoted(header.as_bytes())).collect();
        let succeeded = response.status().is_success();
        let body = serde_json::from_slice(&response.bytes().unwrap_or_default()).unwrap_or_default();
        (if succeeded { Ok(body) } else { Err(Refused(body)) }, warnings)
    }

    /// The URL path of the objects of this kind: in its namespace, or in all if it names none.
    pub fn collection_path(&self, object: &Value) -> String {
        let [api_version, kind] = ["apiVersion", "kind"].map(|field| object[field].as_str().unwrap().to_owned());
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let mut resources = self.resources.lock().unwrap();
        let (plural, is_namespaced) = resources.entry((api_version, kind.clone())).or_insert_with(|| {
            eventually(&format!("{root} to serve {kind}"), || {
                let served = self.request("GET", &root, "application/json", &Value::Null).0.ok()?;
                let is_main =
                    |resource: &&Value| resource["kind"] == *kind && !resource["name"].as_str().unwrap().contains('/');
                let resource = served["resources"].as_array()?.iter().find(is_main)?;
                Some((resource["name"].as_str()?.to_owned(), resource["namespaced"] == true))
            })
        });
        match object["metadata"]["namespace"].as_str().filter(|_| *is_namespaced) {
            Some(namespace) => format!("{root}/namespaces/{namespace}/{plural}"),
            None => format!("{root}/{plural}"),
        }
    }

    pub fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection_path(object), object["metadata"]["name"].as_str().unwrap())
    }

    /// Creates it unless it exists.
    pub fn namespace(&self, name: &str) {
        let created = self.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        assert!(created.as_ref().err().is_none_or(|refused| refused.code() == 409), "{created:?}");
    }

    pub fn create(&self, object: &Value) -> Result<Value, Refused> {
        self.request("POST", &self.collection_path(object), "application/json", object).0
    }

    /// Creates it, and then writes its status if it has one.
    pub fn load(&self, object: &Value) -> Value {
        let created = self.create(object).unwrap();
        if object["status"].is_null() {
            created
        } else {
            self.patch_status(&created, &json!({"status": object["status"]})).unwrap()
        }
    }

    pub fn get(&self, object: &Value) -> Option<Value> {
        match self.request("GET", &self.path(object), "application/json", &Value::Null).0 {
            Err(refused) if refused.code() == 404 => None,
            other => Some(other.unwrap()),
        }
    }

    pub fn list(&self, like: &Value) -> Vec<Value> {
        // The API server turns lists away while its cache of a new or changed kind is starting.
        let mut list = eventually("a list", || {
            match self.request("GET", &self.collection_path(like), "application/json", &Value::Null).0 {
                Err(refused) if refused.code() == 429 => None,
                other => Some(other.unwrap()),
            }
        });
        serde_json::from_value(list["items"].take()).unwrap()
    }

    pub fn replace(&self, object: &Value) -> Result<Value, Refused> {
        self.request("PUT", &self.path(object), "application/json", object).0
    }

    /// Server-side apply, forced.
    pub fn apply(&self, object: &Value) -> Result<Value, Refused> {
        let path = format!("{}?fieldManager=test&force=true", self.path(object));
        self.request("PATCH", &path, "application/apply-patch+yaml", object).0
    }

    /// A JSON merge patch.
    pub fn patch(&self, object: &Value, patch: &Value) -> Result<Value, Refused> {
        self.request("PATCH", &self.path(object), "application/merge-patch+json", patch).0
    }

    pub fn patch_status(&self, object: &Value, patch: &Value) -> Result<Value, Refused> {
        self.request("PATCH", &format!("{}/status", self.path(object)), "application/merge-patch+json", patch).0
    }

    pub fn delete(&self, object: &Value) -> Result<Value, Refused> {
        self.request("DELETE", &self.path(object), "application/json", &json!({"propagationPolicy": "Background"})).0
    }

    /// The events about an object, each as `Type Reason: note`.
    pub fn events(&self, object: &Value) -> Vec<String> {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
        let events = self
            .list(&json!({"apiVersion": "events.k8s.io/v1", "kind": "Event", "metadata": {"namespace": namespace}}));
        let is_about = |event: &&Value| {
            event["regarding"]["name"] == object["metadata"]["name"] && event["regarding"]["kind"] == object["kind"]
        };
        let line = |event: &Value| {
            ["type", "reason", "note"].map(|field| event[field].as_str().unwrap_or_default().to_owned())
        };
        events
            .iter()
            .filter(is_about)
            .map(line)
            .map(|[r#type, reason, note]| format!("{type} {reason}: {note}"))
            .collect()
    }
}
