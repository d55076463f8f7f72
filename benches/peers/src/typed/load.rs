//! Writes a set, one put for each row.
//!
//! Rows are generated in long stretches while the clock stands. The engine settles on the clock after
//! each, or it could compact for free while the next is generated.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::answers::Answers;
use super::cell::{Cell, Figures};
use super::engine::{Client, Store};
use super::set::{Generator, Record};
use crate::footprint::Footprint;

/// So many rows of the feed take about 1.5 GB.
const STRETCH_ROWS: usize = 4_000_000;

pub fn load<R: Record>(
    store: &impl Store<R>,
    generator: Generator<R>,
    directory: &Path,
) -> Result<(Answers, Figures)> {
    let mut answers = Answers::awaiting(&generator);
    let (mut foreground, mut settled) = (Duration::ZERO, Duration::ZERO);
    let (mut rows, mut client) = (generator.enumerate().peekable(), store.client());
    while rows.peek().is_some() {
        let stretch: Vec<_> = rows.by_ref().take(STRETCH_ROWS).collect();
        stretch.iter().try_for_each(|(number, row)| answers.note(*number, row))?;
        let start = Instant::now();
        for (_, row) in &stretch {
            client.put(&answers.names[row.partition], row.time, &row.record)?;
        }
        foreground += start.elapsed();
        store.settle()?;
        settled += start.elapsed();
    }
    let rows = answers.rows() as f64;
    let figures = [
        (Cell::Puts, rows / settled.as_secs_f64()),
        (Cell::ForegroundPuts, rows / foreground.as_secs_f64()),
        (Cell::WrittenBytes, Footprint::measure(directory)?.bytes_written as f64 / rows),
    ];
    Ok((answers, figures.into()))
}
