//! A skew, as a few classes of keys that are each picked about as often.

use crate::lab::Skew;
use crate::lab::workload::{YCSB_ITEMS, YCSB_THETA};

/// Each class has this many times the ranks of the one before.
const GROWTH: f64 = 2.5;

/// The classes of so many bins, hottest first. A bin is a key, or a page of keys.
pub(super) struct Classes {
    /// The ranks at which the classes end.
    ends: Vec<f64>,
    bins: f64,
}

/// The chance of at least one event, where so many are expected.
pub(super) fn any(expected: f64) -> f64 {
    if expected == 0.0 { 0.0 } else { -(-expected).exp_m1() }
}

/// The sum of `1 / rank^theta` over the first `ranks`, by the midpoint rule after the first.
fn zeta(ranks: f64, theta: f64) -> f64 {
    let integral = |to: f64| to.powf(1.0 - theta) / (1.0 - theta);
    if ranks < 1.0 { ranks } else { 1.0 + integral(ranks + 0.5) - integral(1.5) }
}

/// The share of [`Skew::Latest`]'s picks among `keys` that miss the `latest` of them.
pub(super) fn share_beyond_the_latest(latest: f64, keys: f64) -> f64 {
    (1.0 - zeta(latest, YCSB_THETA) / zeta(keys.max(1.0), YCSB_THETA)).max(0.0)
}

impl Classes {
    /// As many as it takes to tell the bins apart under each of `skews`.
    pub fn new(bins: f64, skews: impl IntoIterator<Item = Skew>) -> Self {
        let is_skewed = skews.into_iter().any(|skew| skew != Skew::Uniform);
        let ends = std::iter::successors(Some(1.0), |end: &f64| Some((end * GROWTH).ceil()));
        let ends = ends.take_while(|&end| is_skewed && end < bins).chain([bins]);
        Self { ends: ends.collect(), bins }
    }

    fn ranks(&self) -> impl Iterator<Item = (f64, f64)> {
        [0.0].into_iter().chain(self.ends.iter().copied()).zip(self.ends.iter().copied())
    }

    /// Each class's share of the bins.
    pub fn shares(&self) -> Vec<f64> {
        self.ranks().map(|(start, end)| (end - start) / self.bins).collect()
    }

    /// How often a bin of each class is picked, against the mean, when `keys` are spread over the
    /// bins. Each of the hottest keys has a bin of its own, and the others even out.
    pub fn weights(&self, skew: Skew, keys: f64) -> Vec<f64> {
        let (theta, items) = match skew {
            Skew::Uniform => return vec![1.0; self.ends.len()],
            Skew::Zipfian => (YCSB_THETA, YCSB_ITEMS as f64),
            Skew::Latest => (YCSB_THETA, keys),
            Skew::Oldest(theta) => (theta, keys),
        };
        let share_up_to = |rank: f64| zeta(rank.min(items), theta) / zeta(items, theta);
        let tail = 1.0 - share_up_to(self.bins);
        let weight =
            |(start, end)| (share_up_to(end) - share_up_to(start)) * self.bins / (end - start);
        self.ranks().map(|ranks| weight(ranks) + tail).collect()
    }
}
