//! What follows from the figures: the best engine for each goal, the Pareto frontier, and the caveats.

use std::fmt;

use serde::Serialize;

use super::Outcome;

/// Figures this close to the best are a tie.
const TIE: f64 = 1.02;
/// Leveled compaction's third level appears at about this many times the memory budget.
const BUDGETS_FOR_THREE_LEVELS: u64 = 10;

/// The engines to choose for one goal.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// What is wanted.
    pub goal: &'static str,
    /// The best, and after it those within 2% of it.
    pub choose: Vec<String>,
    /// The figures behind the choice.
    pub because: String,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "For {}, {}: {}.", self.goal, self.choose.join(" or "), self.because)
    }
}

/// How the data compares with the memory budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scale {
    /// The B-tree evicts nothing and a strategy hardly merges, so a ranking would be by chance.
    FitsInMemory,
    Small,
    Enough,
}

impl Scale {
    pub fn of(live_bytes: u64, memory_budget: usize) -> Self {
        match live_bytes / memory_budget as u64 {
            0 => Self::FitsInMemory,
            1..BUDGETS_FOR_THREE_LEVELS => Self::Small,
            _ => Self::Enough,
        }
    }
}

/// What is wanted, the figure to keep low, and how to say it.
type Goal = (&'static str, fn(&Outcome) -> f64, fn(f64) -> String);

const GOALS: &[Goal] = &[
    ("the least work in all", |of| of.total_cost, |cost| format!("{cost:.0} bytes per operation")),
    ("the fewest writes", |of| of.write_amplification, times),
    ("the cheapest reads", |of| of.read_amplification, times),
    ("the least space", |of| of.mean_space_amplification, |by| times(by) + " on average"),
    ("the smallest disk", |of| of.peak_space_amplification, |by| times(by) + " at the peak"),
];

fn times(amplification: f64) -> String {
    format!("{amplification:.2}×")
}

/// Timings give no advice, since they differ from run to run.
pub(super) fn advise(outcomes: &[Outcome], scale: Scale) -> Vec<Advice> {
    if scale == Scale::FitsInMemory {
        return Vec::new();
    }
    let for_goal = |&(goal, figure, say): &Goal| {
        let mut ranked: Vec<_> = outcomes.iter().filter(|of| !of.may_discard).collect();
        ranked.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
        let best = figure(ranked.first()?);
        let (chosen, rest) = ranked.split_at(ranked.partition_point(|of| figure(of) <= best * TIE));
        // Where all tie, as when nothing was read, there is nothing to choose.
        let (next, worst) = (rest.first()?, rest.last()?);
        let behind = |other: &Outcome| format!("{:.0}% more", (figure(other) / best - 1.0) * 100.0);
        let mut because = format!("{}; {} takes {}", say(best), next.name, behind(next));
        if rest.len() > 1 {
            because += &format!(", and {} {}", worst.name, behind(worst));
        }
        let choose = chosen.iter().map(|of| of.name.clone()).collect();
        (best > 0.0).then_some(Advice { goal, choose, because })
    };
    GOALS.iter().filter_map(for_goal).collect()
}

pub(super) fn caveats(outcomes: &[Outcome], scale: Scale) -> Vec<String> {
    let warn = |Outcome { name, discarded_data, .. }: &Outcome| {
        let deed = if *discarded_data { "threw" } else { "may throw" };
        format!("{name} {deed} data away, so it is not advised.")
    };
    let mut caveats: Vec<_> = outcomes.iter().filter(|of| of.may_discard).map(warn).collect();
    if outcomes.iter().all(|of| of.may_discard) {
        caveats.push("No engine ran that keeps all data, so no answer was checked.".to_owned());
    }
    let too_little = match scale {
        Scale::FitsInMemory => {
            "The data fits in the memory budget: too little to tell the engines apart, so there is \
             no advice. Use ten times as much data as memory."
        }
        Scale::Small => {
            "The data is less than ten times the memory budget: too little to build three levels, \
             which flatters every engine."
        }
        Scale::Enough => return caveats,
    };
    caveats.push(too_little.to_owned());
    caveats
}

pub(super) fn mark_frontier(outcomes: &mut [Outcome]) {
    let place =
        |of: &Outcome| [of.write_amplification, of.read_amplification, of.mean_space_amplification];
    let rivals: Vec<_> = outcomes.iter().filter(|of| !of.may_discard).map(place).collect();
    for outcome in outcomes {
        let own = place(outcome);
        let beats = |rival: &[f64; 3]| {
            let pairs = || rival.iter().zip(own);
            pairs().all(|(&a, b)| a <= b) && pairs().any(|(a, b)| a * TIE < b)
        };
        outcome.on_frontier = !outcome.may_discard && !rivals.iter().any(beats);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcomes() -> Vec<Outcome> {
        let figures = [
            ("writer", [4.0, 30.0, 2.0]),
            ("reader", [10.0, 10.0, 1.2]),
            ("twin", [10.1, 10.1, 1.2]),
            ("beaten", [12.0, 40.0, 3.0]),
            ("lossy", [1.0, 1.0, 1.0]),
        ];
        Vec::from(figures.map(|(name, [write, read, space])| Outcome {
            name: name.to_owned(),
            write_amplification: write,
            read_amplification: read,
            mean_space_amplification: space,
            may_discard: name == "lossy",
            ..Outcome::default()
        }))
    }

    #[test]
    fn advice_names_the_best_and_its_ties_among_those_that_kept_their_data() {
        let advice: Vec<_> =
            advise(&outcomes(), Scale::Enough).iter().map(Advice::to_string).collect();
        assert_eq!(
            advice,
            [
                "For the fewest writes, writer: 4.00×; reader takes 150% more, and beaten 200% more.",
                "For the cheapest reads, reader or twin: 10.00×; writer takes 200% more, and beaten 300% more.",
                "For the least space, reader or twin: 1.20× on average; writer takes 67% more, \
                 and beaten 150% more.",
            ]
        );
    }

    #[test]
    fn the_frontier_leaves_out_the_beaten_and_the_lossy() {
        let mut outcomes = outcomes();
        mark_frontier(&mut outcomes);
        assert!(outcomes.iter().map(|of| of.on_frontier).eq([true, true, true, false, false]));
    }
}
