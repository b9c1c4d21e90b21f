//! Prints results as they come.

/// Begins a Markdown table. `columns` are joined by ` | `.
pub fn header(columns: &str) {
    println!("\n| {columns} |\n|{}", "---|".repeat(columns.split('|').count()));
}
