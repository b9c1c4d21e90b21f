//! The report as SARIF 2.1.0, which code hosts show beside the lines of a change.

use std::{collections::BTreeSet, path::Path};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

use super::{remark::Remark, report::Report};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub fn log(report: &Report) -> Value {
    // Code hosts refuse a result that has no place, so what concerns the whole run is a notification.
    let (placed, general): (Vec<_>, Vec<_>) = report.findings.iter().partition(|remark| remark.file.is_some());
    let rules: BTreeSet<_> = placed.iter().map(|remark| remark.reason).collect();
    let rules: Vec<_> = rules.iter().map(|reason| json!({"id": reason})).collect();
    let notifications: Vec<_> =
        general.iter().map(|remark| json!({"level": "error", "message": message(remark)})).collect();
    let is_whole = report.unreadable().is_empty() && general.is_empty();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "portcullis", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "invocations": [{"executionSuccessful": is_whole, "toolExecutionNotifications": notifications}],
            "columnKind": "unicodeCodePoints",
            "results": Vec::from_iter(placed.into_iter().map(result)),
        }],
    })
}

fn result(remark: &Remark) -> Value {
    let mut location = json!({"artifactLocation": {"uri": remark.file.as_deref().map(uri)}});
    if let Some(position) = remark.position {
        location["region"] = json!({"startLine": position.line, "startColumn": position.column});
    }
    json!({
        "ruleId": remark.reason,
        "level": remark.severity,
        "message": message(remark),
        "locations": [{"physicalLocation": location}],
    })
}

fn message(remark: &Remark) -> Value {
    let text = format!("{}{}{}", remark.message(), if remark.fix.is_empty() { "" } else { "; " }, remark.fix);
    // `[text](target)` would be a link.
    json!({"text": text.replace("](", "] (")})
}

fn uri(file: &Path) -> String {
    let path = file.strip_prefix(".").unwrap_or(file).as_os_str().as_encoded_bytes();
    format!("{}{}", if file.is_absolute() { "file://" } else { "" }, percent_encode(path, ESCAPED))
}
