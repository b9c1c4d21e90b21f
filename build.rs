//! Links the functions that a default installation runs side by side, as `layout.ld` lists them.
//!
//! Most of the resident memory is code, which the kernel maps 64 KiB or more at a time. Scattered, the quarter of it
//! that runs brings in nearly all the rest. A stale list costs memory, and nothing else.

use std::{env::var, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    if setting("PROFILE") == "release" && links_with_lld() {
        println!("cargo::rustc-link-arg-bins=-T{}/layout.ld", setting("CARGO_MANIFEST_DIR"));
    }
}

fn setting(name: &str) -> String {
    var(name).unwrap_or_default()
}

/// rustup's toolchain does on this one target, unless told otherwise. GNU ld takes over ten minutes with the script.
fn links_with_lld() -> bool {
    let has_lld = |libraries: &str| Path::new(libraries.trim()).with_file_name("bin/gcc-ld/ld.lld").exists();
    let libraries = Command::new(setting("RUSTC")).args(["--print", "target-libdir"]).output();
    [setting("HOST"), setting("TARGET")] == ["x86_64-unknown-linux-gnu"; 2]
        && setting("RUSTC_LINKER").is_empty()
        && !setting("CARGO_ENCODED_RUSTFLAGS").contains("link")
        && libraries.is_ok_and(|output| has_lld(&String::from_utf8_lossy(&output.stdout)))
}
