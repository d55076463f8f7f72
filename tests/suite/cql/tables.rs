//! Defining tables, and using those that were made in Rust.

use super::*;

#[test]
fn tables_are_created_widened_emptied_and_dropped() {
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY) WITH default_time_to_live = 5;
         CREATE TABLE IF NOT EXISTS t (other text PRIMARY KEY);
         INSERT INTO t (k) VALUES (1) USING TTL 0;
         ALTER TABLE t ADD (b text, a int);
         ALTER TABLE t ADD IF NOT EXISTS a blob;
         ALTER TABLE IF EXISTS missing ADD a int;
         UPDATE t USING TIMESTAMP 1 SET a = 2 WHERE k = 1;",
    )
    .reopened();
    assert_eq!(session.rows("SELECT * FROM t"), "1,2,null");
    session.wait(5);
    assert_eq!(session.rows("SELECT * FROM t"), "1,null,null", "the options outlive ALTER");
    session.refuses(AlreadyExists, &[("CREATE TABLE t (k int PRIMARY KEY)", "t")]);
    session.refuses(InvalidInput, &[("ALTER TABLE t ADD k int", "k exists already")]);
    session.refuses(SchemaMismatch, &[("SELECT z FROM t", "its columns are k, a, b")]);

    session.run("TRUNCATE t");
    assert_eq!(session.rows("SELECT * FROM t"), "");
    session.run("DROP TABLE t; DROP TABLE IF EXISTS t");
    session.refuses(NotFound, &[("DROP TABLE t", "t"), ("SELECT * FROM t", "t")]);
}

#[test]
fn the_compaction_class_picks_the_strategy() {
    let session = Session::after(
        "CREATE TABLE a (k int PRIMARY KEY) WITH comment = 'x' AND caching = {'keys': 'ALL'}
             AND compaction = {'class': 'SizeTieredCompactionStrategy', 'min_threshold': 4};
         CREATE TABLE b (k int PRIMARY KEY) WITH compression = {'enabled': false} AND compaction =
             {'class': 'org.apache.cassandra.db.compaction.LeveledCompactionStrategy'};
         CREATE TABLE c (k int PRIMARY KEY) WITH compaction = {'class': 'TimeWindowCompactionStrategy',
             'compaction_window_unit': 'HOURS', 'compaction_window_size': 6};
         CREATE TABLE d (k int PRIMARY KEY) WITH compaction =
             {'class': 'UnifiedCompactionStrategy', 'scaling_parameters': 'T8, N, -3, L10'};",
    );
    let tables = session.reopened().db.stats().tables;
    let strategies: Vec<_> = tables.iter().map(|table| &table.strategy).collect();
    assert_eq!(strategies, ["size-tiered", "leveled", "time-window", "unified"]);
    for (class, setting, reason) in [
        ("TimeWindow", "'compaction_window_unit': 'WEEKS'", "'MINUTES', 'HOURS' or 'DAYS'"),
        ("TimeWindow", "'compaction_window_size': 0", "from 1 to"),
        ("Unified", "'scaling_parameters': 'T1'", "such as 'T4, N, L10'"),
        ("Unified", "'scaling_parameters': 'T4,'", "such as 'T4, N, L10'"),
    ] {
        let options = format!("compaction = {{'class': '{class}CompactionStrategy', {setting}}}");
        let statement = format!("CREATE TABLE t (k int PRIMARY KEY) WITH {options}");
        Session::after("").refuses(Configuration, &[(&statement, reason)]);
    }
}

#[test]
fn alter_sets_the_options_that_it_names_and_keeps_the_others() {
    let mut session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY) WITH default_time_to_live = 5;
         CREATE TABLE n (k int PRIMARY KEY, n counter);
         INSERT INTO t (k) VALUES (1) USING TTL 0;
         ALTER TABLE IF EXISTS missing WITH comment = 'x';",
    );
    for class in ["adaptive", "lazy-leveling", "leveled", "size-tiered", "time-window", "unified"] {
        session.run(&format!("ALTER TABLE t WITH compaction = {{'class': '{class}'}}"));
        session.run("ALTER TABLE t WITH comment = 'x' AND gc_grace_seconds = 60");
        session = session.reopened();
        let tables = session.db.stats().tables;
        assert_eq!(tables.iter().find(|table| table.name == "t").unwrap().strategy, class);
    }
    session.run(
        "INSERT INTO t (k) VALUES (2);
         ALTER TABLE t WITH default_time_to_live = 0;
         INSERT INTO t (k) VALUES (3) USING TIMESTAMP 7;",
    );
    session.wait(5);
    assert_eq!(session.rows("SELECT k FROM t"), "1 3");
    session.refuses(NotFound, &[("ALTER TABLE missing WITH comment = 'x'", "missing")]);
    session.refuses(
        InvalidInput,
        &[("ALTER TABLE n WITH default_time_to_live = 1", "counters cannot expire")],
    );
    session.refuses(
        Configuration,
        &[("ALTER TABLE t WITH compaction = {'class': 'fifo'}", "'lazy-leveling'")],
    );
}

