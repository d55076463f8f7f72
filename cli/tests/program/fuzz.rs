//! `widerow fuzz`.

use crate::sandbox::{Sandbox, assert_says};

/// The counts that a run prints, and its last line.
fn fuzz(options: &[&str]) -> (Vec<u64>, String) {
    let printed = Sandbox::new().run(&[&["fuzz"], options].concat()).succeeds().stdout;
    let counts = printed.lines().filter_map(|line| line.split_whitespace().next()?.parse().ok());
    (counts.collect(), printed.lines().last().unwrap().to_owned())
}

#[test]
fn it_says_what_it_covered() {
    let printed = Sandbox::new().run(&["fuzz", "--seeds", "10"]).succeeds().stdout;
    let phrases =
        ["10  histories", "power cuts", "disk full", "Rare states", "recoveries a second"];
    assert_says(&printed, &phrases);
    assert_says(&printed, &["Passed: 10 seeds from 0"]);
}

#[test]
fn seeds_replayed_alone_add_up_to_their_run_on_many_threads() {
    let (together, _) = fuzz(&["--seeds", "3", "--from", "40", "--threads", "3"]);
    let [a, b, c] = ["40", "41", "42"].map(|seed| fuzz(&["--seed", seed]).0);
    assert_ne!(a, b);
    assert_eq!(together, (0..a.len()).map(|at| a[at] + b[at] + c[at]).collect::<Vec<_>>());
}

#[test]
fn a_crash_at_every_operation_makes_many_histories_of_one_seed() {
    let (counts, summary) = fuzz(&["--seed", "1", "--every-operation"]);
    assert_says(&summary, &["Passed: 1 seed from 1"]);
    assert!(counts[0] > 40, "{counts:?}");
}

#[test]
fn the_btree_gets_a_share_of_the_seeds_or_all_of_them() {
    for (options, engine, btree) in [(&[][..], 8, 2), (&["--btree"], 0, 8)] {
        let run = Sandbox::new().run(&[&["fuzz", "--seeds", "8"], options].concat());
        let histories = |section, count| format!("{section}\n{count:>12}  histories");
        let phrases = [histories("Work", engine), histories("B-tree", btree)];
        assert_says(&run.succeeds().stdout, &[&phrases[0], &phrases[1]]);
    }
}

#[test]
fn even_the_shortest_time_runs_a_seed() {
    let (counts, summary) = fuzz(&["--for", "1ns", "--from", "7"]);
    assert_says(&summary, &["Passed: 1 seed from 7"]);
    assert_eq!(counts[0], 1);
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
