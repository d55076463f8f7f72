//! Reduces the cells to one standing for each workload and engine. These are what `--json` prints.

use serde::Serialize;

use crate::engine::Engine;
use crate::footprint::Footprint;
use crate::race::Cell;
use crate::workload::{Tail, Workload};

#[derive(Serialize)]
pub struct Standing {
    pub workload: Workload,
    pub engine: Engine,
    #[serde(flatten)]
    pub best: Score,
    /// widerow's rate over the better of RocksDB's and fjall's, or the B-tree's over redb's; absent from the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ratio_to_fastest_peer: Option<f64>,
    /// widerow's rate over this engine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub widerows_lead: Option<f64>,
    /// Fastest first.
    pub other_setups: Vec<Score>,
}

/// The figures of a cell's median round. Of two middle rounds, that is the faster.
#[derive(Serialize)]
pub struct Score {
    pub setup: &'static str,
    pub per_second: f64,
    /// The fastest round's rate less the slowest's, as a fraction of the median.
    pub spread: f64,
    /// For writes, the rate without the wait for compaction.
    pub foreground_per_second: Option<f64>,
    /// Of paced puts: the median of each figure over the rounds.
    pub tail: Option<Tail>,
    #[serde(flatten)]
    pub footprint: Footprint,
}

/// Takes cells that are grouped by workload, then by engine, and keeps that order.
pub fn rank(cells: &[Cell]) -> Vec<Standing> {
    let by_engine = cells.chunk_by(|a, b| (a.workload, a.engine) == (b.workload, b.engine));
    let mut standings: Vec<_> = by_engine.map(Standing::of).collect();
    standings.chunk_by_mut(|a, b| a.workload == b.workload).for_each(compare_with_peers);
    standings
}

fn compare_with_peers(standings: &mut [Standing]) {
    let rates: Vec<_> = standings.iter().map(|one| (one.engine, one.best.per_second)).collect();
    for ours in standings {
        let peers = rates.iter().filter(|(engine, _)| ours.engine.peers().contains(engine));
        let fastest_peer = peers.map(|&(_, rate)| rate).reduce(f64::max);
        ours.ratio_to_fastest_peer = fastest_peer.map(|rate| ours.best.per_second / rate);
        let widerow =
            rates.iter().find(|&&(engine, _)| engine == Engine::Widerow && engine != ours.engine);
        ours.widerows_lead = widerow.map(|(_, rate)| rate / ours.best.per_second);
    }
}

impl Standing {
    fn of(setups: &[Cell]) -> Self {
        let Cell { workload, engine, .. } = setups[0];
        let mut scores: Vec<_> = setups.iter().map(Score::of).collect();
        scores.sort_by(|a, b| b.per_second.total_cmp(&a.per_second));
        let best = scores.remove(0);
        Self {
            workload,
            engine,
            best,
            ratio_to_fastest_peer: None,
            widerows_lead: None,
            other_setups: scores,
        }
    }
}

impl Score {
    fn of(cell: &Cell) -> Self {
        let mut rounds = cell.measurements.clone();
        rounds.sort_by(|a, b| a.timing.per_second().total_cmp(&b.timing.per_second()));
        let median = rounds[rounds.len() / 2];
        let (per_second, spread) =
            median_and_spread(rounds.iter().map(|round| round.timing.per_second()).collect());
        let middle = |figure: fn(Tail) -> f64| {
            let mut figures: Vec<_> =
                rounds.iter().filter_map(|round| round.timing.tail).map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures.get(figures.len() / 2).copied()
        };
        let tail = middle(|tail| tail.p999_micros).zip(middle(|tail| tail.slowest_micros));
        Self {
            tail: tail.map(|(p999_micros, slowest_micros)| Tail { p999_micros, slowest_micros }),
            setup: cell.setup,
            per_second,
            spread,
            foreground_per_second: median.timing.foreground_per_second(),
            footprint: median.footprint,
        }
    }
}

/// The spread is the highest figure less the lowest, as a fraction of the median.
pub fn median_and_spread(mut figures: Vec<f64>) -> (f64, f64) {
    figures.sort_by(f64::total_cmp);
    let (median, range) = (figures[figures.len() / 2], figures[figures.len() - 1] - figures[0]);
    (median, if median > 0.0 { range / median } else { 0.0 })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::trial::Measurement;
    use crate::workload::Timing;

    fn cell(engine: Engine, setup: &'static str, rates: [u64; 3]) -> Cell {
        let measurements = rates.map(|operations| Measurement {
            timing: Timing {
                operations,
                elapsed: Duration::from_secs(1),
                foreground: None,
                tail: None,
            },
            footprint: Footprint::default(),
        });
        Cell { workload: Workload::GetsHit, engine, setup, measurements: measurements.into() }
    }

    #[test]
    fn widerow_is_held_against_the_best_median_of_any_peer() {
        let standings = rank(&[
            cell(Engine::Widerow, "default", [90, 110, 100]),
            cell(Engine::Rocksdb, "erratic", [900, 50, 60]),
            cell(Engine::Rocksdb, "steady", [200, 200, 200]),
            cell(Engine::Redb, "default", [150, 150, 150]),
            cell(Engine::Btree, "default", [300, 300, 300]),
        ]);
        let [ours, rocksdb, redb, btree] = &standings[..] else {
            panic!("not one for each engine")
        };
        assert_eq!((ours.ratio_to_fastest_peer, ours.best.spread), (Some(0.5), 0.2));
        assert_eq!((btree.ratio_to_fastest_peer, rocksdb.ratio_to_fastest_peer), (Some(2.0), None));
        assert_eq!((ours.widerows_lead, redb.widerows_lead), (None, Some(100.0 / 150.0)));
        assert_eq!((rocksdb.best.setup, rocksdb.other_setups[0].per_second), ("steady", 60.0));
    }
}
