//! The outcome of a run, and its form for people.

use std::process::ExitCode;

use serde::Serialize;

use super::remark::{Level, Remark};
use crate::{
    cli::terminal::{BAD, DOUBTFUL, GOOD, MARGIN, STRONG, paint},
    documents::Source,
    text::{counted, printable},
};

/// Its fields are those of `--output json`.
#[derive(Serialize)]
pub struct Report {
    checked: usize,
    faults: usize,
    warnings: usize,
    /// How many files could not be read. Their findings come first.
    unreadable: usize,
    pub findings: Vec<Remark>,
}

impl Report {
    pub fn new(checked: usize, unreadable: Vec<Remark>, mut remarks: Vec<Remark>, allow_unchecked: bool) -> Self {
        if checked == 0 && unreadable.is_empty() && remarks.is_empty() && !allow_unchecked {
            let problem = "found no object of a kind that portcullis checks";
            remarks.push(Remark::of_run("NothingChecked", problem, "look at the paths, or give --allow-unchecked"));
        }
        let faults = remarks.iter().filter(|remark| remark.severity == Level::Error).count();
        let warnings = remarks.len() - faults;
        Self {
            checked,
            faults,
            warnings,
            unreadable: unreadable.len(),
            findings: unreadable.into_iter().chain(remarks).collect(),
        }
    }

    pub fn unreadable(&self) -> &[Remark] {
        &self.findings[..self.unreadable]
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.unreadable > 0 { 2 } else { u8::from(self.faults > 0) })
    }

    pub fn text(&self) -> String {
        let mut text: String = self.findings[self.unreadable..].iter().map(paragraph).collect();
        let tally = [
            (self.faults, "fault", BAD),
            (self.warnings, "warning", DOUBTFUL),
            (self.unreadable, "unreadable file", BAD),
        ];
        let tally = tally.iter().filter(|(count, ..)| *count > 0);
        let tally: Vec<_> = tally.map(|(count, noun, style)| paint(*style, counted(*count, noun))).collect();
        let tally = if tally.is_empty() { paint(GOOD, "no faults") } else { tally.join(", ") };
        text += &format!("checked {}: {tally}\n", counted(self.checked, "object"));
        text
    }
}

/// For a file that could not be read. Its line is never quoted, since nothing tells a secret in it from the rest.
pub fn headline(remark: &Remark) -> String {
    format!("{}error: {}", place(remark), remark.message())
}

fn place(remark: &Remark) -> String {
    let place = remark.file.as_deref().zip(remark.position);
    place.map(|(file, position)| format!("{}:{position}: ", Source::name_of(file))).unwrap_or_default()
}

fn paragraph(remark: &Remark) -> String {
    let (style, level) = if remark.severity == Level::Error { (BAD, "error") } else { (DOUBTFUL, "warning") };
    let (place, level) = (paint(STRONG, place(remark)), paint(style, level));
    let mut text = format!("{place}{level}: {} [{}]\n", remark.message(), remark.reason);
    let number = format!("{:>4}", remark.position.map(|position| position.line.to_string()).unwrap_or_default());
    let margin = |label: &str, rule| paint(MARGIN, format!("{label:>0$} {rule}", number.len()));
    if let Some(about) = &remark.about {
        let marked = &about.quote.marked;
        let carets = paint(style, "^".repeat(marked.len().max(1)));
        text += &format!("{} {}\n", margin(&number, '|'), about.quote.line);
        text += &format!("{} {}{carets}\n", margin("", '|'), " ".repeat(marked.start));
    }
    if !remark.fix.is_empty() {
        text += &format!("{} {} {}\n", margin("", '='), paint(STRONG, "fix:"), printable(&remark.fix));
    }
    text + "\n"
}
