//! Pages add up to the whole result, whatever their size and whatever happens between them.

use widerow::Options;
use widerow::server::Settings;
use widerow::sim::Machine;

use super::{Served, unplugged};
use crate::answer::Answer;
use crate::client::{INVALID, Reply, Request, Rows, With};
use crate::generate::History;
use crate::setting;

#[test]
fn random_statements_give_in_pages_what_they_give_in_the_library() {
    let (seeds, mut resumed) = (setting("WIDEROW_SEEDS", 40), 0);
    for seed in 0..seeds {
        let [reference, served] =
            [(); 2].map(|()| Machine::new(seed).open(Options::new()).unwrap());
        let mut client = unplugged(&served);
        for (number, statement) in History::new(seed).take(400).enumerate() {
            let (reply, pages) = client.query_in_pages(&statement, [1, 1, 2, 3][number % 4]);
            let expected = Answer::of(reference.execute(&statement));
            assert_eq!(Answer::of_reply(reply), expected, "seed {seed}: {statement}");
            resumed += pages as u64 - 1;
        }
    }
    assert!(resumed > 50 * seeds, "{resumed}");
}

fn numbers(rows: &Rows) -> Vec<i32> {
    let number =
        |cell: &Option<Vec<u8>>| i32::from_be_bytes(cell.as_deref().unwrap().try_into().unwrap());
    rows.cells.iter().map(|row| number(&row[0])).collect()
}

#[test]
fn a_page_goes_on_after_its_last_row_even_if_that_is_gone_and_the_server_new() {
    let served = Served::new(Settings::new()).filled(10, 0);
    let page =
        |bookmark| Request::query("SELECT c FROM t WHERE p = 0 LIMIT 7", &With::page(4, bookmark));
    let first = served.client().ask(&page(None)).rows();
    assert_eq!(numbers(&first), [0, 1, 2, 3]);

    served.db.execute("DELETE FROM t WHERE p = 0 AND c IN (0, 3, 5)").unwrap();
    served.db.compact().unwrap();
    let second = unplugged(&served.db).ask(&page(first.bookmark)).rows();
    assert_eq!((numbers(&second), second.bookmark), (vec![4, 6, 7], None));
}

#[test]
fn a_paging_state_of_another_partition_or_table_is_refused() {
    let served = Served::new(Settings::new()).filled(3, 0);
    served.db.execute("CREATE TABLE u (p int, c int, PRIMARY KEY (p, c))").unwrap();
    let mut client = served.client();
    let mut ask = |text, bookmark| client.ask(&Request::query(text, &With::page(1, bookmark)));
    let bookmark = ask("SELECT * FROM t WHERE p = 0", None).rows().bookmark.unwrap();
    for text in ["SELECT * FROM t WHERE p = 1", "SELECT * FROM u WHERE p = 0"] {
        ask(text, Some(bookmark.clone())).is_refusal(INVALID, "paging state");
    }
    for len in 1..bookmark.len() {
        ask("SELECT * FROM t", Some(bookmark[..len].to_vec())).is_refusal(INVALID, "paging state");
    }
}

#[test]
fn a_changed_paging_state_shows_no_row_that_the_query_would_not() {
    let served = Served::new(Settings::new()).filled(9, 0);
    let (mut client, mut accepted) = (unplugged(&served.db), 0);
    for order in ["ASC", "DESC"] {
        let text = format!("SELECT c FROM t WHERE p = 0 AND c > 2 AND c < 7 ORDER BY c {order}");
        let mut ask =
            |rows, bookmark| client.ask(&Request::query(&text, &With::page(rows, bookmark)));
        let bookmark = ask(1, None).rows().bookmark.unwrap();
        for (place, bit) in
            (0..bookmark.len()).flat_map(|place| (0..8).map(move |bit| (place, bit)))
        {
            let mut changed = bookmark.clone();
            changed[place] ^= 1 << bit;
            match ask(9, Some(changed)) {
                Reply::Rows(rows) => {
                    assert!(numbers(&rows).iter().all(|c| (3..7).contains(c)));
                    accepted += 1;
                }
                other => other.is_refusal(INVALID, "paging state"),
            }
        }
    }
    assert!(accepted > 0);
}

#[test]
fn a_huge_partition_comes_in_small_pages_or_not_at_all() {
    let served = Served::new(Settings::new()).filled(70, 1 << 20);
    let (mut client, all) = (served.client(), "SELECT c, v FROM t WHERE p = 0");
    let (reply, pages) = client.query_in_pages(all, 5000);
    assert_eq!((numbers(&reply.rows()), pages), (Vec::from_iter(0..70), 18));
    client.query(all).is_refusal(INVALID, "over the limit of 64 MiB: ask for pages");
    assert_eq!(client.query("SELECT c, v FROM t WHERE p = 0 LIMIT 60").rows().cells.len(), 60);
}

#[test]
fn rows_that_are_sent_as_stored_are_those_of_the_library_and_are_counted_alike() {
    let db = Machine::new(0).open(Options::new()).unwrap();
    let mut client = unplugged(&db);
    for statement in [
        "CREATE TABLE t (p text, d decimal, c varint, z int, gone int, a frozen<set<text>>, PRIMARY KEY (p, d, c))
         WITH CLUSTERING ORDER BY (d DESC, c ASC)",
        "INSERT INTO t (p, d, c, z, a) VALUES ('é', 1.5, -300, 7, {'x'})",
        "INSERT INTO t (p, d, c) VALUES ('é', 2, 100000000000000000000000000000000000000000)",
        "UPDATE t SET gone = 1 WHERE p = 'é' AND d = 1.7 AND c = 0",
        "UPDATE t SET z = 1 WHERE p = 'é' AND d = 0 AND c = 0",
        "ALTER TABLE t DROP gone",
    ] {
        db.execute(statement).unwrap();
    }
    for columns in ["*", "a", "c", "z, c, a, p", "z, z"] {
        let (text, returned) = (format!("SELECT {columns} FROM t WHERE p = 'é'"), || {
            db.stats().total.reads.bytes_returned
        });
        let (before, expected, between) = (returned(), Answer::of(db.execute(&text)), returned());
        assert!(matches!(&expected, Answer::Rows(_, rows) if rows.len() == 3));
        assert_eq!(Answer::of_reply(client.query_in_pages(&text, 1).0), expected);
        assert_eq!(returned() - between, between - before);
    }
}

#[test]
fn a_changed_paging_state_never_parts_rows_from_their_static_columns() {
    let db = Machine::new(0).open(Options::new()).unwrap();
    let mut client = unplugged(&db);
    client.query("CREATE TABLE t (p int, c int, s int STATIC, PRIMARY KEY (p, c))");
    for c in 0..3 {
        client.query(&format!("INSERT INTO t (p, c, s) VALUES (0, {c}, 7)"));
    }
    let mut ask =
        |rows, state| client.ask(&Request::query("SELECT s FROM t", &With::page(rows, state)));
    let bookmark = ask(1, None).rows().bookmark.unwrap();
    for (place, bit) in (0..bookmark.len()).flat_map(|place| (0..8).map(move |bit| (place, bit))) {
        let mut changed = bookmark.clone();
        changed[place] ^= 1 << bit;
        match ask(9, Some(changed)) {
            Reply::Rows(rows) => assert!(numbers(&rows).iter().all(|&s| s == 7)),
            other => other.is_refusal(INVALID, "paging state"),
        }
    }
}