#[test]
fn a_table_that_makes_no_sense_is_not_created() {
    let session = Session::after("");
    for (kind, definition, reason) in [
        (InvalidInput, "(k int)", "has one PRIMARY KEY"),
        (InvalidInput, "(k int PRIMARY KEY, k text)", "k is declared twice"),
        (InvalidInput, "(k int, PRIMARY KEY (k, k))", "in the primary key twice"),
        (InvalidInput, "(k int, PRIMARY KEY (k, c))", "is not declared"),
        (InvalidInput, "(k counter PRIMARY KEY)", "k is counter"),
        (NotFound, "(k string PRIMARY KEY)", "there is no type string"),
        (InvalidInput, "(k int PRIMARY KEY, n counter, v int)", "only counters"),
        (InvalidInput, "(k int PRIMARY KEY) WITH CLUSTERING ORDER BY (k ASC)", "clustering"),
        (Configuration, "(k int PRIMARY KEY) WITH gc_grace_seconds = -1", "from 0 to"),
        (Configuration, "(k int PRIMARY KEY) WITH compaction = {}", "needs a 'class'"),
        (Configuration, "(k int PRIMARY KEY) WITH compression = {'x': 1}", "no setting 'x'"),
        (Syntax, "(k int PRIMARY KEY) WITH colour = 'red'", "no table option colour"),
    ] {
        session.refuses(kind, &[(&format!("CREATE TABLE t {definition}"), reason)]);
    }
    assert!(session.db.table_names().is_empty());
}

#[test]
fn a_typed_table_and_cql_see_each_others_rows() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Visit {
        page: String,
        seconds: Option<u32>,
    }
    let session = Session::after("");
    let builder = session.db.table("visits").partition_key("user").clustering_key_desc("n");
    let visits: Table<u64, i32, Visit> = builder.open().unwrap();
    visits.put(u64::MAX, 1, &Visit { page: "/".into(), seconds: None }).unwrap();
    session.run("INSERT INTO visits (user, n, page, seconds) VALUES (5, 2, '/cql', 9)");

    assert_eq!(session.rows("SELECT * FROM visits"), "5,2,/cql,9 18446744073709551615,1,/,null");
    assert_eq!(visits.get(5, 2).unwrap(), Some(Visit { page: "/cql".into(), seconds: Some(9) }));
}

#[test]
fn rows_of_a_dynamic_table_bring_their_own_columns() {
    let session = Session::after("");
    let builder = session.db.table("things").partition_key("id").column("id", Type::Int);
    let things: Table = builder.open().unwrap();
    things.put(1, (), &Row::new().with("legs", 4).with("fur", true)).unwrap();
    session.run("INSERT INTO things (id, wheels, mass) VALUES (2, 3, 0.5)");

    assert_eq!(session.db.execute("SELECT * FROM things").unwrap().columns(), None);
    assert_eq!(
        session.json("SELECT * FROM things"),
        [r#"{"id": 1, "fur": true, "legs": 4}"#, r#"{"id": 2, "mass": 0.5, "wheels": 3}"#]
    );
    assert_eq!(session.rows("SELECT legs, wheels FROM things"), "4,null null,3");
}

#[test]
fn a_dump_that_would_not_load_is_refused() {
    let fixture = crate::fixture::Fixture::new();
    let _: crate::fixture::Texts = fixture.builder("my-table").open().unwrap();
    assert!(fixture.db.dump().unwrap_err().to_string().contains("\"my-table\""));
}

#[test]
fn the_dump_of_nested_fields_loads_and_the_struct_opens_the_copy() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Post {
        tags: Vec<String>,
        pairs: Option<Vec<(u8, bool)>>,
        bytes: Vec<u8>,
    }
    type Lists = std::collections::BTreeMap<String, Vec<u32>>;
    let numbers = Lists::from([("a".into(), vec![1])]);
    type Of<R> = Table<i32, (), R>;
    let open = |db: &Db| -> (Of<Post>, Of<Lists>) {
        (
            db.table("posts").partition_key("k").open().unwrap(),
            db.table("lists").partition_key("k").open().unwrap(),
        )
    };
    let post = |tags: &[&str]| Post {
        tags: tags.iter().map(|&tag| tag.into()).collect(),
        pairs: None,
        bytes: vec![1],
    };
    let original = Session::after("");
    let (posts, lists) = open(&original.db);
    posts.put(1, (), &post(&["a"])).unwrap();
    lists.put(1, (), &numbers).unwrap();

    let copy = Session::after(
        &original.db.dump().unwrap().map(Result::unwrap).collect::<Vec<_>>().join("\n"),
    );
    let (posts, lists) = open(&copy.db);
    assert_eq!(
        (posts.get(1, ()).unwrap(), lists.get(1, ()).unwrap()),
        (Some(post(&["a"])), Some(numbers))
    );
    copy.wait(1);
    posts.put(2, (), &post(&[])).unwrap();
    posts.update(1, ()).set_serialized("tags", &Vec::<String>::new()).commit().unwrap();
    assert_eq!([1, 2].map(|k| posts.get(k, ()).unwrap().unwrap()), [post(&[]), post(&[])]);
}

