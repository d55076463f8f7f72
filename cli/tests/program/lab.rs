//! `widerow lab`, at a scale that is quick.

use std::io::{BufRead, BufReader};
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says};

const ENGINES: [&str; 8] = [
    "leveled",
    "size-tiered",
    "lazy-leveling",
    "unified",
    "time-window",
    "fifo",
    "adaptive",
    "btree",
];

fn words(flags: &str) -> Vec<&str> {
    ["lab", "--dir", "."].into_iter().chain(flags.split(' ')).collect()
}

#[track_caller]
pub fn json(sandbox: &Sandbox, flags: &str) -> Value {
    let printed = sandbox.run(&[&words(flags)[..], &["--json"]].concat()).succeeds();
    serde_json::from_str(&printed.stdout).unwrap()
}

fn of_each<'a>(json: &'a Value, field: &'a str) -> impl Iterator<Item = &'a Value> {
    json["engines"].as_array().unwrap().iter().map(move |engine| &engine[field])
}

#[test]
fn it_prints_every_engine_with_advice_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(&words("--rows 9000 --operations 1000 --memory 1MiB")).succeeds();
    assert_says(&printed.stdout, &ENGINES);
    assert_says(&printed.stdout, &["total cost", "p99", "For the fewest writes, ", "too little"]);
    assert_says(&printed.stderr, &["[1/8] leveled", "[8/8] btree"]);
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn a_run_that_fits_in_memory_gives_no_advice_and_says_why() {
    let printed = Sandbox::new().run(&words("--rows 1")).succeeds().stdout;
    assert_says(&printed, &["Loads 1 row of", "then 1 operation (", "there is no advice"]);
    assert!(!printed.contains("For the "), "{printed}");
}

#[test]
fn a_figure_that_does_not_apply_is_null_and_a_true_zero_is_zero() {
    let sandbox = Sandbox::new();
    let engine = &json(&sandbox, "--rows 100 --operations 0")["engines"][0];
    let idle = ["total_cost", "operations_per_second", "latency/p99_micros"];
    let unread = ["/read_amplification", "/predicted/read_amplification"].map(String::from);
    for path in idle.map(|figure| format!("/phases/1/{figure}")).iter().chain(&unread) {
        assert_eq!(engine.pointer(path), Some(&Value::Null), "{path}");
    }
    assert!(engine["write_amplification"].as_f64() > Some(1.0));

    // The memtable answers every read of so few rows.
    for (operations, blocks) in [(0, "n/a"), (100, "0.00")] {
        let flags = format!("--rows 100 --operations {operations} --engines leveled");
        let printed = sandbox.run(&words(&flags)).succeeds().stdout;
        let line = printed.lines().find(|line| line.trim().starts_with("leveled")).unwrap();
        assert_eq!(line.split('|').nth(6).unwrap().trim(), blocks, "{printed}");
    }
}

#[test]
fn a_prediction_needs_no_run_and_stands_beside_each_measurement() {
    let (sandbox, flags) = (Sandbox::new(), "--rows 3000 --memory 1MiB");
    let (measured, predicted) =
        (json(&sandbox, flags), json(&sandbox, &format!("{flags} --predict")));
    assert!(of_each(&predicted, "name").eq(&ENGINES));
    assert!(of_each(&measured, "predicted").eq(predicted["engines"].as_array().unwrap()));

    let printed = sandbox.run(&words("--rows 100000000 --predict")).succeeds().stdout;
    assert_says(&printed, &["Predicted, not measured, for 256", "GiB", "btree"]);
    sandbox.run(&words("--predict --live")).fails_saying(&["cannot be used with"]);

    sandbox.run(&words("--rows 1000 --engines leveled --report page.html")).succeeds();
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert_says(&page, &["Measured beside predicted", "Write, predicted"]);
}

