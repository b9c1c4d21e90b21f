//! No call is lost when a replica goes.

use std::time::Duration;

use harness::{Connection, Offer, Rollout, eventually, eventually_eq};

use crate::{BINARY, PATH, admits_delay, delay_review, on_samples};

#[test]
fn no_write_fails_across_rolling_restarts_a_renewal_and_a_new_authority() {
    let pause = Duration::from_millis(40);
    let tally = Rollout { binary: BINARY, writers: 6, pause, least_writes: 1000, awaits_old_age: false }.run();
    assert!(tally.failures.is_empty() && tally.wrongly_admitted == 0, "{tally:#?}");
    assert!(tally.refused > 200 && tally.certificates >= 3, "{tally:#?}");
}

#[test]
fn after_sigterm_it_is_unready_serves_with_connection_close_finishes_and_exits_0() {
    let mut server = on_samples().args(["--shutdown-delay=8s"]).start();
    let padding = " ".repeat(5000);
    let body = format!("{}{padding}", delay_review(60)).into_bytes();
    let request = [Connection::head(PATH, body.len()), body].concat();
    let asks_to_close = |connection: &mut Connection, bytes: &[u8]| {
        connection.send(bytes);
        let (status, head, _) = connection.receive();
        assert_eq!(status, 200);
        head.contains("connection: close")
    };
    let [mut kept_alive, mut slow, mut idle] = [(); 3].map(|()| Connection::open(server.port, &server.trusted));
    assert!(!asks_to_close(&mut kept_alive, &request) && !asks_to_close(&mut idle, &request));
    let (start, mut end) = request.split_at(request.len() - padding.len());
    slow.send(start);

    server.process.signal("TERM");
    eventually_eq(|| server.is_ready(), false);
    assert!(asks_to_close(&mut kept_alive, &request));
    assert!(!admits_delay(&server, 1), "a new connection is still served");
    assert_eq!(server.page(server.probe_port, "/healthz").unwrap().0, 200);

    eventually("the listener to close", || {
        // A body that stands still is given up on.
        slow.send(end.split_off(..1).unwrap());
        Offer::trusting(&server.trusted).make(server.port).err()
    });
    assert!(asks_to_close(&mut slow, end));
    assert_eq!(server.process.wait().code(), Some(0));
    assert!(!server.process.log().contains("giving up"), "an idle connection holds nothing up");
}
