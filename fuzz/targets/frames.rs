//! Sends any bytes to the server, in any two pieces. Each answer must be a whole frame, and no failure
//! the server's own.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::Options;
use widerow::sim::{Machine, Wire};
use widerow_fuzz::client::{Request, With, unplugged};
use widerow_fuzz::seed;

const SCHEMA: [&str; 2] = [
    "CREATE TYPE u (a int, b text)",
    "CREATE TABLE t (p int, c text, m map<int, frozen<u>>, v vector<decimal, 1>, d duration,
        PRIMARY KEY (p, c))",
];
const INSERT: &str = "INSERT INTO t (p, c, m, v, d) VALUES (?, ?, ?, ?, ?)";
const SERVER_ERROR: [u8; 4] = [0; 4];

fn samples() -> Vec<Vec<u8>> {
    let db = Machine::new(0).open(Options::new()).expect("cannot open");
    let mut client = unplugged(&db);
    SCHEMA.iter().for_each(|statement| drop(client.query(statement)));
    let map = [1, 4, 7, 8, 4, 9].map(i32::to_be_bytes).concat();
    let values = [vec![0; 4], b"c".into(), map, vec![5, 0, 0, 0, 1, 9], vec![2, 4, 6]];
    let with = With { timestamp: Some(1), ..With::values(values) };
    let named = With { values: vec![("p", vec![0; 4])], ..With::page(1, None) };
    let requests = [
        Request::options(),
        Request::register(),
        Request::login("ada", "secret"),
        Request::execute(&client.prepare(INSERT), &with),
        Request::query("SELECT * FROM t WHERE p = :p", &named),
        Request::batch(&["INSERT INTO t (p, c) VALUES (1, '')", "DELETE FROM t WHERE p = 1"]),
        Request::query("DROP TABLE t", &With::default()),
    ];
    let mut packed = Request(0x05, vec![0, 0, 0, 4, 0x40, 0, 0, 0, 0]).frame(1);
    packed[1] = 0x07;
    requests.iter().map(|request| request.frame(1)).chain([packed]).collect()
}

fuzz_target!(init: seed("frames", samples()), |bytes: &[u8]| {
    let db = Machine::new(0).open(Options::new()).expect("cannot open");
    SCHEMA.iter().for_each(|statement| drop(db.execute(statement)));
    let mut wire = Wire::new(&db).expect("cannot serve");
    // Most inputs meet a connection that has started.
    if !bytes.len().is_multiple_of(8) {
        wire.exchange(&[Request::startup().frame(0), Request::prepare(INSERT).frame(0)].concat());
    }
    let cut = bytes.last().map_or(0, |&last| usize::from(last) % bytes.len());
    for piece in [&bytes[..cut], &bytes[cut..]] {
        check(&wire.exchange(piece));
    }
});

fn check(mut answers: &[u8]) {
    // A refusal of an older version has that version's header.
    while let Some((&[0x84, flags, _, _, opcode, len @ ..], rest)) =
        answers.split_first_chunk::<9>()
    {
        let body;
        (body, answers) = rest.split_at(u32::from_be_bytes(len) as usize);
        let is_failure = (flags, opcode) == (0, 0) && body.starts_with(&SERVER_ERROR);
        assert!(!is_failure, "{}", String::from_utf8_lossy(body));
    }
    assert!(matches!(answers, [] | [0x81..=0x83, ..]));
}
