//! Values, timestamps, prepared statements and changes of schema.

use widerow::server::Settings;
use widerow::{Row, Table, Type};

use super::{Served, unplugged};
use crate::client::{Client, INVALID, PROTOCOL_ERROR, Reply, Request, UNPREPARED, With};

fn texts(reply: Reply) -> Vec<String> {
    let cells = reply.rows().cells.into_iter().flatten();
    cells.map(|cell| String::from_utf8(cell.unwrap_or_default()).unwrap()).collect()
}

#[test]
fn values_are_bound_by_name_in_any_order_and_a_misfit_names_its_marker() {
    let served = Served::new(Settings::new());
    let mut client = served.client();
    let mut insert = |values| {
        let with = With { values, ..With::default() };
        client.ask(&Request::query("INSERT INTO t (p, c, v) VALUES (:n, :n, ?)", &with))
    };
    assert_eq!(insert(vec![("v", b"x".into()), ("n", vec![0, 0, 0, 1])]), Reply::Done);
    insert(vec![("v", b"x".into())]).is_refusal(INVALID, "no value is named n");
    insert(vec![("v", vec![]), ("n", vec![1])])
        .is_refusal(INVALID, "n: these 1 bytes are not a valid int");
    insert(vec![("", vec![])]).is_refusal(INVALID, "markers is 3, and that of values 1");
    assert_eq!(texts(client.query("SELECT v FROM t WHERE p = 1 AND c = 1")), ["x"]);
}

#[test]
fn a_value_of_a_length_below_that_of_unset_is_refused_and_deletes_nothing() {
    let served = Served::new(Settings::new()).filled(1, 1);
    let update = "UPDATE t SET v = ? WHERE p = 0 AND c = 0";
    let requests = |len: i32| {
        // The query ends in the length of its one value.
        let mut query = Request::query(update, &With::values([[]]));
        query.1.splice(query.1.len() - 4.., len.to_be_bytes());
        // The batch ends in its count of values, a consistency and its flags.
        let mut batch = Request::batch(&[update]);
        let end = batch.1.len() - 3;
        batch.1.splice(end - 2..end, [0, 1].into_iter().chain(len.to_be_bytes()));
        [query, batch]
    };
    let stored = || served.client().query("SELECT v FROM t").rows().cells;
    for request in [-3, i32::MIN].into_iter().flat_map(requests) {
        served.client().ask(&request).is_refusal(PROTOCOL_ERROR, "no value has the length");
    }
    for (len, left) in [(-2, Some(vec![7])), (-1, None)] {
        requests(len).iter().for_each(|one| assert_eq!(served.client().ask(one), Reply::Done));
        assert_eq!(stored(), [[left]]);
    }
}

#[test]
fn a_clients_timestamp_counts_wherever_one_could_be_written() {
    let served = Served::new(Settings::new());
    served.db.execute("CREATE TABLE hits (k int PRIMARY KEY, n counter)").unwrap();
    let own: Table<i32, (), i32> = served.db.table("own").partition_key("k").open().unwrap();
    own.put(1, (), &1).unwrap();
    let mut client = served.client();
    for (timestamp, text) in [
        (9, "INSERT INTO t (p, c, v) VALUES (0, 1, 0x61)"),
        (8, "INSERT INTO t (p, c, v) VALUES (0, 1, 0x7a)"),
        (9, "INSERT INTO t (p, c, v) VALUES (0, 2, 0x62) USING TIMESTAMP 5"),
        (9, "INSERT INTO t (p, c, v) VALUES (0, 3, 0x7a)"),
        (1, "UPDATE t SET v = 0x63 WHERE p = 0 AND c = 3 IF EXISTS"),
        (9, "UPDATE hits SET n = n + 1 WHERE k = 1"),
        (1, "UPDATE hits SET n = n + 1 WHERE k = 1"),
        (1, "UPDATE own SET value = 2 WHERE k = 1"),
    ] {
        let with = With { timestamp: Some(timestamp), ..With::default() };
        assert!(!matches!(client.ask(&Request::query(text, &with)), Reply::Error(..)), "{text}");
    }
    assert_eq!(texts(client.query("SELECT v FROM t")), ["a", "b", "c"]);
    assert_eq!(texts(client.query("SELECT CAST(writetime(v) AS text) FROM t LIMIT 2")), ["9", "5"]);
    assert_eq!(texts(client.query("SELECT CAST(n AS text) FROM hits")), ["2"]);
    assert_eq!(own.get(1, ()).unwrap(), Some(2));
}

