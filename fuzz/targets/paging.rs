//! Sends any bytes as the paging state of a query. That is refused, or gives a part of the query's rows.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::Options;
use widerow::sim::Machine;
use widerow_fuzz::client::{Client, INVALID, Reply, Request, Unplugged, With, unplugged};
use widerow_fuzz::seed;

const QUERIES: [&str; 8] = [
    "SELECT * FROM t",
    "SELECT * FROM t WHERE p IN (1, 2, 9) AND c > 'a' AND c < 'd' ALLOW FILTERING",
    "SELECT * FROM t WHERE p = 1 AND c <= 'c' ORDER BY c DESC",
    "SELECT * FROM t WHERE p IN (0, 1) AND c IN ('a', 'c') LIMIT 99",
    "SELECT * FROM t WHERE n = 1",
    "SELECT * FROM t WHERE n >= 1",
    "SELECT * FROM t WHERE s = 2",
    "SELECT p, c, count(*) FROM t WHERE token(p) < 0 GROUP BY p, c PER PARTITION LIMIT 9",
];

fn client() -> Client<Unplugged> {
    let db = Machine::new(0).open(Options::new()).expect("cannot open");
    let mut client = unplugged(&db);
    client.query("CREATE TABLE t (p int, c text, s int STATIC, n int, PRIMARY KEY (p, c))");
    client.query("CREATE INDEX ON t (n)");
    client.query("CREATE INDEX ON t (s)");
    client.query("INSERT INTO t (p, s) VALUES (9, 2)");
    for (n, c) in ["a", "b", "c", "d"].into_iter().enumerate() {
        db.flush().expect("cannot flush");
        for p in 0..4 {
            client.query(&format!("INSERT INTO t (p, c, s, n) VALUES ({p}, '{c}', {p}, {n})"));
        }
    }
    client
}

/// The number of a query, and then a state that it gave.
fn samples() -> Vec<Vec<u8>> {
    let mut client = client();
    let sample = |(text, number)| {
        let first = client.ask(&Request::query(text, &With::page(2, None))).rows();
        [vec![number], first.bookmark.expect(text)].concat()
    };
    QUERIES.into_iter().zip(0..).map(sample).collect()
}

thread_local!(static CLIENT: std::cell::RefCell<Client<Unplugged>> = client().into());

fuzz_target!(init: seed("paging", samples()), |bytes: &[u8]| {
    let Some((&number, state)) = bytes.split_first() else { return };
    let text = QUERIES[usize::from(number) % QUERIES.len()];
    CLIENT.with_borrow_mut(|client| {
        match client.ask(&Request::query(text, &With::page(99, Some(state.to_vec())))) {
            Reply::Rows(rest) => {
                let mut all = client.query(text).rows().cells.into_iter();
                assert!(rest.cells.iter().all(|row| all.any(|own| own == *row)), "{text}");
            }
            other => other.is_refusal(INVALID, "paging state"),
        }
    });
});
