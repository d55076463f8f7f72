//! The workloads that come with the lab. Each has some tens of megabytes unless told otherwise.

use std::time::Duration;

use super::{Keys, Mix, Phase, Skew, Workload, check_rows};
use crate::lab::Failure;
use crate::lab::words::counted;

/// A name, the usual number of rows, and the workload for any number.
type Preset = (&'static str, u64, fn(u64) -> Workload);

const NONE: Mix = Mix {
    get: 0.0,
    scan: 0.0,
    insert: 0.0,
    overwrite: 0.0,
    update: 0.0,
    read_modify_write: 0.0,
    delete: 0.0,
};

const PRESETS: &[Preset] = &[
    ("mixed", 240_000, mixed),
    ("ycsb-a", 50_000, |rows| {
        ycsb("A: update heavy", rows, Mix { get: 0.5, update: 0.5, ..NONE }, Skew::Zipfian)
    }),
    ("ycsb-b", 50_000, |rows| {
        ycsb("B: read mostly", rows, Mix { get: 0.95, update: 0.05, ..NONE }, Skew::Zipfian)
    }),
    ("ycsb-c", 50_000, |rows| ycsb("C: read only", rows, Mix { get: 1.0, ..NONE }, Skew::Zipfian)),
    ("ycsb-d", 50_000, |rows| {
        ycsb("D: read latest", rows, Mix { get: 0.95, insert: 0.05, ..NONE }, Skew::Latest)
    }),
    ("ycsb-e", 50_000, |rows| {
        let mix = Mix { scan: 0.95, insert: 0.05, ..NONE };
        let phases =
            vec![Phase { skew: Skew::Zipfian, scan_rows: 1..=100, ..Phase::new("run", rows, mix) }];
        Workload { phases, ..ycsb("E: short ranges", rows, mix, Skew::Zipfian) }
    }),
    ("ycsb-f", 50_000, |rows| {
        let mix = Mix { get: 0.5, read_modify_write: 0.5, ..NONE };
        ycsb("F: read-modify-write", rows, mix, Skew::Zipfian)
    }),
    ("timeline", 200_000, timeline),
    ("time-series", 250_000, time_series),
    ("queue", 200_000, queue),
    ("delete-heavy", 250_000, delete_heavy),
    ("large-values", 3_000, large_values),
    ("write-heavy", 200_000, |rows| {
        small_rows("The writing half of the shifting mix", rows, vec![writing(4 * rows)])
    }),
    ("read-heavy", 200_000, |rows| {
        small_rows("The reading half of the shifting mix", rows, vec![reading(rows)])
    }),
    ("shifting", 200_000, |rows| {
        let (writing, reading) = (writing(2 * rows), reading(rows / 2));
        let phases = vec![writing.clone(), reading.clone(), writing, reading];
        small_rows("Writing and reading take turns", rows, phases)
    }),
];

impl Workload {
    /// The names that [`named`](Self::named) knows. The first is the lab's default.
    pub fn names() -> impl Iterator<Item = &'static str> {
        PRESETS.iter().map(|&(name, ..)| name)
    }

    /// One of the lab's workloads. With `rows`, it loads so many, and the rest grows in proportion.
    ///
    /// # Errors
    ///
    /// [`Failure::Refused`] if the name is not among [`names`](Self::names), or `rows` is not from
    /// 1 to 10¹¹.
    pub fn named(name: &str, rows: Option<u64>) -> Result<Self, Failure> {
        let Some(&(_, usual, make)) = PRESETS.iter().find(|preset| preset.0 == name) else {
            let names = Self::names().collect::<Vec<_>>().join(", ");
            return Err(Failure::Refused(format!("there is no workload {name}, only {names}")));
        };
        let rows = rows.unwrap_or(usual);
        // Before anything is multiplied by it.
        check_rows(rows)?;
        Ok(Self { name: name.to_owned(), ..make(rows) })
    }

    /// Random inserts of small rows, from a thousand up to `rows`. Each phase ends at about three
    /// times the rows of the one before, so its figures are the cost of a write at that size.
    pub fn growth(rows: u64) -> Result<Self, Failure> {
        check_rows(rows)?;
        let steps = (3..12).flat_map(|power| [1, 3].map(|digit| digit * 10u64.pow(power)));
        let sizes: Vec<_> = steps.take_while(|&size| size < rows).chain([rows]).collect();
        let phases = sizes.array_windows().map(|[from, to]| {
            let name = format!("to {}", counted(*to, "row"));
            Phase::new(name, to - from, Mix { insert: 1.0, ..NONE })
        });
        let about = format!("A table grows to {} by random inserts", counted(rows, "row"));
        let workload = small_rows(&about, sizes[0], phases.collect());
        Ok(Self { name: "growth".to_owned(), field_bytes: 16, ..workload })
    }
}

