//! A comparison for people: a line for each engine, and the advice.

use indicatif::{HumanBytes, HumanCount};
use widerow::lab::{Comparison, Forecast, Outcome, Pace, PhaseOutcome, Prediction};

use crate::grid::{Cell, Grid};
use crate::terminal::printable;

/// A heading, and how to fill the cells below it.
type Column<T> = (&'static str, fn(&T) -> String);

const NONE: &str = "n/a";

const ENGINES: &[Column<Outcome>] = &[
    ("write", |of| ratio(of.write_amplification)),
    ("read", |of| ratio(of.read_amplification)),
    ("space", |of| ratio(of.space_amplification)),
    ("mean", |of| ratio(of.mean_space_amplification)),
    ("peak", |of| ratio(of.peak_space_amplification)),
    ("blocks", |of| of.blocks_per_read().map_or(NONE.to_owned(), |blocks| format!("{blocks:.2}"))),
    ("total cost", |of| count(of.total_cost)),
    ("ops/s", |of| count(of.operations_per_second)),
    ("p99", |of| time(of.latency.p99_micros)),
    ("p99.9", |of| time(of.latency.p999_micros)),
    ("Pareto", |of| if of.on_frontier { "*" } else { "" }.to_owned()),
];

const PREDICTIONS: &[Column<Prediction>] = &[
    ("write", |of| ratio(of.write_amplification)),
    ("read", |of| ratio(of.read_amplification)),
    ("space", |of| ratio(of.space_amplification)),
    ("written", |of| HumanBytes(of.counters.file_bytes()).to_string()),
    ("on disk", |of| HumanBytes(of.disk_bytes).to_string()),
];

const GROWTH: &[Column<PhaseOutcome>] = &[
    ("Bytes to the log for each write", |of| count(of.log_bytes as f64 / of.operations as f64)),
    ("Bytes to all files for each write", phase_cost),
    ("Median time of a write", |of| time(of.latency.p50_micros)),
    ("Mean time of a write, with the work that it causes", |of| {
        time(1e6 / of.operations_per_second)
    }),
];

const LEGEND: &str = "\
write: bytes written to files / user bytes. read: bytes touched / bytes returned.
space: bytes on disk / live bytes, exact at the end. mean: the same, through the second half.
peak: the most bytes on disk / the live bytes at the end, so below the mean if the data grows fast.
blocks: touched by a read. total cost: bytes written and touched for each operation.
Pareto: no other engine is as good in write, read and mean space, and better in one.";

pub fn render(comparison: &Comparison) -> String {
    let table = by_engine(&comparison.engines, |outcome| &outcome.name, ENGINES);
    let mut parts = vec![heading(comparison), table, LEGEND.to_owned()];
    if comparison.workload.phases.len() > 2 {
        parts.push(by_phase(comparison, &("Total cost by phase", phase_cost)));
    }
    let advice = comparison.advice.iter().map(ToString::to_string);
    let advice: Vec<_> = advice.chain(comparison.caveats.iter().cloned()).collect();
    parts.extend((!advice.is_empty()).then(|| advice.join("\n")));
    parts.join("\n\n")
}

pub fn render_forecast(forecast: &Forecast) -> String {
    let heading = format!(
        "{}: {}\nPredicted, not measured, for {} of memory.",
        forecast.workload.name,
        forecast.workload.description,
        HumanBytes(forecast.memory_budget as u64),
    );
    let table = by_engine(&forecast.engines, |prediction| &prediction.name, PREDICTIONS);
    let legend = "write: bytes written to files / user bytes. read: bytes touched / bytes returned.\n\
                  space: bytes on disk / live bytes, at the end.";
    let mut parts = vec![heading, table, legend.to_owned()];
    parts.extend(forecast.caveats.iter().cloned());
    parts.join("\n\n")
}

pub fn render_growth(comparison: &Comparison) -> String {
    let tables = GROWTH.iter().map(|column| by_phase(comparison, column));
    [heading(comparison)].into_iter().chain(tables).collect::<Vec<_>>().join("\n\n")
}

fn heading(comparison: &Comparison) -> String {
    let workload = &comparison.workload;
    let pace = match comparison.pace {
        Pace::Live => "its background threads and its syncs",
        _ => "one thread and no syncs; --live runs them as in production",
    };
    format!(
        "{}: {}\nEach engine has {} of memory, {pace}.",
        printable(&workload.name),
        printable(&workload.description),
        HumanBytes(comparison.memory_budget as u64),
    )
}

fn by_engine<T>(engines: &[T], name: fn(&T) -> &str, columns: &[Column<T>]) -> String {
    let lines = engines.iter().map(|engine| {
        let figures = columns.iter().map(|(_, figure)| Cell::figure(figure(engine)));
        [Cell::text(name(engine))].into_iter().chain(figures).collect()
    });
    let headings = ["engine"].into_iter().chain(columns.iter().map(|&(heading, _)| heading));
    tabulate(headings, lines)
}

fn by_phase(comparison: &Comparison, (title, figure): &Column<PhaseOutcome>) -> String {
    let engines = &comparison.engines;
    let lines = comparison.workload.phases.iter().enumerate().map(|(at, (name, _))| {
        let figures = engines.iter().map(|outcome| Cell::figure(figure(&outcome.phases[at])));
        [Cell::text(name)].into_iter().chain(figures).collect()
    });
    let headings = ["phase"].into_iter().chain(engines.iter().map(|outcome| &*outcome.name));
    format!("{title}\n{}", tabulate(headings, lines))
}

fn tabulate<'a>(
    headings: impl Iterator<Item = &'a str>,
    lines: impl Iterator<Item = Vec<Cell>>,
) -> String {
    let (headings, lines): (Vec<_>, Vec<_>) = (headings.map(Cell::text).collect(), lines.collect());
    let grid = Grid::default().widened(lines.iter().chain([&headings]));
    let lines = lines.iter().map(|line| grid.line(line).to_string().trim_end().to_owned());
    [grid.header(&headings)].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// With nothing to divide by, a 0 would read as a perfect score.
fn ratio(ratio: f64) -> String {
    if ratio == 0.0 { NONE.to_owned() } else { format!("{ratio:.2}") }
}

fn phase_cost(phase: &PhaseOutcome) -> String {
    phase.total_cost.map_or(NONE.to_owned(), count)
}

fn count(count: f64) -> String {
    HumanCount(count.round() as u64).to_string()
}

fn time(micros: f64) -> String {
    match micros {
        ..100.0 => format!("{micros:.1} µs"),
        ..1000.0 => format!("{micros:.0} µs"),
        _ => format!("{:.1} ms", micros / 1e3),
    }
}
