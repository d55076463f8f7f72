//! Predictions, held against what the same experiments measure.

use widerow::Compression;
use widerow::compaction::{
    Adaptive, Fifo, Job, Leveled, Plan, Shape, SizeTiered, Strategy, Target,
};
use widerow::lab::{Contender, Lab, Script};

use super::{among_all, lab, workload};

fn assert_is_predicted(name: &str, rows: u64) {
    for measured in among_all(&workload(name, rows)).engines {
        let predicted = measured.predicted.unwrap().write_amplification;
        let (engine, measured) = (measured.name, measured.write_amplification);
        let error = predicted / measured - 1.0;
        assert!(error.abs() <= 0.15, "{name} on {engine}: {predicted:.2}, not {measured:.2}");
    }
}

#[test]
fn skewed_updates_of_single_fields_are_predicted_within_15_percent() {
    assert_is_predicted("ycsb-a", 4000);
}

#[test]
fn overwrites_of_large_values_are_predicted_within_15_percent() {
    assert_is_predicted("large-values", 400);
}

#[test]
#[ignore = "takes a minute"]
fn small_rows_that_are_overwritten_deleted_or_expire_are_predicted_within_15_percent() {
    for name in ["write-heavy", "delete-heavy", "timeline", "time-series"] {
        assert_is_predicted(name, 60_000);
    }
}

/// FIFO merges nothing, so all that it rewrites is tombstone compactions.
#[test]
#[ignore = "takes several seconds"]
fn the_tombstone_compactions_of_a_queue_are_predicted_within_10_percent() {
    let workload = workload("queue", 80_000);
    let fifo = Contender::new(Fifo::keeping(u64::MAX));
    let measured = lab().run(&workload, &[fifo]).unwrap().engines.remove(0);
    let error =
        measured.predicted.unwrap().write_amplification / measured.write_amplification - 1.0;
    assert!(error.abs() <= 0.1, "{error}");
}

#[test]
fn more_than_can_be_run_is_predicted_and_costs_more_with_each_level() {
    let costs = |rows| {
        let among = [
            Contender::new(SizeTiered::default()),
            Contender::new(Leveled::default().follows_reads(false)),
        ];
        let forecast = Lab::new().memory_budget(2 << 30).predict(&workload("ycsb-c", rows), &among);
        let engines = forecast.unwrap().engines;
        assert!(engines.iter().all(|engine| (1.0..1.1).contains(&engine.space_amplification)));
        [0, 1].map(|at| engines[at].write_amplification)
    };
    let ([tiered, leveled], [large_tiered, large_leveled]) = (costs(3_000_000), costs(300_000_000));
    assert!(large_tiered > tiered + 2.0 && large_leveled > leveled + 6.0);
    assert!(large_leveled > 2.0 * large_tiered);
}

#[test]
fn a_btree_whose_busy_pages_barely_fit_its_cache_comes_with_a_warning() {
    let is_doubted = |budget| {
        let lab = Lab::new().memory_budget(budget);
        let caveats =
            lab.predict(&workload("queue", 100_000), &[Contender::btree()]).unwrap().caveats;
        caveats.iter().any(|caveat| caveat.contains("barely fit"))
    };
    assert!(is_doubted(1 << 20) && !is_doubted(2 << 20));
}

#[test]
fn no_strategy_that_keeps_its_rows_is_predicted_to_take_less_space_than_they_do() {
    let among = [Contender::new(Adaptive::default())];
    let forecast = Lab::new().memory_budget(1 << 20).predict(&workload("queue", 100_000), &among);
    assert!(forecast.unwrap().engines[0].space_amplification > 1.1);
}

/// Merges the first run into the one at a position, for ever.
struct Restless(usize);

impl Strategy for Restless {
    fn name(&self) -> &str {
        "restless"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        Plan::new(shape.runs.first().map(|run| Job::merge(run.files(), Target::run(self.0))), 0)
    }
}

#[test]
fn the_bytes_of_columns_and_of_lz4_are_predicted_within_15_percent() {
    let packed = |compression| {
        Contender::new(SizeTiered::default())
            .compression(compression)
            .named(format!("{compression:?}"))
    };
    let among = [Compression::Never, Compression::Cold, Compression::Always].map(packed);
    // Large values are left to lz4, and small ones become columns.
    for (name, rows, field_bytes) in [("ycsb-c", 8_000, 100), ("timeline", 30_000, 8)] {
        let mut workload = workload(name, rows);
        workload.field_bytes = field_bytes;
        let engines = lab().run(&workload, &among).unwrap().engines;
        assert!(engines[1].disk_bytes < engines[0].disk_bytes * 9 / 10, "{name}");
        for own in engines {
            let predicted = own.predicted.unwrap();
            let written = predicted.write_amplification / own.write_amplification;
            let stored = predicted.disk_bytes as f64 / own.disk_bytes as f64;
            let context = format!("{name}, {}: {written:.2} and {stored:.2}", own.name);
            assert!([written, stored].iter().all(|ratio| (ratio - 1.0).abs() <= 0.15), "{context}");
        }
    }
}

#[test]
fn what_cannot_be_predicted_is_refused() {
    let refusal = |rows, contender| {
        lab().predict(&workload("mixed", rows), &[contender]).unwrap_err().to_string()
    };
    let apart = Contender::new(Leveled::default()).rows_apart(Some(100));
    assert!(refusal(1000, apart).contains("apart"));
    assert!(refusal(10_000_000_000, Contender::btree()).contains("more memory"));
    assert!(refusal(1000, Contender::new(Restless(0))).contains("still had a job"));
    assert!(refusal(1000, Contender::new(Restless(9))).contains("not a run"));
}

#[test]
fn the_smallest_of_each_workload_has_a_finite_prediction() {
    for name in widerow::lab::Workload::names() {
        let workload = workload(name, 1);
        let among = Contender::all(&workload.outline().unwrap());
        for engine in lab().predict(&workload, &among).unwrap().engines {
            let figures =
                [engine.write_amplification, engine.read_amplification, engine.space_amplification];
            assert!(figures.iter().all(|figure| figure.is_finite()), "{name}: {engine:?}");
            assert!(engine.write_amplification > 1.0, "{name}: {engine:?}");
        }
    }
}