fn small_rows(about: &str, rows: u64, phases: Vec<Phase>) -> Workload {
    Workload {
        name: String::new(),
        about: about.to_owned(),
        seed: 1,
        rows,
        fields: 1,
        field_bytes: 100,
        keys: Keys::Hashed,
        interval: Duration::from_millis(1),
        ttl: None,
        phases,
    }
}

fn mixed(rows: u64) -> Workload {
    let mix = Mix { get: 0.05, scan: 0.05, overwrite: 0.9, ..NONE };
    small_rows("Small rows at random keys", rows, vec![Phase::new("run", rows, mix)])
}

fn ycsb(about: &str, rows: u64, mix: Mix, skew: Skew) -> Workload {
    let phases = vec![Phase { skew, ..Phase::new("run", 4 * rows, mix) }];
    Workload { fields: 10, ..small_rows(&format!("YCSB {about}"), rows, phases) }
}

fn timeline(rows: u64) -> Workload {
    let mix = Mix { insert: 0.9, scan: 0.1, ..NONE };
    let phases = vec![Phase { scan_rows: 50..=50, ..Phase::new("run", rows, mix) }];
    let about = "Events are added to random users' timelines, whose newest 50 are read";
    let partitions = (rows / 100).clamp(1, u32::MAX.into()) as u32;
    Workload { keys: Keys::Timeline { partitions }, ..small_rows(about, rows, phases) }
}

fn time_series(rows: u64) -> Workload {
    let mix = Mix { insert: 0.98, scan: 0.02, ..NONE };
    let phases = vec![Phase { scan_rows: 50..=50, ..Phase::new("run", 2 * rows, mix) }];
    let about = "Three days of readings from 1,000 sensors live for a day, and 1% are up to an \
                 hour late";
    let (ttl, lateness) = (Duration::from_hours(24), Duration::from_hours(1));
    Workload {
        keys: Keys::Series { partitions: 1000, late_share: 0.01, lateness },
        interval: ttl.div_f64(rows as f64),
        ttl: Some(ttl),
        ..small_rows(about, rows, phases)
    }
}

fn queue(rows: u64) -> Workload {
    let mix = Mix { insert: 0.495, delete: 0.495, scan: 0.01, ..NONE };
    let phases = vec![Phase::new("run", 2 * rows, mix)];
    let about = "100 queues are added to at one end, and read and deleted from at the other";
    Workload { keys: Keys::Queue { partitions: 100 }, ..small_rows(about, rows, phases) }
}

fn delete_heavy(rows: u64) -> Workload {
    let mix = Mix { delete: 0.6, insert: 0.3, get: 0.05, scan: 0.05, ..NONE };
    let phases = vec![Phase::new("run", rows + rows / 2, mix)];
    small_rows("Rows at random keys are deleted faster than others come", rows, phases)
}

fn large_values(rows: u64) -> Workload {
    let phases = vec![Phase::new("run", 2 * rows, Mix { get: 0.5, overwrite: 0.5, ..NONE })];
    Workload { field_bytes: 16 << 10, ..small_rows("Values of 16 KiB", rows, phases) }
}

fn writing(operations: u64) -> Phase {
    Phase::new("writing", operations, Mix { overwrite: 0.99, get: 0.01, ..NONE })
}

fn reading(operations: u64) -> Phase {
    let mix = Mix { scan: 0.5, get: 0.4, overwrite: 0.1, ..NONE };
    Phase::new("reading", operations, mix)
}
