//! `portcullis completions`: a shell's completion script.

use std::process::ExitCode;

use clap::{Arg, ArgMatches, Command, value_parser};
use clap_complete::Shell;

pub fn command() -> Command {
    Command::new("completions")
        .about("Print a shell's completion script")
        .arg(Arg::new("shell").help("The shell").value_name("SHELL").required(true).value_parser(value_parser!(Shell)))
}

pub async fn run(matches: &ArgMatches) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    if let Some(shell) = matches.get_one::<Shell>("shell") {
        clap_complete::generate(*shell, &mut super::command(), "portcullis", &mut script);
    }
    super::terminal::print(&String::from_utf8(script)?).map(|()| ExitCode::SUCCESS)
}
