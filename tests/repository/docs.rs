//! The flags page follows the program, and every link between pages leads somewhere.

use std::{fmt::Write, path::Path};

use clap::Arg;

#[test]
fn the_flags_page_follows_the_command_line() {
    let mut page = "# Flags

<!-- Generated from the command line: UPDATE_GENERATED=1 cargo test --test repository -->

A command line that starts with a flag means `serve`, which also takes Go's spellings, such as `-leader-elect` and
`--leader-elect=false`. A flag beats its variable. `serve` exits 2 on an unknown flag, and 1 on a setting that cannot work.
"
    .to_owned();
    let mut program = portcullis::cli::command();
    program.build();
    for command in program.get_subcommands().filter(|command| command.get_name() != "help") {
        let (name, about) = (command.get_name(), command.get_about().unwrap());
        writeln!(page, "\n## `{name}`\n\n{about}.\n\n| Flag | Variable | Meaning |\n|---|---|---|").unwrap();
        page.extend(command.get_arguments().filter(|flag| !flag.is_hide_set() && flag.get_id() != "help").map(row));
    }
    harness::assert_generated("docs/flags.md", &page);
}

fn row(flag: &Arg) -> String {
    let variable = flag.get_env().map(|name| format!("`{}`", name.display())).unwrap_or_default();
    let mut meaning = flag.get_help().unwrap().to_string();
    let choices: Vec<String> = flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    if !choices.is_empty() && !flag.is_hide_possible_values_set() {
        write!(meaning, " [one of: {}]", choices.join(", ")).unwrap();
    }
    if let ([default], true) =
        (flag.get_default_values(), flag.get_action().takes_values() && !flag.is_hide_default_value_set())
    {
        write!(meaning, " [default: {}]", default.display()).unwrap();
    }
    format!("| `{}` | {variable} | {} |\n", flag.to_string().replace("[=<BOOL>]", ""), meaning.replace('|', "\\|"))
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let slug = |heading: &str| {
        heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-").replace(['`', ',', '\''], "")
    };
    std::fs::read_to_string(page).unwrap().lines().any(|line| line.starts_with('#') && slug(line) == anchor)
}

#[test]
fn no_link_is_broken() {
    let root = harness::repository();
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name))) {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