#[test]
fn a_struct_leaves_a_set_that_it_cannot_show() {
    #[derive(Serialize, Deserialize)]
    struct Named {
        name: String,
    }
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, name text, tags set<text>); INSERT INTO t (k, tags) VALUES (1, {'a'})",
    );
    let t: Table<i32, (), Named> = session.db.table("t").open().unwrap();
    t.using_ttl(Duration::from_secs(9)).put(1, (), &Named { name: "ada".into() }).unwrap();
    assert_eq!(session.rows("SELECT * FROM t"), "1,ada,{'a'}");
    session.wait(9);
    assert_eq!(session.rows("SELECT * FROM t"), "");
}

#[test]
fn the_values_of_a_dropped_column_leave_the_files_and_reach_no_backup() {
    let holds_secret = |directory: &std::path::Path| {
        let files = crate::fixture::files_of(directory)
            .into_iter()
            .filter_map(|file| std::fs::read(file).ok());
        files.into_iter().any(|bytes| bytes.windows(8).any(|window| window == b"hunter2!"))
    };
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, v int, secret text) WITH compression = {'enabled': false};
         INSERT INTO t (k, v, secret) VALUES (1, 1, 'hunter2!')",
    );
    session.db.compact().unwrap();
    session.run("INSERT INTO t (k, v, secret) VALUES (2, 2, 'hunter2!')");
    assert!(holds_secret(session.directory.path()));

    session.run("ALTER TABLE t DROP secret");
    let backup = TempDir::new().unwrap();
    session.db.backup(backup.path().join("copy")).unwrap();
    assert!(!holds_secret(&backup.path().join("copy")));
    session.db.settle().unwrap();
    let session = session.reopened();
    assert!(!holds_secret(session.directory.path()));
    assert_eq!(session.rows("SELECT * FROM t"), "1,1 2,2");
}

#[test]
fn a_drop_with_a_timestamp_takes_only_the_cells_up_to_it() {
    let session = Session::after(
        "CREATE TABLE t (k int PRIMARY KEY, v int);
         INSERT INTO t (k, v) VALUES (1, 1) USING TIMESTAMP 10;
         INSERT INTO t (k, v) VALUES (2, 2) USING TIMESTAMP 30;
         ALTER TABLE t DROP v USING TIMESTAMP 20",
    );
    session.db.compact().unwrap();
    let session = session.reopened();
    session.run("ALTER TABLE t ADD v int; UPDATE t USING TIMESTAMP 15 SET v = 9 WHERE k = 1");
    assert_eq!(session.rows("SELECT * FROM t"), "1,null 2,2");
}

#[test]
fn a_table_whose_uuids_sort_as_in_rust_has_views_and_extremes() {
    let session = Session::after("");
    let t: Table<i32, widerow::Uuid, i32> =
        session.db.table("t").partition_key("p").clustering_key("c").open().unwrap();
    let [low, high] =
        [1 << 120 | 0x7000 << 64, 2 << 120 | 0x4000 << 64].map(widerow::Uuid::from_u128);
    [low, high].into_iter().for_each(|c| t.put(0, c, &1).unwrap());
    session.run(
        "CREATE MATERIALIZED VIEW v AS SELECT * FROM t
         WHERE value IS NOT NULL AND p IS NOT NULL AND c IS NOT NULL PRIMARY KEY (value, p, c)",
    );
    assert_eq!(session.rows("SELECT count(*) FROM v WHERE value = 1"), "2");
    assert_eq!(session.rows("SELECT min(c), max(c) FROM t"), format!("{low},{high}"));
}
