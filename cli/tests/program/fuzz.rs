//! `widerow fuzz`.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says};

fn fuzz(options: &[&str]) -> String {
    Sandbox::new().run(&[&["fuzz"], options].concat()).succeeds().stdout
}

fn report(options: &[&str]) -> Value {
    serde_json::from_str(&fuzz(&[options, &["--json"]].concat())).unwrap()
}

fn counts(options: &[&str]) -> Vec<u64> {
    let report = report(options);
    let groups = report["counters"].as_object().unwrap().values();
    groups
        .flat_map(|group| group.as_object().unwrap().values())
        .map(|count| count.as_u64().unwrap())
        .collect()
}

#[test]
fn it_says_in_a_screenful_which_promises_it_has_checked() {
    let printed = fuzz(&["--seeds", "10"]);
    assert_says(
        &printed,
        &[
            "A crash keeps a prefix of the commits",
            "Passed: 10 seeds from 0",
            "recoveries a second",
        ],
    );
    assert!(printed.lines().count() <= 24, "{printed}");
}

#[test]
fn one_seed_prints_its_history_in_words() {
    let printed = ["0", "1", "2", "3"].map(|seed| fuzz(&["--seed", seed])).concat();
    assert_says(
        &printed,
        &["  open\n", "  create t0: key", "  put t0 ", "the power fails", "Passed: 1 seed from 3"],
    );
    assert!(!printed.contains("Some(") && !printed.contains("Op::"), "{printed}");
}

#[test]
fn seeds_replayed_alone_add_up_to_their_run_on_many_threads() {
    let together = counts(&["--seeds", "3", "--from", "40", "--threads", "3"]);
    let [a, b, c] = ["40", "41", "42"].map(|seed| counts(&["--seed", seed]));
    assert_ne!(a, b);
    assert_eq!(together, (0..a.len()).map(|at| a[at] + b[at] + c[at]).collect::<Vec<_>>());
}

#[test]
fn a_crash_at_every_operation_makes_many_histories_of_one_seed() {
    let report = report(&["--seed", "1", "--every-operation"]);
    assert_eq!(report["seeds"], 1);
    assert!(report["counters"]["Work"]["histories"].as_u64() > Some(40), "{report}");
}

#[test]
fn the_btree_gets_a_share_of_the_seeds_or_all_of_them() {
    for (options, engine, btree) in [(&[][..], 8, 2), (&["--btree"], 0, 8)] {
        let counters = &report(&[&["--seeds", "8"], options].concat())["counters"];
        assert_eq!(counters["Work"]["histories"], engine);
        assert_eq!(counters["The lab's B-tree"]["histories"], btree);
    }
}

#[test]
fn even_the_shortest_time_runs_a_seed() {
    assert_says(&fuzz(&["--for", "1ns", "--from", "7"]), &["Passed: 1 seed from 7"]);
}

#[test]
fn an_extent_that_makes_no_sense_is_refused() {
    let sandbox = Sandbox::new();
    for time in ["60", "0s", "soon"] {
        sandbox.run(&["fuzz", "--for", time]).fails_saying(&["with its unit, such as 60s"]);
    }
    sandbox.run(&["fuzz", "--seeds", "0"]).fails_saying(&["--seeds"]);
    sandbox.run(&["fuzz", "--seeds", "5", "--seed", "1"]).fails_saying(&["cannot be used with"]);
}
