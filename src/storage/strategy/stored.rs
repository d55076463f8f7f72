//! A strategy as a table stores it: a name and some numbers, from which ours are made again.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use super::{Adaptive, Fifo, LazyLeveling, Leveled, SizeTiered, Strategy, TimeWindow, Unified};
use crate::error::{Error, Result};
use crate::storage::manifest::StrategySpec;

pub(crate) fn spec_of(strategy: &dyn Strategy) -> StrategySpec {
    StrategySpec { name: strategy.name().to_owned(), parameters: strategy.parameters() }
}

/// The strategy that a table stored, if it is one of ours.
pub(crate) fn built_in(spec: &StrategySpec) -> Option<Arc<dyn Strategy>> {
    Some(match (&spec.name[..], &spec.parameters[..]) {
        (Leveled::NAME, &[ratio, runs, follows]) => {
            let leveled = Leveled::default().size_ratio(ratio as u32).level_zero_runs(runs as u32);
            Arc::new(leveled.follows_reads(follows != 0))
        }
        (SizeTiered::NAME, &[runs]) => Arc::new(SizeTiered::default().runs_per_tier(runs as u32)),
        (LazyLeveling::NAME, &[ratio, runs]) => {
            Arc::new(LazyLeveling::default().size_ratio(ratio as u32).runs_per_tier(runs as u32))
        }
        (Unified::NAME, numbers) => {
            Arc::new(Unified::default().scaling(numbers.iter().map(|&number| number as i32)))
        }
        (TimeWindow::NAME, &[millis, runs]) => Arc::new(
            TimeWindow::default().window(Duration::from_millis(millis)).runs_per_tier(runs as u32),
        ),
        (Fifo::NAME, &[bytes]) => Arc::new(Fifo::keeping(bytes)),
        (Adaptive::NAME, &[runs]) => Arc::new(Adaptive::default().runs_per_tier(runs as u32)),
        _ => return None,
    })
}

/// Refuses a user's strategy under the name of one of ours. Ours would take its place at the next
/// open, and FIFO would then discard the table's rows.
pub(crate) fn check_name(strategy: &dyn Strategy) -> Result<()> {
    let (name, given): (_, &dyn Any) = (strategy.name(), strategy);
    let owns_name = match name {
        Leveled::NAME => given.is::<Leveled>(),
        SizeTiered::NAME => given.is::<SizeTiered>(),
        LazyLeveling::NAME => given.is::<LazyLeveling>(),
        Unified::NAME => given.is::<Unified>(),
        TimeWindow::NAME => given.is::<TimeWindow>(),
        Fifo::NAME => given.is::<Fifo>(),
        Adaptive::NAME => given.is::<Adaptive>(),
        _ => !name.starts_with("widerow"),
    };

    let message = format!("{name} is kept for a built-in strategy: give your own another name");
    if owns_name { Ok(()) } else { Err(Error::invalid(message)) }
}

/// Whether a table discards its oldest rows, and so depends on the order of its writes.
pub(crate) fn discards(spec: &StrategySpec) -> bool {
    spec.name == Fifo::NAME
}
