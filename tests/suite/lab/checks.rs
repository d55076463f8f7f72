//! Each of the lab's checks can fail, and a failure leaves no files.

use std::cell::Cell;
use std::ops::{ControlFlow, RangeInclusive};
use std::time::Duration;

use widerow::compaction::{Fifo, Job, Leveled, Plan, Shape, Strategy, Target};
use widerow::lab::{Contender, Failure, Operation, Outline, Pace, Script, Workload};
use widerow::{Row, Value};

use super::{among_all, lab, workload};
use crate::fixture::files_of;

#[track_caller]
fn failure(script: &dyn Script, among: &[Contender]) -> Failure {
    let directory = tempfile::tempdir().unwrap();
    let failure = lab().directory(directory.path()).run(script, among).unwrap_err();
    assert_eq!(files_of(directory.path()).len(), 0);
    failure
}

fn leveled() -> Contender {
    Contender::new(Leveled::default().follows_reads(false))
}

#[test]
fn all_engines_agree_on_every_workload_and_count_the_same_user_bytes() {
    for name in Workload::names() {
        let row_bytes = workload(name, 1).row_bytes();
        let comparison = among_all(&workload(name, 150_000 / row_bytes));
        assert_eq!(comparison.engines.len(), 8);
        let first = &comparison.engines[0];
        assert!(first.counters.reads.bytes_returned > 0 && first.live_bytes > 0, "{name}");
        for other in comparison.engines.iter().filter(|engine| !engine.discarded_data) {
            let [ours, theirs] = [first, other].map(|of| {
                let (writes, reads) = (of.counters.writes, of.counters.reads);
                (writes.user_bytes, reads.reads, reads.bytes_returned, of.live_bytes)
            });
            assert_eq!(ours, theirs, "{name} under {}", other.name);
        }
    }
}

#[test]
fn an_engine_that_loses_rows_fails_the_experiment_unless_it_says_so() {
    let (workload, fifo) = (workload("mixed", 9000), Contender::new(Fifo::keeping(100_000)));
    let failure = failure(&workload, &[leveled(), fifo.clone()]);
    let expected = "leveled and fifo gave different answers, first among operations 9001 to 10000";
    assert_eq!(failure.to_string(), expected);

    let comparison = lab().run(&workload, &[fifo.may_discard(), leveled()]).unwrap();
    assert!(comparison.engines.iter().map(|engine| engine.discarded_data).eq([true, false]));
    assert!(comparison.advice.is_empty() && comparison.caveats[0].starts_with("fifo threw"));

    let roomy = Contender::new(Fifo::keeping(u64::MAX)).may_discard();
    let comparison = lab().run(&workload, &[roomy, leveled()]).unwrap();
    assert!(comparison.advice.is_empty() && comparison.caveats[0].starts_with("fifo may throw"));
}

/// Gives the second engine another value in the last put, which nothing reads.
struct Fickle(Workload, Cell<u8>);

impl Script for Fickle {
    fn outline(&self) -> Result<Outline, Failure> {
        self.0.outline()
    }

    fn play(
        &self,
        perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (mut left, byte) = (self.0.rows, self.1.replace(1));
        self.0.play(&mut |operation| {
            left -= 1;
            match operation {
                Operation::Put(id, _) if left == 0 => {
                    let row = Row::new().with("field0", Value::Blob(vec![byte]));
                    perform(&Operation::Put(id.clone(), row))
                }
                _ => perform(operation),
            }
        })
    }
}

#[test]
fn one_wrong_byte_that_no_read_saw_fails_the_experiment() {
    let mut load = workload("mixed", 100);
    load.phases.clear();
    let failure = failure(&Fickle(load, Cell::new(0)), &[leveled(), Contender::btree()]);
    assert!(matches!(failure, Failure::Disagreement { operations: None, .. }), "{failure}");
}

struct Faulty(fn(&Shape<'_>) -> Plan);

impl Strategy for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        self.0(shape)
    }
}

#[test]
fn a_strategy_that_never_rests_or_stays_in_debt_or_errs_fails_the_experiment() {
    let restless = Faulty(|shape| {
        let again = shape.runs.first().map(|run| run.files());
        Plan::new(again.map(|files| Job::merge(files, Target::new_run(1))), 0)
    });
    let indebted = Faulty(|_| Plan::new(None, 7));
    let erring = Faulty(|shape| {
        let files = shape.runs.first().map(|run| run.files());
        Plan::new(files.map(|files| Job::merge(files, Target::run(99))), 0)
    });
    for (strategy, expected) in [
        (restless, "did not settle under faulty: it still had a job after"),
        (indebted, "did not settle under faulty: it has no job for its debt of 7 bytes"),
        (erring, "faulty failed: the strategy faulty of table lab"),
    ] {
        let failure = failure(&workload("mixed", 10), &[Contender::new(strategy)]).to_string();
        assert!(failure.contains(expected), "{failure}");
    }
}

#[test]
fn engines_with_threads_and_syncs_agree_too() {
    let workload = workload("time-series", 2000);
    let among = [leveled(), Contender::btree()];
    let [live, repeatable] = [Pace::Live, Pace::Repeatable]
        .map(|pace| lab().pace(pace).run(&workload, &among).unwrap().engines.remove(0));
    assert_eq!(live.live_bytes, repeatable.live_bytes);
}

#[test]
fn an_interrupted_experiment_leaves_no_files() {
    let directory = tempfile::tempdir().unwrap();
    let lab = lab().directory(directory.path());
    let outcome = lab.run_with_progress(&workload("mixed", 10_000), &[leveled()], |progress| {
        if progress.done < 3000 {
            return ControlFlow::Continue(());
        }
        assert!(!files_of(progress.directory).is_empty());
        ControlFlow::Break(())
    });
    assert!(matches!(outcome, Err(Failure::Interrupted)));
    assert_eq!(files_of(directory.path()).len(), 0);
}

#[test]
fn a_senseless_workload_is_refused() {
    let changes: [(fn(&mut Workload), _); 7] = [
        (|it| it.rows = 0, "rows, not 0"),
        (|it| it.field_bytes = u32::MAX, "over the limit of 4 MiB"),
        (|it| it.phases[0].mix.get = f64::NAN, "add up to 1"),
        (|it| it.phases[0].scan_rows = RangeInclusive::new(2, 1), "2 to 1 rows"),
        (|it| it.interval = Duration::MAX, "100 years"),
        (|it| it.ttl = Some(Duration::ZERO), "the TTL is zero"),
        (|it| (it.rows, it.field_bytes) = (1 << 30, 4 << 20), "MiB free"),
    ];
    for (change, expected) in changes {
        let mut workload = workload("mixed", 10);
        change(&mut workload);
        let failure = failure(&workload, &[leveled()]);
        assert!(matches!(&failure, Failure::Refused(why) if why.contains(expected)), "{failure}");
    }
}
