//! `kubectl portcullis`: the same program, found on the PATH under the name `kubectl-portcullis`.

use std::{ffi::OsString, path::Path};

use clap::Command;

pub fn is_called(arguments: &[OsString]) -> bool {
    arguments
        .first()
        .and_then(|program| Path::new(program).file_stem())
        .is_some_and(|name| name == "kubectl-portcullis")
}

/// kubectl's flags may come before a command, so they are moved behind it. Here they never mean `serve`.
pub fn reorder(command: &Command, mut arguments: Vec<OsString>) -> Vec<OsString> {
    let takes_value = |word: &str| {
        let mut flags = command.get_subcommands().flat_map(Command::get_arguments);
        flags.any(|flag| {
            let is_named = flag.get_long().is_some_and(|long| word == format!("--{long}"))
                || flag.get_short().is_some_and(|short| word == format!("-{short}"));
            is_named && flag.get_action().takes_values() && !flag.is_require_equals_set()
        })
    };
    let mut index = 1;
    while let Some(flag) = arguments.get(index).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        index += if takes_value(flag) { 2 } else { 1 };
    }
    if index < arguments.len() {
        arguments[1..=index].rotate_right(1);
    }
    arguments
}