#[test]
fn json_has_each_engine_and_figures_that_follow_from_its_counters() {
    let json = json(&Sandbox::new(), "--rows 1000 --operations 500 --value-size 200 --skew 0.9");
    assert!(of_each(&json, "name").eq(&ENGINES));
    for engine in json["engines"].as_array().unwrap() {
        let figure = |path: &str| engine.pointer(path).unwrap().as_f64().unwrap();
        let causes = ["log", "flush", "compaction", "manifest"];
        let written = causes.map(|cause| figure(&format!("/writes/{cause}_bytes")));
        let written = written.iter().sum::<f64>() + figure("/page_bytes");
        let touched = figure("/reads/bytes_touched");
        assert_eq!(figure("/write_amplification"), written / figure("/writes/user_bytes"));
        assert_eq!(figure("/read_amplification"), touched / figure("/reads/bytes_returned"));
        assert_eq!(figure("/space_amplification"), figure("/disk_bytes") / figure("/live_bytes"));
        assert_eq!(figure("/total_cost"), (written + touched) / 1500.0);
        assert!((222_000.0..=223_000.0).contains(&figure("/live_bytes")));
    }
}

#[test]
fn each_sweep_varies_its_setting_and_marks_a_frontier() {
    for setting in ["size-ratio", "runs-per-tier", "filter-bits", "filter-kind", "compression"] {
        let rows = if setting == "size-ratio" { 20_000 } else { 4000 };
        let flags = format!("--sweep {setting} --rows {rows} --operations 4000 --memory 1MiB");
        let json = json(&Sandbox::new(), &flags);
        let costs: Vec<_> = of_each(&json, "total_cost").collect();
        assert!(costs.iter().any(|cost| *cost != costs[0]), "{setting}");
        assert!(of_each(&json, "on_frontier").any(|marked| marked == true), "{setting}");
    }
}

#[test]
fn as_a_table_grows_the_log_stays_flat_and_updates_in_place_cost_more() {
    let json = json(&Sandbox::new(), "--growth --rows 60000 --memory 1MiB --engines leveled,btree");
    let cost = |engine: usize, phase: usize, of: &str| {
        let phase = &json["engines"][engine]["phases"][phase];
        phase[of].as_f64().unwrap() / phase["operations"].as_f64().unwrap()
    };
    assert!((cost(0, 4, "log_bytes") / cost(0, 0, "log_bytes") - 1.0).abs() < 0.01);
    assert!(cost(1, 4, "file_bytes") > 10.0 * cost(1, 0, "file_bytes"));
    let printed = Sandbox::new().run(&words("--growth --rows 4000")).succeeds();
    assert_says(&printed.stdout, &["Bytes to all files for each write", "to 4,000 rows"]);
}

#[test]
fn senseless_flags_are_refused_at_once() {
    for (flags, phrase) in [
        ("--rows 0", "from 1 to 100,000,000,000 rows, not 0"),
        ("--rows 18446744073709551615 --workload shifting", "rows, not 18446744073709551615"),
        ("--rows 90000000000", "operations, not 180,000,000,000"),
        ("--rows 900000000 --value-size 4MiB", "MiB free"),
        ("--operations 18446744073709551615", "over the limit"),
        ("--value-size 5MiB", "over the limit of 4 MiB"),
        ("--value-size 18446744073709551615", "4 MiB at most"),
        ("--value-size big", "a size is a number of bytes"),
        ("--read-share 95", "from 0 to 1"),
        ("--read-share NaN", "from 0 to 1"),
        ("--skew 1", "not between 0 and 1"),
        ("--memory 100", "from 1 MiB to 64 GiB, not 100 bytes"),
        ("--workload ycsb-g", "ycsb-a"),
        ("--workload ycsb-a --read-share 0.5", "cannot be used with"),
        ("--engines btree,heap", "there is no engine \"heap\", only leveled"),
        ("--engines btree,btree", "two engines are named btree"),
        ("--csv rows.csv", "--key"),
        ("--key a", "--csv"),
    ] {
        Sandbox::new().run(&words(flags)).fails_saying(&[phrase]);
    }
    Sandbox::new().run(&["lab", "--dir", "missing"]).fails_saying(&["cannot work in missing"]);
}

