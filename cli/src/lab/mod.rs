//! `widerow lab`: one workload over every strategy and the B-tree.

mod choice;
mod file;
mod report;
mod table;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use widerow::lab::{Comparison, Contender, Lab, Outline, Pace, Script, Sweep};

use self::choice::Choice;
use self::report::Report;
use crate::terminal;

/// Ten million rows in the usual budget would be spent on the manifest.
const GROWTH_BUDGET: u64 = 8 << 20;
/// A prediction for more than this gets the engine's own default budget.
const LARGE_DATA: u64 = 1_000_000_000;
const LARGE_BUDGET: u64 = 256 << 20;
const GROWTH_ENGINES: [&str; 3] = ["leveled", "size-tiered", "btree"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these engines, such as leveled,btree
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    engines: Vec<String>,
    /// Vary one setting, in place of the engines
    #[arg(long, value_name = "SETTING", conflicts_with = "engines")]
    sweep: Option<Setting>,
    /// Run the strategies on metadata alone, which answers a terabyte in seconds
    #[arg(long, conflicts_with_all = ["live", "file", "growth", "report"])]
    predict: bool,
    /// Each engine's memory budget [default: 2MiB; 8MiB for --growth; 256MiB to predict over 1 GB]
    #[arg(long, value_name = "SIZE", value_parser = crate::amounts::size)]
    memory: Option<u64>,
    /// Run with background threads and syncs: timings as in production, and counts that vary
    #[arg(long)]
    live: bool,
    /// Where to keep the data meanwhile [default: the temporary directory]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write a page with charts, or for a name that ends in .svg just the trade-off chart
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Setting {
    SizeRatio,
    RunsPerTier,
    FilterBits,
    FilterKind,
    Compression,
    RowsApart,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let report = arguments.report.as_deref().map(Report::new).transpose()?;
    let script = arguments.choice.script()?;
    let outline = script.outline()?;
    let contenders = arguments.contenders(&outline)?;
    if let Some(workload) = script.workload().filter(|_| arguments.predict) {
        let spinner = terminal::spinner("Predicting");
        let forecast = arguments.lab(&outline).predict(workload, &contenders)?;
        drop(spinner);
        return terminal::print(match arguments.json {
            true => serde_json::to_string_pretty(&forecast)?,
            false => table::render_forecast(&forecast),
        });
    }
    let comparison = compare(arguments, &*script, &outline, &contenders)?;
    terminal::print(if arguments.json {
        serde_json::to_string_pretty(&comparison)?
    } else if arguments.choice.growth {
        table::render_growth(&comparison)
    } else {
        table::render(&comparison)
    })?;
    report.map_or(Ok(()), |report| report.write(&comparison))
}

impl Arguments {
    fn lab(&self, outline: &Outline) -> Lab {
        let mut lab = Lab::new().pace(if self.live { Pace::Live } else { Pace::Repeatable });
        let large = (self.predict && outline.live_bytes > LARGE_DATA).then_some(LARGE_BUDGET);
        if let Some(bytes) = self.memory.or(self.choice.growth.then_some(GROWTH_BUDGET)).or(large) {
            lab = lab.memory_budget(bytes.try_into().unwrap_or(usize::MAX));
        }
        if let Some(dir) = &self.dir {
            lab = lab.directory(dir);
        }
        lab
    }

    fn contenders(&self, outline: &Outline) -> Result<Vec<Contender>> {
        if let Some(setting) = self.sweep {
            let sweep = match setting {
                Setting::SizeRatio => Sweep::SizeRatio,
                Setting::RunsPerTier => Sweep::RunsPerTier,
                Setting::FilterBits => Sweep::FilterBits,
                Setting::FilterKind => Sweep::FilterKind,
                Setting::Compression => Sweep::Compression,
                Setting::RowsApart => Sweep::RowsApart,
            };
            return Ok(sweep.contenders());
        }
        let mut all = Contender::all(outline);
        if self.engines.is_empty() {
            all.retain(|each| !self.choice.growth || GROWTH_ENGINES.contains(&each.name()));
            return Ok(all);
        }
        let named = self.engines.iter().map(|name| {
            all.iter().find(|each| each.name() == name.trim()).cloned().with_context(|| {
                let names: Vec<_> = all.iter().map(Contender::name).collect();
                format!("there is no engine {name:?}, only {}", names.join(", "))
            })
        });
        named.collect()
    }
}

/// Shows the progress, and turns a signal into an orderly stop, which removes the data.
fn compare(
    arguments: &Arguments,
    script: &dyn Script,
    outline: &Outline,
    contenders: &[Contender],
) -> Result<Comparison> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A second signal ends the program at once.
        signal_hook::flag::register_conditional_default(signal, stop.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    // The reading of a file has a bar of its own.
    let bar = match arguments.choice.is_file() {
        true => ProgressBar::hidden(),
        false => ProgressBar::new(outline.operations()).with_finish(ProgressFinish::AndClear),
    };
    bar.set_style(ProgressStyle::with_template("{msg:14} {wide_bar} {human_pos}/{human_len}")?);
    let (mut finished, mut start) = (0, Instant::now());
    let comparison = arguments.lab(outline).run_with_progress(script, contenders, |progress| {
        if progress.done == 0 {
            bar.set_message(progress.engine.to_owned());
            start = Instant::now();
        }
        bar.set_position(progress.done);
        if progress.outcome.is_some() {
            finished += 1;
            let (all, engine, took) = (contenders.len(), progress.engine, start.elapsed());
            bar.suspend(|| terminal::tell(format_args!("[{finished}/{all}] {engine}: {took:.1?}")));
        }
        if stop.load(Relaxed) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    Ok(comparison?)
}
