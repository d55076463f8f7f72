//! The report's tables, each with a line for each engine.

use maud::{Markup, html};

use super::bars::CAUSES;
use super::palette::HUES;
use super::plot::{bytes, short};
use crate::lab::words::grouped;
use crate::lab::{Comparison, Outcome, Prediction};

/// `None` where it does not apply.
type Figure<'a> = Box<dyn Fn(&Outcome) -> Option<f64> + 'a>;

struct Column<'a> {
    heading: &'a str,
    figure: Figure<'a>,
    spell: fn(f64) -> String,
    marks_least: bool,
}

/// Of a figure in which 0 means that it does not apply.
fn column<'a>(
    heading: &'a str,
    figure: impl Fn(&Outcome) -> f64 + 'a,
    spell: fn(f64) -> String,
) -> Column<'a> {
    column_with_zeros(heading, move |of| Some(figure(of)).filter(|&figure| figure > 0.0), spell)
}

fn column_with_zeros<'a>(
    heading: &'a str,
    figure: impl Fn(&Outcome) -> Option<f64> + 'a,
    spell: fn(f64) -> String,
) -> Column<'a> {
    Column { heading, figure: Box::new(figure), spell, marks_least: false }
}

fn contest(column: Column<'_>) -> Column<'_> {
    Column { marks_least: true, ..column }
}

pub(super) fn results(engines: &[Outcome]) -> Markup {
    let columns = [
        contest(column("Write", |of| of.write_amplification, ratio)),
        contest(column("Read", |of| of.read_amplification, ratio)),
        contest(column("Space", |of| of.space_amplification, ratio)),
        contest(column("Mean space", |of| of.mean_space_amplification, ratio)),
        contest(column("Peak space", |of| of.peak_space_amplification, ratio)),
        contest(column_with_zeros("Blocks per read", Outcome::blocks_per_read, ratio)),
        contest(column("Total cost", |of| of.total_cost, count)),
        column("Operations/s", |of| of.operations_per_second, count),
        column("p99", |of| of.latency.p99_micros, time),
        column("p99.9", |of| of.latency.p999_micros, time),
    ];
    table(engines, &columns)
}

pub(super) fn causes(engines: &[Outcome]) -> Markup {
    let causes =
        CAUSES.map(|(name, cause)| column(name, move |of| cause(&of.counters) as f64, bytes));
    let per_logged_byte = |of: &Outcome| match of.counters.writes.flush_bytes {
        0 => 0.0,
        _ => of.counters.writes.amplification_per_logged_byte(),
    };
    let definitions = [
        column("As we count", |of| of.write_amplification, ratio),
        column("As RocksDB", |of| of.counters.writes.amplification_per_flushed_byte(), ratio),
        column("As Pebble", per_logged_byte, ratio),
    ];
    table(engines, &causes.into_iter().chain(definitions).collect::<Vec<_>>())
}

pub(super) fn predictions(engines: &[Outcome]) -> Markup {
    let predicted = |heading, figure: fn(&Prediction) -> f64| {
        column(heading, move |of| of.predicted.as_ref().map_or(0.0, figure), ratio)
    };
    let columns = [
        column("Write, measured", |of| of.write_amplification, ratio),
        predicted("Write, predicted", |of| of.write_amplification),
        column("Read, measured", |of| of.read_amplification, ratio),
        predicted("Read, predicted", |of| of.read_amplification),
        column("Space, measured", |of| of.space_amplification, ratio),
        predicted("Space, predicted", |of| of.space_amplification),
    ];
    table(engines, &columns)
}

pub(super) fn phases(comparison: &Comparison) -> Markup {
    let phases = comparison.workload.phases.iter().enumerate();
    let columns = phases.map(|(at, (name, _))| {
        contest(column_with_zeros(name, move |of| of.phases[at].total_cost, count))
    });
    table(&comparison.engines, &columns.collect::<Vec<_>>())
}

fn table(engines: &[Outcome], columns: &[Column<'_>]) -> Markup {
    let is_best = |Column { figure, marks_least, .. }: &Column<'_>, engine: &Outcome| {
        let mut keepers = engines.iter().filter(|other| !other.may_discard);
        let is_least = keepers.all(|other| figure(other) >= figure(engine));
        *marks_least && is_least && !engine.may_discard && figure(engine).is_some()
    };
    html! {
        .scrolls { table {
            thead { tr {
                th scope="col" { "Engine" }
                @for column in columns { th scope="col" { (column.heading) } }
            } }
            tbody { @for (at, engine) in engines.iter().enumerate() {
                tr.discarded[engine.discarded_data] {
                    th scope="row" { (swatch(at)) (engine.name) }
                    @for column in columns {
                        td.best[is_best(column, engine)] {
                            ((column.figure)(engine).map_or("–".to_owned(), column.spell))
                        }
                    }
                }
            } }
        } }
    }
}

pub(super) fn swatch(position: usize) -> Markup {
    html! { span.swatch style={ "background:var(--hue" (position % HUES.len()) ")" } {} }
}

fn ratio(ratio: f64) -> String {
    format!("{ratio:.2}")
}

fn count(count: f64) -> String {
    grouped(count.round() as u64)
}

fn time(micros: f64) -> String {
    if micros < 1e3 { short(micros) + " µs" } else { short(micros / 1e3) + " ms" }
}
