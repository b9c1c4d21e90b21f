//! Runs the target that `FUZZ_TARGET` names under libFuzzer. See `tests/fuzz/run`.
#![no_main]

mod targets;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").expect("FUZZ_TARGET is set");
    targets::ALL.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
