//! The TLS flags, by real handshakes.

use harness::{Authority, Offer, Server};
use rustls::{
    ProtocolVersion::{TLSv1_2, TLSv1_3},
    crypto::aws_lc_rs::ALL_CIPHER_SUITES,
};

use crate::on_samples;

const TLS_13: [&str; 3] = ["TLS13_AES_128_GCM_SHA256", "TLS13_AES_256_GCM_SHA384", "TLS13_CHACHA20_POLY1305_SHA256"];
const CIPHERS: [&str; 3] = ["AES_128_GCM_SHA256", "AES_256_GCM_SHA384", "CHACHA20_POLY1305_SHA256"];

/// Offers each suite by itself, and names those that were taken.
fn accepted(server: &Server, trusted: &str) -> Vec<String> {
    let outcomes =
        ALL_CIPHER_SUITES.chunks(1).map(|suites| Offer { suites, ..Offer::trusting(trusted) }.make(server.port));
    let agreed =
        outcomes.filter_map(|outcome| outcome.inspect_err(|why| assert!(why.contains("fatal alert"), "{why}")).ok());
    let mut names: Vec<_> = agreed.map(|agreed| format!("{:?}", agreed.suite)).collect();
    names.sort();
    names
}

#[test]
fn versions_and_suites_mean_what_they_do_in_go() {
    let (authority, folder) = (Authority::default(), tempfile::tempdir().unwrap());
    for (key, pair) in [("ECDSA", authority.issue()), ("RSA", authority.issue_rsa())] {
        pair.write_to(folder.path());
        let check = |flags: &[&str], expected: &[&[&str]]| {
            let server = on_samples().args(["--webhook-cert-dir", folder.path().to_str().unwrap()]).args(flags).start();
            assert_eq!(accepted(&server, &authority.pem()), expected.concat(), "{key} with {flags:?}");
        };
        let tls_12 = CIPHERS.map(|cipher| format!("TLS_ECDHE_{key}_WITH_{cipher}"));
        let tls_12 = tls_12.each_ref().map(String::as_str);
        check(&[], &[&TLS_13, &tls_12]);
        check(&["--tls-min-version=TLS13", "--tls-cipher-suites=never checked"], &[&TLS_13]);
        check(&["-tls-max-version", "TLS12"], &[&tls_12]);
        for suite in tls_12 {
            check(&["--tls-cipher-suites", suite], &[&TLS_13, &[suite]]);
        }
        let alias_and_weak = format!("TLS_ECDHE_{key}_WITH_CHACHA20_POLY1305,TLS_RSA_WITH_RC4_128_SHA,{}", tls_12[0]);
        check(&["--tls-max-version=TLS12", "--tls-cipher-suites", &alias_and_weak], &[&[tls_12[0], tls_12[2]]]);
        check(&["--tls-cipher-suites=TLS_AES_128_GCM_SHA256"], &[&TLS_13]);
    }
}

#[test]
fn agrees_on_the_highest_version_allowed_and_never_on_http_2() {
    for (flag, version) in [("--tls-max-version=TLS13", TLSv1_3), ("--tls-max-version=TLS12", TLSv1_2)] {
        let server = on_samples().args([flag]).start();
        let agreed = Offer::trusting(&server.trusted).make(server.port).unwrap();
        assert_eq!((agreed.version, agreed.protocol.unwrap()), (version, b"http/1.1".to_vec()));
    }
}

#[test]
fn a_bad_setting_exits_1_and_a_bad_command_line_exits_2() {
    for (flags, code, words) in [
        ("--tls-min-version=TLS11", 1, "possible values: TLS12, TLS13"),
        ("--tls-max-version=", 1, "possible values: TLS12, TLS13"),
        ("--tls-min-version=TLS13 --tls-max-version=TLS12", 1, "is above --tls-max-version"),
        ("--tls-cipher-suites=ROT13", 1, "no suite \"ROT13\"; possible values: TLS_AES_128_GCM_SHA256, "),
        ("--tls-max-version=TLS12 --tls-cipher-suites=TLS_AES_128_GCM_SHA256", 1, "possible values: TLS_ECDHE_ECDSA"),
        ("--webhooks=bios", 1, "possible values: firmware"),
        ("--webhook-cert-dir=missing", 1, "cannot read missing/tls.crt"),
        ("--client-ca-file=Cargo.toml", 1, "Cargo.toml is not a PEM file of authorities"),
        ("--metrics-secure", 1, "needs a cluster"),
        ("--certificate-validity=1s", 2, "expected from 15s"),
        ("--webhook-service=a.b.svc", 2, "without its namespace"),
        ("--tls-version=TLS12", 2, "unexpected argument '--tls-version'"),
    ] {
        let (exit, output) = on_samples().args(flags.split(' ')).fail();
        assert!(exit == code && output.contains(words), "{flags}: exit {exit}: {output}");
    }
}
