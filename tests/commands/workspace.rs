//! A folder to write manifests into and run portcullis in.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::sample::{self, BINARY};

pub struct Workspace(TempDir);

#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Workspace {
    /// Holds `export.json`, with the sample schema and the host `default/worker-0`.
    pub fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        workspace.write_list("export.json", &[sample::schema(), sample::host(json!({}))]);
        workspace
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let file = self.path().join(name);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(&file, content).unwrap();
        file
    }

    pub fn write_list(&self, name: &str, items: &[Value]) {
        self.write(name, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    }

    /// A program that runs here, and knows of no cluster.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.path()).env_clear().env("HOME", self.path());
        command
    }

    /// `line` is split at spaces.
    pub fn run(&self, line: &str) -> Outcome {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, input: &str) -> Outcome {
        Outcome::of(self.command(BINARY).args(line.split_whitespace()), input)
    }

    /// Checks `manifest` against `export.json`, and gives each finding as `line:column severity field Reason`.
    pub fn findings(&self, manifest: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
        self.write("subject.yaml", manifest);
        self.run(&format!("check --objects export.json -o json subject.yaml {flags}")).findings()
    }
}

impl Outcome {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that fails early never reads it.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("{self:?}"))
    }

    pub fn findings(&self) -> Vec<String> {
        let report = self.json();
        let line = |found: &Value| {
            let [severity, field, reason] =
                ["severity", "field", "reason"].map(|key| found[key].as_str().unwrap_or("-"));
            format!("{}:{} {severity} {field} {reason}", found["line"], found["column"])
        };
        let expected_code = if report["unreadable"] != 0 { 2 } else { i32::from(report["faults"] != 0) };
        assert_eq!(self.code, expected_code, "{self:?}");
        report["findings"].as_array().unwrap().iter().map(line).collect()
    }
}

/// A HostFirmwareSettings whose settings start on line 6, at column 5. `metadata` is the inside of a flow map.
pub fn profile(metadata: &str, settings: &[&str]) -> String {
    let head = "apiVersion: metal3.io/v1alpha1\nkind: HostFirmwareSettings";
    format!("{head}\nmetadata: {{{metadata}}}\nspec:\n  settings:\n    {}\n", settings.join("\n    "))
}

/// The profile of the host in `export.json`.
pub fn worker(settings: &[&str]) -> String {
    profile("name: worker-0", settings)
}

/// The profile of a host that has not been read, and names a reference schema.
pub fn newcomer(schema: &str, settings: &[&str]) -> String {
    profile(&format!("name: new, namespace: site, annotations: {{portcullis/schema: {schema}}}"), settings)
}

/// The sample schema, in the catalogue.
pub fn catalogued() -> Value {
    let mut schema = sample::schema();
    schema["metadata"] = json!({"name": "rack-server", "namespace": "portcullis-system"});
    schema
}

pub const NONE: [&str; 0] = [];