#[test]
fn a_signal_stops_it_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut child = sandbox.command(&words("--rows 20000")).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_says(&lines.next().unwrap(), &["[1/8]"]);
    let kill = format!("kill -INT {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    assert_eq!(lines.last().unwrap(), "error: interrupted");
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(sandbox.path("").read_dir().unwrap().count(), 0);
}

const TRACE: &str = "\
op,user,at,kind,size,limit
put,ada,1,login,10,
put,ada,2,view,20,
PUT,ada,3,logout,,
put,bob,1,login,40,
update,ada,2,,21,
delete,bob,1,,,
get,ada,2,,,
get,bob,1,,,
scan,ada,2,,,5.0
";

fn user_bytes(json: &Value) -> [u64; 3] {
    let btree = &json["engines"][7];
    [&btree["writes"]["user_bytes"], &btree["reads"]["bytes_returned"], &btree["live_bytes"]]
        .map(|bytes| bytes.as_u64().unwrap())
}

#[test]
fn a_trace_is_replayed_as_it_stands() {
    let sandbox = Sandbox::new();
    // With its key, of 3 and 8 bytes, each of Ada's rows takes this much.
    let (key, [first, second, third]) = (11, [24, 23, 17]);
    let written = 2 * first + second + third + (key + 8) + key;
    for (trace, order, scanned) in [
        (TRACE.to_owned(), "(user),at", third),
        (
            format!("\u{feff}{}", TRACE.replace(',', ";").replace('\n', "\r\n")),
            "(user),at\tdesc",
            first,
        ),
    ] {
        sandbox.write("trace.csv", trace);
        let json = json(&sandbox, &format!("--replay trace.csv --key {order}"));
        assert_eq!(user_bytes(&json), [written, 2 * second + scanned, first + second + third]);
    }
}

#[test]
fn a_scan_without_a_clustering_key_begins_at_the_start_of_its_partition() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", TRACE.replace("scan,ada,2,,,5.0", "scan,ada,,,,2"));
    let [first, second, third] = [24, 23, 17];
    for (order, start) in [("(user),at", first), ("(user),at\tdesc", third)] {
        let json = json(&sandbox, &format!("--replay trace.csv --key {order}"));
        assert_eq!(user_bytes(&json)[1], second + (start + second), "{order}");
    }
}

#[test]
fn a_csv_file_is_loaded_among_reads() {
    let sandbox = Sandbox::new();
    let rows: String = (0..1000).map(|n| format!("s{},{},{n}.5\n", n % 10, n % 900)).collect();
    sandbox.write("rows.csv", format!("sensor,at,value\n{rows}"));
    let json = json(&sandbox, "--csv rows.csv --key (sensor),at --read-share 0.5 --scan-share 0");
    assert_eq!(user_bytes(&json), [18 * 1000, 18 * 1000, 18 * 900]);
}

#[test]
fn a_bad_trace_is_refused_by_its_line() {
    for (from, to, phrases) in [
        ("delete,", "drop,", ["line 7", "\"drop\" is not put"]),
        (",,,5.0", ",,,", ["line 10", "a column named limit"]),
        (",,,5.0", ",,,-5", ["line 10", "\"-5\" is no number of rows"]),
        (",,21,", ",,,", ["line 6", "needs a value"]),
        ("get,bob,1", "get,,1", ["line 9", "a key needs a value"]),
        ("get,bob,1", "get,bob,", ["line 9", "column at is empty, and only a scan"]),
        ("scan,ada,2", "scan,,", ["line 10", "a key needs a value"]),
        ("op,", "action,", ["a column named op", "--csv"]),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv", TRACE.replace(from, to));
        sandbox.run(&words("--replay trace.csv --key (user),at")).fails_saying(&phrases);
    }
}

#[test]
fn a_key_that_is_too_long_for_the_btree_is_refused_before_any_engine_runs() {
    let (sandbox, flags) = (Sandbox::new(), "--csv rows.csv --key name");
    sandbox.write("rows.csv", format!("name,age\nada,36\n{},1\n", "x".repeat(2000)));
    sandbox.run(&words(flags)).fails_saying(&["a key has 2000 bytes", "leave btree out"]);
    sandbox.run(&words(&format!("{flags} --engines leveled"))).succeeds();
}
