//! A client that passes a limit is told so, and the others go on.

use std::io::Write;
use std::time::Duration;

use widerow::server::Settings;

use super::{Served, unplugged};
use crate::client::{
    Client, INVALID, OVERLOADED, PROTOCOL_ERROR, Reply, Request, UNPREPARED, With,
};

const KEY: &str = "SELECT key FROM system.local WHERE key = 'local'";

#[track_caller]
fn assert_is_served(client: &mut Client) {
    assert_eq!(client.query(KEY).rows().cells, [[Some(b"local".to_vec())]]);
}

/// Requests whose answers are far more than the sockets' buffers hold.
fn flood(text: &str, count: usize) -> Vec<Request> {
    vec![Request::query(text, &With::default()); count]
}

#[test]
fn a_request_that_is_too_large_is_refused_at_its_header_and_the_next_is_answered() {
    let served = Served::new(Settings::new().max_request_bytes(1 << 16));
    let mut client = served.client();
    let frame = Request::query(&" ".repeat(1 << 20), &With::default()).frame(5);
    client.0.write_all(&frame[..9]).unwrap();
    let (stream, reply) = client.receive().unwrap();
    reply.is_refusal(INVALID, "over the limit of 65536 bytes");
    assert_eq!(stream, 5);
    client.0.write_all(&frame[9..]).unwrap();
    assert_is_served(&mut client);
}

#[test]
fn a_compressed_request_cannot_claim_more_than_the_limit_or_than_it_holds() {
    let served = Served::new(Settings::new());
    let mut client = served.client();
    for (claimed, code, why) in
        [(u32::MAX, INVALID, "over the limit"), (1 << 20, PROTOCOL_ERROR, "not LZ4")]
    {
        let mut frame = Request(0x07, [&claimed.to_be_bytes()[..], &[0]].concat()).frame(0);
        frame[1] = 0x01;
        client.0.write_all(&frame).unwrap();
        client.receive().unwrap().1.is_refusal(code, why);
    }
    assert_is_served(&mut client);
}

#[test]
fn a_request_may_arrive_a_byte_at_a_time_and_none_that_is_cut_short_is_run() {
    let served = Served::new(Settings::new());
    let mut client = unplugged(&served.db);
    let with = With { timestamp: Some(1), ..With::values([1_i32.to_be_bytes()]) };
    let whole = Request::query("INSERT INTO t (p, c) VALUES (0, ?)", &with);
    for len in 0..whole.1.len() {
        client
            .ask(&Request(whole.0, whole.1[..len].to_vec()))
            .is_refusal(PROTOCOL_ERROR, "ends before");
    }
    assert!(client.query("SELECT * FROM t").rows().cells.is_empty());
    whole.frame(3).iter().for_each(|&byte| client.0.write_all(&[byte]).unwrap());
    assert_eq!([client.receive(), client.receive()], [Some((3, Reply::Done)), None]);
}

#[test]
fn another_version_of_the_protocol_is_refused_in_the_words_that_drivers_look_for() {
    let served = Served::new(Settings::new());
    for version in [0x42, 0x41, 5, 3] {
        let (mut client, mut frame) =
            (Client::dial(served.server.address()), Request::options().frame(0));
        frame[0] = version;
        client.0.write_all(&frame).unwrap();
        client
            .receive()
            .unwrap()
            .1
            .is_refusal(PROTOCOL_ERROR, "Invalid or unsupported protocol version");
        assert_eq!(client.receive(), None);
    }
}

#[test]
fn one_connection_too_many_is_told_why_and_a_place_that_is_freed_is_taken() {
    let served = Served::new(Settings::new().max_connections(2));
    let (mut first, second) = (served.client(), served.client());
    let greet = || Client::dial(served.server.address()).ask(&Request::startup());
    greet().is_refusal(OVERLOADED, "limit of 2 connections");
    assert_is_served(&mut first);
    drop(second);
    assert!((0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        greet() == Reply::Done
    }));
}

#[test]
fn lengthy_requests_past_the_limit_are_refused_while_another_client_is_served() {
    let served = Served::new(Settings::new().max_in_flight(8)).filled(8, 1 << 20);
    let mut hasty = served.client();
    hasty.send(&flood("SELECT * FROM t", 30)).unwrap();
    assert_is_served(&mut served.client());
    let replies = Vec::from_iter((0..30).map(|_| hasty.receive().unwrap().1));
    let (answered, refused): (Vec<_>, _) =
        replies.iter().partition(|one| matches!(one, Reply::Rows(_)));
    assert!(answered.len() >= 8 && !refused.is_empty());
    refused.iter().for_each(|one| one.is_refusal(OVERLOADED, "limit of 8 lengthy requests"));
    assert_is_served(&mut hasty);
}

