//! Reviews that no API server would send, and clients that misbehave.

use std::net::TcpStream;

use harness::{Connection, Launch, Server};
use serde_json::{Value, json};

use crate::sample::{Answer, BINARY, PATH, host, schema};

const MIB: usize = 1 << 20;

fn server() -> Server {
    Launch::on_objects(BINARY, &[schema()]).start()
}

/// With the uid first, as the API server writes it.
fn review(object: &str) -> String {
    let request = format!(r#"{{"uid":"u","operation":"UPDATE","object":{object},"oldObject":{}}}"#, host(json!({})));
    format!(r#"{{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{request}}}"#)
}

fn padded(size: usize) -> String {
    let padded = |length| review(&json!({"metadata": {"annotations": {"a": "x".repeat(length)}}}).to_string());
    padded(size - padded(0).len())
}

#[test]
fn broken_reviews_are_refused_with_their_cause_and_their_uid() {
    let (server, sound) = (server(), review("{}"));
    let deep = format!(r#"{{"ignored":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    for (body, uid, cause) in [
        (Vec::new(), "", "EOF"),
        (b"[]".to_vec(), "", "expected a map"),
        (br#"{"request":{"uid":7}}"#.to_vec(), "", "request.uid: expected a string"),
        (format!("{sound}x").into(), "u", "trailing characters"),
        ([&sound.as_bytes()[..sound.len() - 9], b"\xff"].concat(), "u", "utf-8"),
        (sound.replace("UPDATE", "EXPLODE").into(), "u", "request.operation"),
        (sound.replace("k8s.io/v1", "k8s.io/v1beta1").into(), "u", "expected an admission.k8s.io/v1"),
        (sound.replace(r#""uid":"u","#, r#""uid":"u","kind":{"kind":"Pod"},"#).into(), "u", "not kind \"Pod\""),
        (review("null").into(), "u", "request.object is missing"),
        (review("[]").into(), "u", "request.object: expected a map"),
        (review(r#"{"spec":[{}]}"#).into(), "u", "spec: expected a map"),
        (review(r#"{"spec":{"settings":7}}"#).into(), "u", "spec.settings: expected a map"),
        (review(&deep).into(), "u", "deeper than 128 levels"),
    ] {
        let (status, answer) = server.post(PATH, body);
        let response = &answer["response"];
        assert_eq!(
            (status, &response["allowed"], &response["uid"], &response["status"]["code"]),
            (200, &json!(false), &json!(uid), &json!(400))
        );
        assert!(response["status"]["message"].as_str().unwrap().contains(cause), "{response}");
    }
    assert_eq!(server.post(PATH, sound).1["response"]["allowed"], true);
}

#[test]
fn a_review_cut_off_anywhere_is_never_admitted() {
    let (server, sound) = (server(), review("{}"));
    let uid_ends = sound.find(r#""u","#).unwrap() + 3;
    for length in 0..sound.len() {
        let response = server.post(PATH, &sound[..length]).1["response"].take();
        assert_eq!((&response["allowed"], response["uid"] == "u"), (&json!(false), length >= uid_ends), "{length}");
    }
}

#[test]
fn sixteen_mebibytes_work_and_one_byte_more_is_refused_before_it_is_sent() {
    let server = server();
    assert_eq!(server.post(PATH, padded(16 * MIB)).1["response"]["allowed"], true);
    let mut connection = Connection::open(server.port, &server.trusted);
    connection.send(&Connection::head(PATH, 16 * MIB + 1));
    let (status, _, body) = connection.receive();
    assert_eq!((status, String::from_utf8(body).unwrap().contains("limit of 16 MiB")), (413, true));
    assert_eq!(server.post(PATH, padded(16 * MIB + 1)).0, 413);
}

#[test]
fn the_answer_stays_small_however_many_or_long_the_names() {
    let server = server();
    let many: Value = (0..20_000).map(|number| (format!("BootMode{number:05}"), "x")).collect();
    let answer = Answer::of(&server, &host(many), &host(json!({})));
    assert_eq!(answer.faults().len(), 101);
    assert!(answer.message().contains("19900 more faults not listed"));
    let answer = Answer::of(&server, &host(json!({"\u{1b}".to_owned() + &"A".repeat(MIB): "x"})), &host(json!({})));
    assert!(answer.faults()[0].ends_with("AAA...: UnknownSetting") && answer.0.to_string().len() < 1500);
    assert!(!answer.message().contains('\u{1b}'));
}

#[test]
fn slow_and_idle_clients_hold_nobody_up() {
    let server = server();
    let _idle: Vec<_> = (0..300).map(|_| TcpStream::connect(("127.0.0.1", server.port)).unwrap()).collect();
    let stall = |announced, bytes| {
        let mut connection = Connection::open(server.port, &server.trusted);
        connection.send(&[Connection::head(PATH, announced), vec![b' '; bytes]].concat());
        connection
    };
    let mut announcing: Vec<_> = (0..20).map(|_| stall(16 * MIB, 1)).collect();
    assert_eq!(server.post(PATH, padded(MIB)).1["response"]["allowed"], true);

    let mut hoarding: Vec<_> = (0..5).map(|_| stall(16 * MIB, 13 * MIB)).collect();
    let _nearly_done: Vec<_> = (0..300).map(|_| stall(120_000, 119_999)).collect();
    assert_eq!(server.post(PATH, padded(50_000)).1["response"]["allowed"], true);
    let (status, head, _) = hoarding[4].receive();
    assert!(status == 408 || (status == 503 && head.contains("retry-after: 1")), "{head}");
    assert_eq!(announcing[0].receive().0, 408);
    assert!(server.metric("portcullis_admission_failures_total", &["ServiceUnavailable"]) >= 1.0);
}
