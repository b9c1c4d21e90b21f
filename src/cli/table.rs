//! Aligned columns, as kubectl prints them.

use std::fmt::Write;

use anstyle::Style;

use super::terminal::STRONG;
use crate::text::{printable, shortened};

/// A longer value would push every row aside. `-o json` has it whole.
const WIDEST_VALUE: usize = 48;

/// Cells are made printable here, so callers pass text as they found it.
pub struct Table<const N: usize>(Vec<(Style, [String; N])>);

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        Self(vec![(STRONG, headings.map(str::to_owned))])
    }

    pub fn add(&mut self, style: Style, cells: [&str; N]) {
        self.0.push((style, cells.map(|cell| printable(cell).into_owned())));
    }

    pub fn render(&self) -> String {
        let width = |column: usize| self.0.iter().map(|(_, cells)| cells[column].chars().count()).max().unwrap_or(0);
        let widths: [usize; N] =
            std::array::from_fn(|column| if column + 1 < N { width(column).min(256) + 3 } else { 0 });
        let mut text = String::new();
        for (style, cells) in &self.0 {
            let line: String = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            let _ = writeln!(text, "{style}{}{style:#}", line.trim_end());
        }
        text
    }
}

/// A setting's value, where an absent one must look different from an empty one.
pub fn value_cell(value: Option<&str>) -> String {
    match value {
        None => "-".to_owned(),
        Some("") => "\"\"".to_owned(),
        Some(value) => shortened(value, WIDEST_VALUE).into_owned(),
    }
}
