//! Log lines in zap's shape, set by controller-runtime's `--zap-*` flags.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use tracing::{Event, Level, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

use crate::text::printable;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Logs", about = None, long_about = None)]
#[group(skip)]
pub struct Flags {
    /// Log for a person: console lines, at debug level
    #[arg(long)]
    zap_devel: bool,
    /// Shape of a line [default: json, or console with --zap-devel]
    #[arg(long, value_name = "ENCODER", alias = "logformat", ignore_case = true)]
    zap_encoder: Option<Encoder>,
    /// trace, debug, info, warn, error, panic, or a verbosity above 0 [default: info, or debug with --zap-devel]
    #[arg(long, value_name = "LEVEL", value_parser = level, alias = "loglevel")]
    zap_log_level: Option<LevelFilter>,
    /// Has no effect: errors carry their causes instead of a stack trace
    #[arg(long, value_name = "LEVEL", value_parser = ["info", "error", "panic"], ignore_case = true)]
    zap_stacktrace_level: Option<String>,
    /// Shape of the time stamp
    #[arg(long, value_name = "ENCODING", default_value = "rfc3339", ignore_case = true)]
    zap_time_encoding: TimeEncoding,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Encoder {
    Json,
    #[value(alias = "text")]
    Console,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum TimeEncoding {
    Epoch,
    Millis,
    Nano,
    Iso8601,
    Rfc3339,
    Rfc3339nano,
}

fn level(text: &str) -> Result<LevelFilter, &'static str> {
    match (text.to_ascii_lowercase().as_str(), text.parse::<u32>()) {
        ("panic", _) => Ok(LevelFilter::OFF),
        ("error", _) => Ok(LevelFilter::ERROR),
        ("warn" | "warning", _) => Ok(LevelFilter::WARN),
        ("info", _) => Ok(LevelFilter::INFO),
        ("debug", _) | (_, Ok(1)) => Ok(LevelFilter::DEBUG),
        ("trace", _) | (_, Ok(2..)) => Ok(LevelFilter::TRACE),
        _ => Err("possible values: trace, debug, info, warn, error, panic, or an integer above 0"),
    }
}

/// Sends this process's logs to standard error.
pub fn install(flags: &Flags) {
    let (encoder, level) =
        if flags.zap_devel { (Encoder::Console, LevelFilter::DEBUG) } else { (Encoder::Json, LevelFilter::INFO) };
    let format = Zap { encoder: flags.zap_encoder.unwrap_or(encoder), time: flags.zap_time_encoding };
    // Libraries stay silent at every level: kube logs whole bodies that it cannot decode, Secrets among them.
    let only_ours = Targets::new().with_target("portcullis", flags.zap_log_level.unwrap_or(level));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).event_format(format);
    tracing_subscriber::registry().with(lines).with(only_ours).init();
}

struct Zap {
    encoder: Encoder,
    time: TimeEncoding,
}

impl TimeEncoding {
    fn encode(self, now: Timestamp) -> Value {
        match self {
            Self::Epoch => now.as_duration().as_secs_f64().into(),
            Self::Millis => now.as_duration().as_millis_f64().into(),
            Self::Nano => (now.as_nanosecond() as i64).into(),
            Self::Iso8601 => format!("{now:.3}").into(),
            Self::Rfc3339 => format!("{now:.0}").into(),
            Self::Rfc3339nano => format!("{now:.9}").into(),
        }
    }
}

impl<S, N> FormatEvent<S, N> for Zap
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut out: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { message, json } = fields;
        let logger = event.metadata().target().trim_start_matches("portcullis::").replace("::", ".");
        let level = (*event.metadata().level()).min(Level::DEBUG).as_str();
        let time = self.time.encode(Timestamp::now());
        match self.encoder {
            Encoder::Json => {
                let level = level.to_lowercase();
                let message = Value::from(message);
                writeln!(out, r#"{{"level":"{level}","ts":{time},"logger":"{logger}","msg":{message}{json}}}"#)
            }
            Encoder::Console => {
                let time = time.as_str().map_or_else(|| time.to_string(), str::to_owned);
                let (message, fields) = (printable(&message), json.trim_start_matches(','));
                writeln!(out, "{time}\t{level}\t{logger}\t{message}\t{{{fields}}}")
            }
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    /// The other fields, each after a comma.
    json: String,
}

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(message)) => self.message = message,
            // JSON leaves the upper control characters as they are, and some terminals obey them.
            (name, Value::String(text)) => {
                self.json.extend([",\"", name, "\":", &Value::from(printable(&text)).to_string()])
            }
            (name, value) => self.json.extend([",\"", name, "\":", &value.to_string()]),
        }
    }
}

impl tracing::field::Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, value);
    }
}
