//! Go's spellings of flags, so that an operator's Deployment needs only a new image.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Command, builder::BoolishValueParser};

/// Lets a switch take `=false`, and any number start with a minus.
pub fn go_style(flag: Arg) -> Arg {
    if !matches!(flag.get_action(), ArgAction::SetTrue) {
        return flag.allow_negative_numbers(true);
    }
    let flag = flag.action(ArgAction::Set).value_parser(BoolishValueParser::new()).value_name("BOOL");
    let flag = flag.num_args(0..=1).require_equals(true).default_missing_value("true").default_value("false");
    flag.hide_default_value(true).hide_possible_values(true)
}

/// Makes a line that starts with a flag mean `serve`, and gives the flags of `serve` their second dash.
pub fn respell(command: &Command, arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = arguments.into_iter().collect();
    let first = arguments.get(1).and_then(|first| first.to_str()).unwrap_or_default();
    if first.starts_with('-') && !["--help", "-h", "--version", "-V"].contains(&first) {
        arguments.insert(1, "serve".into());
    }
    let Some(serve) = command.find_subcommand("serve").filter(|_| arguments.get(1).is_some_and(|name| name == "serve"))
    else {
        return arguments;
    };
    let is_flag = |name: &str| {
        let has_name =
            |flag: &Arg| flag.get_long() == Some(name) || flag.get_all_aliases().unwrap_or_default().contains(&name);
        name == "help" || serve.get_arguments().any(has_name)
    };
    for argument in &mut arguments[2..] {
        let Some(flag) = argument.to_str().and_then(|text| text.strip_prefix('-')) else { continue };
        if is_flag(flag.split_once('=').map_or(flag, |(name, _)| name)) {
            *argument = format!("--{flag}").into();
        }
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serve(line: &str) -> clap::ArgMatches {
        let command = crate::cli::command();
        let arguments = respell(&command, line.split(' ').map(OsString::from));
        command.try_get_matches_from(arguments).unwrap().subcommand_matches("serve").unwrap().clone()
    }

    #[test]
    fn takes_one_dash_and_values_for_switches_and_the_last_of_a_repeat() {
        let matches = serve("portcullis -leader-elect --warn-only=false -webhook-port 1 -webhook-port=2");
        assert!(matches.get_flag("leader_elect") && !matches.get_flag("warn_only"));
        assert_eq!(matches.get_one::<u16>("webhook_port"), Some(&2));
    }
}
