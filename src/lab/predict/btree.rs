//! The B-tree's formula. With a small cache it comes to `log + (1 - cached share) × page ÷ record`,
//! and with a large one to `P(1 - e^(-u/P))` pages for each checkpoint of `u` writes to `P` leaves.
//!
//! In between, a page is taken to stay cached for a fixed time after each use (Che's approximation),
//! and is written once for each time that it turns dirty.

use super::distinct::{Period, Writes};
use super::popularity::{Classes, any};
use super::{PERIOD_STEPS, SEGMENT_BYTES, Tally};
use crate::btree::{BTreeOptions, FRAME_OVERHEAD_BYTES, PageSize};
use crate::lab::store::SWEEPS_PER_TTL;
use crate::lab::{Keys, Level};
use crate::storage::raw::wal::HEADER_BYTES;

/// Random inserts leave pages ln 2 full, which holds about so many children in a branch.
const FILL: f64 = std::f64::consts::LN_2;
const BRANCH_CELL_BYTES: f64 = 20.0;

/// Pages that are used alike. The rates are for one page and one operation.
#[derive(Clone, Copy)]
struct Group {
    pages: f64,
    uses: f64,
    writes: f64,
    /// The pages take turns, so that the cache holds all until their next use or none.
    in_turn: bool,
}

impl Group {
    fn at_random(pages: f64, uses: f64, writes: f64) -> Self {
        Self { pages, uses, writes, in_turn: false }
    }

    /// The chance that a page is cached, if it `stays` so long after a use.
    fn cached(self, stays: f64) -> f64 {
        if self.in_turn { (self.uses * stays).min(1.0) } else { any(self.uses * stays) }
    }

    /// How often a page is written in an `epoch` between checkpoints, if it `stays` so long.
    fn writes_out(self, stays: f64, epoch: f64) -> f64 {
        if self.writes == 0.0 {
            return 0.0;
        }
        // The chance that it was written since it was last missed, were there no checkpoints.
        let (cached, share) = (self.cached(stays), self.writes / self.uses);
        let hit = if self.in_turn { cached.floor() } else { cached };
        let dirty = hit * share / (1.0 - hit * (1.0 - share));
        let writes = self.writes * epoch;
        writes * (1.0 - dirty) + dirty * dirty * any(writes / dirty)
    }
}

/// The time for which an unused page stays in a cache of so many `frames`.
fn stay(groups: &[Group], frames: f64) -> f64 {
    let cached = |time: f64| groups.iter().map(|g| g.pages * g.cached(time)).sum::<f64>();
    let (mut low, mut high) = (1e-3_f64, 1e18_f64);
    for _ in 0..30 {
        let middle = (low * high).sqrt();
        *(if cached(middle) < frames { &mut low } else { &mut high }) = middle;
    }
    high
}

struct Formula<'a> {
    writes: &'a Writes,
    page: f64,
    rows_per_leaf: f64,
    /// The overflow pages of a row.
    chain: f64,
}

impl<'a> Formula<'a> {
    fn new(writes: &'a Writes, size: PageSize) -> Self {
        let (capacity, most) = (size.capacity() as f64, size.max_cell() as f64);
        let (head, value) =
            (2.0 + writes.sizes.key, 1.0 + writes.sizes.put.plain - writes.sizes.key);
        let (cell, chain) = match head + 8.0 + value % capacity {
            _ if head + value <= most => (head + value, 0.0),
            cell if cell <= most => (cell, (value / capacity).floor()),
            _ => (head + 8.0, (value / capacity).ceil()),
        };
        let fits = (capacity / (cell + 2.0)).floor();
        let random = (fits + 1.0) * FILL - 0.45;
        // A series fills its pages, but for about one at its ends.
        let rows_per_leaf = writes.partitions.map_or(random, |partitions| {
            let rows = writes.live_at(writes.end()) / partitions;
            (rows / (rows / fits + 0.7)).max(random)
        });
        Self { writes, page: size.0 as f64, rows_per_leaf, chain }
    }

    /// The pages of each level, from the leaves up.
    fn levels(&self, rows: f64) -> Vec<f64> {
        let fanout = FILL * self.page / BRANCH_CELL_BYTES;
        let above = |&pages: &f64| (pages > 1.0).then(|| (pages / fanout).ceil());
        std::iter::successors(Some((rows / self.rows_per_leaf).max(1.0)), above).collect()
    }