#[test]
fn a_client_that_does_not_read_stops_its_own_requests_and_is_dropped() {
    let served =
        Served::new(Settings::new().idle_timeout(Duration::from_millis(300))).filled(1, 1 << 20);
    let mut slow = served.client();
    slow.send(&flood("SELECT * FROM t WHERE p = 0", 1000)).unwrap();
    while slow.0.write_all(&Request::options().frame(0)).is_ok() {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert!((1..100).contains(&served.db.stats().total.reads.reads));
    assert_is_served(&mut served.client());
}

#[test]
fn a_connection_that_asks_nothing_or_never_finishes_asking_is_told_and_closed() {
    let served = Served::new(Settings::new().idle_timeout(Duration::from_secs(1)));
    let (silent, mut halting) = (served.client(), served.client());
    halting.0.write_all(&Request::query(KEY, &With::default()).frame(0)[..20]).unwrap();
    let unknown = Client::dial(served.server.address());
    for (mut client, why) in [(silent, "1s idle"), (halting, "1s idle"), (unknown, "not logged in")]
    {
        client.receive().unwrap().1.is_refusal(0, why);
        assert_eq!(client.receive(), None);
    }
}

#[test]
fn prepared_statements_past_the_limit_push_out_others_which_can_be_prepared_again() {
    let served = Served::new(Settings::new());
    let mut client = served.client();
    let padded = |number, bytes| format!("{KEY} /* {number} {} */", " ".repeat(bytes));
    client.ask(&Request::prepare(&padded(0, 1 << 18))).is_refusal(INVALID, "limit of 262144 bytes");

    let ids = Vec::from_iter((0..40).map(|number| client.prepare(&padded(number, 100_000))));
    let mut forgotten = 0;
    for (number, id) in ids.iter().enumerate() {
        let execute = Request::execute(id, &With::default());
        if let Reply::Error(UNPREPARED, _) = client.ask(&execute) {
            assert_eq!(client.prepare(&padded(number, 100_000)), *id);
            forgotten += 1;
        }
        assert_eq!(client.ask(&execute).rows().cells.len(), 1);
    }
    assert!(forgotten >= 40 - 12, "{forgotten}");
}

#[test]
fn a_server_that_stops_answers_all_that_has_arrived_and_leaves_the_database_open() {
    let Served { server, db, _directory } = Served::new(Settings::new()).filled(4, 1 << 20);
    let mut client = Client::connect(server.address());
    // The answers to the first hold up the rest until the client reads.
    let mut requests = flood("SELECT * FROM t WHERE p = 0", 10);
    client.send(&requests).unwrap();
    client.receive().unwrap();
    requests = flood("SELECT count(*) FROM t", 5);
    requests.extend(flood("INSERT INTO t (p, c) VALUES (1, 1)", 5));
    client.send(&requests).unwrap();

    let stopping = std::thread::spawn(|| server.stop());
    let replies = Vec::from_iter(std::iter::from_fn(|| client.receive()));
    drop(client);
    stopping.join().unwrap();
    assert_eq!(replies.iter().filter(|(_, reply)| !matches!(reply, Reply::Error(..))).count(), 19);
    assert_eq!(db.execute("SELECT * FROM t WHERE p = 1").unwrap().count(), 1);
}

#[test]
fn a_small_request_cannot_stand_for_a_huge_one() {
    let served = Served::new(Settings::new().max_request_bytes(1 << 16));
    let mut client = served.client();
    let with = With { values: vec![("x", vec![0; 40_000])], ..With::default() };
    let twice = Request::query("SELECT * FROM t WHERE v IN (:x, :x) ALLOW FILTERING", &with);
    client.ask(&twice).is_refusal(INVALID, "counted for each marker");
    let ifs = Request::batch(&["DELETE FROM t WHERE p = 0 AND c = 0 IF EXISTS"; 1001]);
    client.ask(&ifs).is_refusal(INVALID, "1000 statements with IF");
}

#[test]
fn a_client_that_only_ever_greets_is_dropped() {
    let served = Served::new(Settings::new());
    let mut client = Client::dial(served.server.address());
    client.send(&vec![Request::options(); 100]).unwrap();
    let replies = Vec::from_iter(std::iter::from_fn(|| client.receive()));
    assert_eq!(replies.len(), 17);
    replies[16].1.is_refusal(PROTOCOL_ERROR, "before logging in");
}

#[test]
fn clients_that_do_not_read_share_one_bound_on_memory_and_the_others_get_shorter_pages() {
    let settings = Settings::new().max_request_bytes(8 << 20).max_buffered_bytes(8 << 20);
    let served = Served::new(settings).filled(3_000, 1_000);
    let (all, mut client) = ("SELECT * FROM t", served.client());
    let paged = Request::query(all, &With { page_size: Some(5_000), ..With::default() });
    assert_eq!(client.ask(&paged).rows().cells.len(), 3_000);

    let mut slow = served.client();
    (0..20).for_each(|stream| slow.0.write_all(&paged.frame(stream)).unwrap());
    let large = Request::query(&format!("{KEY}{}", " ".repeat(6 << 20)), &With::default());
    let mut asks_until = |is_it: &dyn Fn(&mut Client) -> bool| {
        assert!(
            (0..2_000)
                .any(|_| is_it(&mut client)
                    || (std::thread::sleep(Duration::from_millis(5)), false).1)
        );
    };
    asks_until(&|client| client.ask(&paged).rows().cells.len() < 3_000);
    // All but the last byte of a large request holds its memory too.
    let (mut stalled, frame) = (served.client(), large.frame(0));
    stalled.0.write_all(&frame[..frame.len() - 1]).unwrap();
    asks_until(&|client| matches!(client.ask(&large), Reply::Error(OVERLOADED, ..)));
    asks_until(&|client| (assert_is_served(client), true).1);

    drop((slow, stalled));
    asks_until(&|client| client.ask(&paged).rows().cells.len() == 3_000);
    asks_until(&|client| !matches!(client.ask(&large), Reply::Error(..)));
}
