//! Walks through a graph that is known only by asking for one node's neighbours at a time. So the work
//! follows the frontier, and not the size of the graph.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use crate::Result;

type Neighbours = Result<BTreeSet<String>>;

/// Each node that has been reached, with the one from which it was.
#[derive(Default)]
struct Trail(HashMap<String, Option<String>>);

impl Trail {
    /// Returns whether the node is new.
    fn reach(&mut self, node: &str, from: Option<&str>) -> bool {
        let is_new = !self.0.contains_key(node);
        if is_new {
            self.0.insert(node.to_owned(), from.map(str::to_owned));
        }
        is_new
    }

    /// From `node` back to the start.
    fn back_from(&self, node: &str) -> Vec<String> {
        std::iter::successors(Some(node.to_owned()), |node| self.0.get(node)?.clone()).collect()
    }
}

/// A breadth-first search.
struct Ripple {
    trail: Trail,
    frontier: Vec<String>,
}

impl Ripple {
    fn from(start: &str) -> Self {
        let mut trail = Trail::default();
        trail.reach(start, None);
        Self { trail, frontier: vec![start.to_owned()] }
    }

    /// Goes one hop further. It stops at the first new node that `is_goal`, and returns that.
    fn widen(
        &mut self,
        neighbours: impl Fn(&str) -> Neighbours,
        is_goal: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        for node in std::mem::take(&mut self.frontier) {
            for next in neighbours(&node)? {
                if !self.trail.reach(&next, Some(&node)) {
                    continue;
                }
                if is_goal(&next) {
                    return Ok(Some(next));
                }
                self.frontier.push(next);
            }
        }
        Ok(None)
    }
}

pub(super) fn hops_away(
    start: &str,
    hops: usize,
    neighbours: impl Fn(&str) -> Neighbours,
) -> Result<Vec<String>> {
    let mut ripple = Ripple::from(start);
    for _ in 0..hops {
        if ripple.frontier.is_empty() {
            break;
        }
        ripple.widen(&neighbours, |_| false)?;
    }
    ripple.frontier.sort_unstable();
    Ok(ripple.frontier)
}

/// Searches from both ends, each time from the one with the smaller frontier. `neighbours` is told
/// which end that is.
pub(super) fn shortest_path(
    ends: [&str; 2],
    neighbours: impl Fn(usize, &str) -> Neighbours,
) -> Result<Option<Vec<String>>> {
    let [mut first, mut last] = ends.map(Ripple::from);
    let mut meeting = (ends[0] == ends[1]).then(|| ends[0].to_owned());
    while meeting.is_none() && !first.frontier.is_empty() && !last.frontier.is_empty() {
        let (end, own, other) = match first.frontier.len() <= last.frontier.len() {
            true => (0, &mut first, &last),
            false => (1, &mut last, &first),
        };
        meeting =
            own.widen(|node| neighbours(end, node), |node| other.trail.0.contains_key(node))?;
    }
    Ok(meeting.map(|node| {
        let onward = last.trail.back_from(&node).into_iter().skip(1);
        first.trail.back_from(&node).into_iter().rev().chain(onward).collect()
    }))
}

/// Dijkstra's search. `steps` gives the cost and the far end of each edge of a node.
pub(super) fn cheapest_path(
    [from, to]: [&str; 2],
    steps: impl Fn(&str) -> Result<Vec<(u64, String)>>,
) -> Result<Option<(u128, Vec<String>)>> {
    let mut trail = Trail::default();
    let mut offers = BinaryHeap::from([Reverse((0, from.to_owned(), None))]);
    while let Some(Reverse((cost, node, previous))) = offers.pop() {
        let Entry::Vacant(unsettled) = trail.0.entry(node.clone()) else { continue };
        unsettled.insert(previous);
        if node == to {
            return Ok(Some((cost, trail.back_from(to).into_iter().rev().collect())));
        }
        let onward = steps(&node)?.into_iter().filter(|(_, next)| !trail.0.contains_key(next));
        offers.extend(
            onward.map(|(step, next)| Reverse((cost + u128::from(step), next, Some(node.clone())))),
        );
    }
    Ok(None)
}

/// The `n` nodes other than `node` that the most `sources` lead to. Equal counts lie in the nodes' order.
pub(super) fn most_shared(
    node: &str,
    sources: &BTreeSet<String>,
    n: usize,
    targets: impl Fn(&str) -> Neighbours,
) -> Result<Vec<(String, u64)>> {
    let mut counts = HashMap::<String, u64>::new();
    for source in sources {
        targets(source)?.into_iter().for_each(|target| *counts.entry(target).or_default() += 1);
    }
    counts.remove(node);
    let mut ranked = Vec::from_iter(counts);
    ranked.sort_unstable_by(|(a, of_a), (b, of_b)| of_b.cmp(of_a).then_with(|| a.cmp(b)));
    ranked.truncate(n);
    Ok(ranked)
}
