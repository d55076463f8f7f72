//! The lab measures what really happens, and refuses to report on what does not hold up.

mod checks;
mod counters;
#[cfg(target_os = "linux")]
mod kernel;
mod predict;
mod shape;

use widerow::lab::{Comparison, Contender, Lab, Script, Workload};

fn lab() -> Lab {
    Lab::new().memory_budget(1 << 20)
}

fn workload(name: &str, rows: u64) -> Workload {
    Workload::named(name, Some(rows)).unwrap()
}

fn among_all(workload: &Workload) -> Comparison {
    lab().run(workload, &Contender::all(&workload.outline().unwrap())).unwrap()
}
