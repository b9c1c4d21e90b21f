//! Finds manifest files and reads their text.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::{Node, SyntaxError, parse};
use crate::text::printable;

const LARGEST_FILE: u64 = 1 << 30;

/// The given files, and the `.yaml`, `.yml` and `.json` files under the given folders, in name order.
///
/// Hidden entries are passed over: they are Git's, or the second copy of everything in a ConfigMap mount.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let is_hidden = |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_manifest = |path: &Path| {
        path.extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        for entry in
            WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(|e| !is_hidden(e))
        {
            let entry = entry.map_err(|error| anyhow::anyhow!("{}", printable(&error.to_string())))?;
            if entry.file_type().is_file() && is_manifest(entry.path()) {
                files.push(entry.into_path());
            }
        }
    }
    Ok(files)
}

pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// `-` is standard input. Like kubectl, takes UTF-8, or UTF-16 with a byte order mark.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".into() } else { printable(&path.to_string_lossy()).into_owned() };
        let too_large = || format!("{name} is larger than the limit of 1 GiB");
        let mut bytes = Vec::new();
        let read = if is_stdin {
            std::io::stdin().take(LARGEST_FILE + 1).read_to_end(&mut bytes)
        } else {
            let size = path.metadata().map_or(0, |file| file.len());
            ensure!(size <= LARGEST_FILE, too_large());
            bytes.reserve_exact(size as usize + 1);
            File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        };
        ensure!(read.with_context(|| format!("cannot read {name}"))? as u64 <= LARGEST_FILE, too_large());
        let (text, encoding, is_broken) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_broken, "{name} is not valid {}; save it as UTF-8", encoding.name());
        Ok(Self::new(name, text.into_owned()))
    }

    pub fn new(name: String, text: String) -> Self {
        Self { name, text }
    }

    /// The path, fit for a terminal.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each document that is not empty, and each item of a `List`.
    pub fn for_each_node(&self, mut each: impl FnMut(Node)) -> Result<(), SyntaxError> {
        parse::for_each_object(&self.text, &mut each)
    }

    pub fn for_each_object(&self, mut each: impl FnMut(Value)) -> Result<(), SyntaxError> {
        self.for_each_node(|node| each(node.into_json()))
    }
}