#[test]
fn a_batch_is_whole_or_absent_and_holds_only_writes() {
    let served = Served::new(Settings::new());
    let (mut client, insert) = (served.client(), "INSERT INTO t (p, c, v) VALUES (0, 1, 0x61)");
    for (second, why) in [
        ("INSERT INTO t (p, c) VALUES (0, null)", "statement 2"),
        ("INSERT INTO t (p, c) VALUES (1, 1) IF NOT EXISTS", "one partition"),
        ("SELECT * FROM t", "only INSERT"),
        ("TRUNCATE t", "only INSERT"),
    ] {
        client.ask(&Request::batch(&[insert, second])).is_refusal(INVALID, why);
    }
    let unmet = Request::batch(&[insert, "DELETE FROM t WHERE p = 0 AND c = 2 IF EXISTS"]);
    assert_eq!(client.ask(&unmet).rows().cells, [[Some(vec![0])]]);
    assert!(texts(client.query("SELECT v FROM t")).is_empty());
}

#[test]
fn an_id_depends_on_the_text_and_on_the_keyspace_that_it_needs() {
    let served = Served::new(Settings::new());
    let ids = |keyspace: &str| {
        let mut client = unplugged(&served.db);
        for statement in crate::new_keyspace(keyspace) {
            client.query(&statement);
        }
        client.query("CREATE TABLE t (k int PRIMARY KEY)");
        ["SELECT * FROM t", "SELECT * FROM main.t"].map(|text| client.prepare(text))
    };
    let [one, again, other] = ["one", "one", "other"].map(ids);
    assert_eq!(one, again);
    assert!(one[0] != other[0] && one[1] == other[1]);
}

#[test]
fn each_connection_prepares_again_what_has_changed_its_columns_or_markers() {
    let served = Served::new(Settings::new());
    let texts = ["SELECT * FROM t", "SELECT c FROM t", "DELETE FROM t WHERE p = ?"];
    let mut clients = [served.client(), served.client()];
    let ids = texts.map(|text| clients[0].prepare(text));
    let execute = |client: &mut Client, at: usize| {
        client.ask(&Request::execute(&ids[at], &With::values((at == 2).then_some(*b"four"))))
    };
    served.db.execute("DROP TABLE t").unwrap();
    execute(&mut clients[1], 0).is_refusal(INVALID, "no table t");
    served.db.execute("CREATE TABLE t (p text PRIMARY KEY, c int)").unwrap();
    for client in &mut clients {
        assert_eq!(execute(client, 1).rows().columns.len(), 1);
        for at in [0, 2] {
            execute(client, at).is_refusal(UNPREPARED, "changed");
            assert_eq!(client.prepare(texts[at]), ids[at]);
        }
        assert_eq!(execute(client, 0).rows().columns[0], ("p".to_owned(), Type::Text));
        assert_eq!(execute(client, 2), Reply::Done);
    }
}

#[test]
fn a_client_that_keeps_the_columns_cannot_miss_a_change_from_before_a_restart() {
    let mut served = Served::new(Settings::new());
    let query = "SELECT * FROM t";
    let id = served.client().prepare(query);
    served.db.execute("ALTER TABLE t ADD a int").unwrap();
    served.server = served.db.serve("127.0.0.1:0").unwrap();
    assert_eq!(served.client().prepare(query), id);

    let mut client = served.client();
    let execute =
        |skips_metadata| Request::execute(&id, &With { skips_metadata, ..With::default() });
    assert_eq!(client.ask(&execute(false)).rows().columns.len(), 4);
    client.ask(&execute(true)).is_refusal(UNPREPARED, "prepare it again");
    client.prepare(query);
    assert_eq!(client.ask(&execute(true)).rows().columns.len(), 4);
}

