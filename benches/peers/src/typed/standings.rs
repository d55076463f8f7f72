//! Reduces the trials to one standing for each set and cell. These are what `--json` prints.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::cell::{Cell, Figures};
use super::engine::Engine;
use super::set::Set;
use crate::standings::median_and_spread;

/// One set-up of one engine.
pub struct Entrant {
    pub engine: Engine,
    pub setup: &'static str,
    pub rounds: Vec<Figures>,
}

#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub set: Set,
    pub cell: Cell,
    /// widerow's median over the best peer's. For a cost, less than 1 is a win.
    pub ratio_to_best_peer: Option<f64>,
    pub best_peer: Option<Score>,
    /// One for each entrant that has the cell.
    pub scores: Vec<Score>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Score {
    pub engine: Engine,
    pub setup: String,
    /// Operations a second, or the cost in the cell's own unit.
    pub median: f64,
    pub spread: f64,
}

impl Standing {
    pub fn ours(&self) -> Option<&Score> {
        self.scores.iter().find(|score| score.engine == Engine::Widerow)
    }
}

impl Score {
    pub fn entrant(&self) -> String {
        format!("{} ({})", self.engine, self.setup)
    }
}

pub fn rank(set: Set, entrants: &[Entrant]) -> Vec<Standing> {
    let standings = Cell::value_variants().iter().map(|&cell| standing(set, cell, entrants));
    standings.filter(|standing| !standing.scores.is_empty()).collect()
}

fn standing(set: Set, cell: Cell, entrants: &[Entrant]) -> Standing {
    let scores_in = |cell| entrants.iter().filter_map(move |entrant| score(entrant, cell));
    let merit = |score: &Score| if cell.is_rate() { score.median } else { -score.median };
    let peers = scores_in(cell.of_peers()).filter(|score| score.engine != Engine::Widerow);
    let best_peer = peers.max_by(|a, b| merit(a).total_cmp(&merit(b)));
    let scores = scores_in(cell).collect();
    let standing = Standing { set, cell, ratio_to_best_peer: None, best_peer, scores };
    let pair = standing.ours().zip(standing.best_peer.as_ref());
    // A peer reads nothing from disk if its open has read a small set whole.
    let ratio = pair.map(|(ours, best)| ours.median / best.median).filter(|it| it.is_finite());
    Standing { ratio_to_best_peer: ratio, ..standing }
}

fn score(entrant: &Entrant, cell: Cell) -> Option<Score> {
    let figures = entrant.rounds.iter().map(|round| round.get(&cell).copied());
    let (median, spread) = median_and_spread(figures.collect::<Option<_>>()?);
    Some(Score { engine: entrant.engine, setup: entrant.setup.to_owned(), median, spread })
}