    /// The groups of leaves. Picks follow the skew, and other writes go anywhere or to a series' end.
    fn leaves(&self, period: &Period, rows: f64, leaves: f64) -> Vec<Group> {
        let (mix, picked) = (period.mix, period.mix.overwrite + period.updates());
        let scanned = mix.scan * (1.0 + period.scan_rows / self.rows_per_leaf);
        let ends = self.writes.partitions.filter(|&partitions| partitions < leaves);
        let anywhere = if ends.is_some() { 0.0 } else { mix.insert + mix.delete };
        let classes = Classes::new(leaves, [period.skew]);
        let weights = classes.weights(period.skew, rows);
        let group = |(share, weight): (f64, f64)| Group {
            pages: share * leaves,
            uses: (weight * (picked + mix.get + scanned) + anywhere) / leaves,
            writes: (weight * picked + anywhere) / leaves,
            in_turn: false,
        };
        let mut groups: Vec<_> = classes.shares().into_iter().zip(weights).map(group).collect();
        if let Some(pages) = ends {
            let (inserts, deletes) = (mix.insert / pages, mix.delete / pages);
            let in_turn = matches!(self.writes.keys, Keys::Series { .. });
            groups.push(Group { pages, uses: inserts, writes: inserts, in_turn });
            groups.push(Group::at_random(pages, deletes, deletes));
        }
        groups
    }

    /// A branch changes when a page below it moves, which that does once in an epoch.
    fn all_pages(&self, period: &Period, rows: f64, epoch: f64) -> Vec<Group> {
        let levels = self.levels(rows);
        let mut groups = self.leaves(period, rows, levels[0]);
        let uses: f64 = groups.iter().map(|group| group.pages * group.uses).sum();
        let mut moves: f64 = groups.iter().map(|g| g.pages * any(g.writes * epoch)).sum();
        for &pages in &levels[1..] {
            groups.push(Group::at_random(pages, uses / pages, moves / epoch / pages));
            moves = pages * any(moves / pages);
        }
        let replaced = period.mix.overwrite + period.updates();
        let uses = replaced + period.mix.get + period.mix.scan * period.scan_rows;
        groups.push(Group::at_random(rows * self.chain, uses / rows, replaced / rows));
        groups
    }
}

/// Whether a little less memory would make it write far more. The formula is too smooth there.
pub(super) fn is_near_a_cliff(writes: &Writes, memory_budget: usize) -> bool {
    let pages = |budget| predict(writes, &BTreeOptions::new().memory_budget(budget)).pages;
    pages(memory_budget / 3 * 2) > 2.0 * pages(memory_budget)
}

pub(super) fn predict(writes: &Writes, options: &BTreeOptions) -> Tally {
    let (formula, mut tally) =
        (Formula::new(writes, PageSize(options.page_bytes)), Tally::default());
    let (page, limit, sizes) = (formula.page, options.log_limit() as f64, writes.sizes);
    let frames = options.memory_budget as f64 / (page + FRAME_OVERHEAD_BYTES as f64);
    let pages_per_row = formula.chain + 1.0 / formula.rows_per_leaf;
    for period in &writes.periods {
        let logged = period.mean(&sizes, |write| HEADER_BYTES as f64 + 3.0 + write.plain);
        let logged = logged - period.mix.delete * (1.0 + sizes.delete.plain - sizes.key);
        let (length, operations) =
            (period.end - period.start, (period.end - period.start) / PERIOD_STEPS);
        let epoch = (limit / logged).min(writes.end());
        for step in 0..if length > 0.0 { PERIOD_STEPS as u32 } else { 0 } {
            let now = period.start + (f64::from(step) + 0.5) * operations;
            let rows = writes.live_at(now).max(1.0);
            let groups = formula.all_pages(period, rows, epoch);
            let stays = stay(&groups, frames);
            let rewritten: f64 = groups.iter().map(|g| g.pages * g.writes_out(stays, epoch)).sum();
            let swept = match writes.partitions {
                _ if now < writes.lifetime => 0.0,
                Some(partitions) => partitions.min(rows * pages_per_row),
                None => rows * pages_per_row,
            };
            let added = period.mix.insert * pages_per_row
                + swept * f64::from(SWEEPS_PER_TTL) / writes.lifetime;
            tally.pages += operations * (rewritten / epoch + added) * page;
            tally.log += operations * logged;

            let copies: f64 = groups.iter().map(|g| g.pages * any(g.writes * epoch)).sum();
            tally.disk = tally.disk.max((rows * pages_per_row + copies) * page);
            let heads = operations * logged / limit * (1.0 + (limit / SEGMENT_BYTES).ceil());
            tally.manifest += heads * tally.disk / page / 8.0;

            let (gets, scans) = (operations * period.gets(), operations * period.mix.scan);
            let blocks =
                gets * (1.0 + formula.chain) + scans * (1.0 + period.scan_rows * pages_per_row);
            tally.read(gets + scans, gets + scans, blocks, page);
            tally.returned += (gets + scans * period.scan_rows) * sizes.put.user;
        }
    }
    let rows = writes.live_at(writes.end());
    let mut levels = formula.levels(rows);
    levels[0] += rows * formula.chain;
    let level = |(&pages, level): (&f64, u8)| Level {
        level,
        parts: pages as u64,
        bytes: (pages * page) as u64,
    };
    Tally { shape: levels.iter().rev().zip(0..).map(level).collect(), ..tally }
}