#[test]
fn a_change_of_schema_is_told_to_its_author_and_to_those_who_asked() {
    let served = Served::new(Settings::new());
    let (mut author, mut listener) = (served.client(), served.client());
    listener.ask(&Request::register());
    let mut expect =
        |words: &str| assert_eq!(listener.receive(), Some((-1, Reply::Change(words.into()))));
    let view =
        "CREATE MATERIALIZED VIEW k.v AS SELECT * FROM k.t WHERE p IS NOT NULL PRIMARY KEY (p)";
    assert_eq!(author.query("DROP TABLE IF EXISTS none"), Reply::Done);
    for (statement, words) in [
        (crate::new_keyspace("k")[0].as_str(), "CREATED KEYSPACE k"),
        ("CREATE TYPE k.u (a int)", "CREATED TYPE k u"),
        ("ALTER TYPE k.u ADD b int", "UPDATED TYPE k u"),
        ("CREATE TABLE k.t (p int PRIMARY KEY, a int)", "CREATED TABLE k t"),
        ("CREATE INDEX i ON k.t (a)", "UPDATED TABLE k t"),
        ("DROP INDEX k.i", "UPDATED TABLE k t"),
        ("ALTER TABLE k.t WITH gc_grace_seconds = 1", "UPDATED TABLE k t"),
        (view, "CREATED TABLE k v"),
        ("DROP MATERIALIZED VIEW k.v", "DROPPED TABLE k v"),
    ] {
        assert_eq!(author.query(statement), Reply::Change(words.into()));
        expect(words);
    }
    served.db.execute("DROP KEYSPACE k").unwrap();
    ["DROPPED TABLE k t", "DROPPED TYPE k u", "DROPPED KEYSPACE k"].into_iter().for_each(expect);
}

#[test]
fn a_view_that_gains_a_column_with_its_table_is_told_of() {
    let served = Served::new(Settings::new());
    let mut author = served.client();
    for (name, columns) in [("whole", "*"), ("keys", "p, c")] {
        author.query(&format!(
            "CREATE MATERIALIZED VIEW {name} AS SELECT {columns} FROM t
             WHERE p IS NOT NULL AND c IS NOT NULL PRIMARY KEY (c, p)"
        ));
    }
    let mut listener = served.client();
    listener.ask(&Request::register());
    author.query("ALTER TABLE t ADD w int");
    author.query("CREATE TYPE last (a int)");
    for words in ["UPDATED TABLE main t", "UPDATED TABLE main whole", "CREATED TYPE main last"] {
        assert_eq!(listener.receive(), Some((-1, Reply::Change(words.into()))));
    }
}

#[test]
fn the_cells_of_a_dynamic_table_come_as_json() {
    let served = Served::new(Settings::new());
    let _: Table<String, (), Row> = served.db.table("free").partition_key("k").open().unwrap();
    let mut client = served.client();
    client.ask(&Request::query(
        "INSERT INTO free (k, a, b) VALUES ('k', 7, ?)",
        &With::values([*b"x"]),
    ));
    assert_eq!(texts(client.query("SELECT * FROM free")), ["k", r#"{"a": 7, "b": "x"}"#]);
    assert_eq!(texts(client.query("SELECT b, a FROM free WHERE k = 'k'")), [r#""x""#, "7"]);
}

#[test]
fn the_system_tables_name_the_address_that_was_dialed_and_count_the_work() {
    let served = Served::new(Settings::new().data_center("west")).filled(3, 100);
    let mut client = served.client();
    let local = client.query("SELECT data_center, CAST(rpc_port AS text) FROM system.local");
    assert_eq!(texts(local), ["west", &served.server.address().port().to_string()]);
    let counted =
        client.query("SELECT table_name, CAST(user_bytes AS text) FROM system.amplification");
    assert_eq!(texts(counted), ["t", &served.db.stats().total.writes.user_bytes.to_string()]);
}

#[test]
fn a_client_whose_clock_counts_milliseconds_overwrites_what_it_wrote_with_if() {
    let served = Served::new(Settings::new());
    let mut client = served.client();
    for c in 0..100 {
        let insert = format!("INSERT INTO t (p, c, v) VALUES (0, {c}, 0x7a) IF NOT EXISTS");
        client.ask(&if c % 2 == 0 {
            Request::batch(&[&insert])
        } else {
            Request::query(&insert, &With::default())
        });
        let millis = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let with = With { timestamp: Some(millis * 1000), ..With::default() };
        client
            .ask(&Request::query(&format!("UPDATE t SET v = 0x61 WHERE p = 0 AND c = {c}"), &with));
    }
    assert_eq!(texts(client.query("SELECT v FROM t")), ["a"; 100]);
}

#[test]
fn columns_are_sent_even_to_a_client_that_claims_to_know_them() {
    let served = Served::new(Settings::new());
    let mut client = served.client();
    let mut execute = Request::execute(&client.prepare("SELECT * FROM t"), &With::default());
    let flags = execute.1.len() - 3;
    execute.1[flags] |= 0x02;
    assert_eq!(client.ask(&execute).rows().columns[2], ("v".to_owned(), Type::Blob));
}
