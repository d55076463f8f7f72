//! A sequence of 64-bit integers, any of which can be read alone. All sums wrap.
//!
//! ```text
//! integers:  flags u8 | [factor varint] | terms packed | [anchors packed] | [count u16 | position u16* | patches packed]
//! ```
//!
//! A term is the base plus the factor times its distance. Without delta encoding, an integer is its term plus any
//! patch at its position. So a few outliers leave the width alone.
//!
//! With delta encoding, terms are steps, and the anchors hold their running sum at the middle of each 32. An integer
//! is that sum plus the last patch at or before its position. So a run costs one patch.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::packed::{MOST_SUMMED, Packed};
use crate::codec::Decoder;
use crate::error::Malformed;

pub(super) const DELTA: u8 = 1;
pub(super) const HAS_FACTOR: u8 = 1 << 1;
pub(super) const HAS_PATCHES: u8 = 1 << 2;
pub(super) const GROUP: usize = 2 * MOST_SUMMED;

/// The position of a group's anchor, among `count` integers.
#[inline(always)]
pub(super) fn anchor_of(group: usize, count: usize) -> usize {
    (group * GROUP + MOST_SUMMED).min(count).saturating_sub(1)
}

pub(super) struct Integers<'a> {
    count: usize,
    terms: Packed<'a>,
    factor: u64,
    anchors: Option<Packed<'a>>,
    positions: &'a [[u8; 2]],
    patches: Packed<'a>,
}

impl<'a> Integers<'a> {
    #[inline(always)]
    pub fn parse(input: &mut Decoder<'a>, count: usize) -> Result<Self, Malformed> {
        let flags = input.u8()?;
        let factor = if flags & HAS_FACTOR != 0 { input.varint()? } else { 1 };
        let terms = Packed::parse(input, count)?;
        let anchors = if flags & DELTA != 0 {
            Some(Packed::parse(input, count.div_ceil(GROUP))?)
        } else {
            None
        };
        let (mut positions, mut patches) = Default::default();
        if flags & HAS_PATCHES != 0 {
            let patch_count = usize::from(u16::from_le_bytes(input.array()?));
            positions = input.take(2 * patch_count)?.as_chunks().0;
            patches = Packed::parse(input, patch_count)?;
        }
        Ok(Self { count, terms, factor, anchors, positions, patches })
    }

    /// How many patches lie before `index`.
    #[inline(always)]
    fn patches_before(&self, index: usize) -> usize {
        self.positions.partition_point(|&own| usize::from(u16::from_le_bytes(own)) < index)
    }

    /// Shows `visit` each patch within `range`, after its position there.
    #[inline(always)]
    fn visit_patches(&self, range: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        for (patch, &own) in
            self.positions.iter().enumerate().skip(self.patches_before(range.start))
        {
            let position = usize::from(u16::from_le_bytes(own)).wrapping_sub(range.start);
            if position >= range.len() {
                return;
            }
            visit(position, self.patches.get(patch));
        }
    }

    /// What the patches add to one integer.
    #[inline(always)]
    fn patch_for(&self, index: usize) -> u64 {
        if self.positions.is_empty() {
            return 0;
        }
        let count = self.patches_before(index + 1);
        let last = count.saturating_sub(1);
        let is_at_index = usize::from(u16::from_le_bytes(self.positions[last])) == index;
        let applies = if self.anchors.is_some() { count > 0 } else { is_at_index };
        select_unpredictable(applies, self.patches.get(last), 0)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        let Packed { base, .. } = self.terms;
        let unpatched = match &self.anchors {
            None => base.wrapping_add(self.factor.wrapping_mul(self.terms.distance(index))),
            Some(anchors) => {
                let anchor = anchor_of(index / GROUP, self.count);
                let steps = index.abs_diff(anchor);
                let distances = self.terms.sum(index.min(anchor) + 1, steps);
                let way = base
                    .wrapping_mul(steps as u64)
                    .wrapping_add(self.factor.wrapping_mul(distances));
                let way = select_unpredictable(index < anchor, way.wrapping_neg(), way);
                anchors.get(index / GROUP).wrapping_add(way)
            }
        };
        unpatched.wrapping_add(self.patch_for(index))
    }

    /// From the integer before `index`, or 0, up to its own. That is how ends become ranges.
    #[inline(always)]
    pub fn between(&self, index: usize) -> Range<usize> {
        let start = select_unpredictable(index > 0, self.get(index.saturating_sub(1)), 0);
        start as usize..self.get(index) as usize
    }

    /// Fills `out` with the integers from `start` on.
    #[inline(always)]
    pub fn decode(&self, start: usize, out: &mut [u64]) {
        match out {
            [] => {}
            [only] => *only = self.get(start),
            _ => self.decode_many(start, out),
        }
    }

    /// Adds the integers from `start` on to `out`. That is quick if nearly all are zero.
    #[inline(always)]
    pub fn add_to(&self, start: usize, out: &mut [u64]) {
        if self.anchors.is_none() && self.terms.is_constant() && self.terms.base == 0 {
            let range = start..start + out.len();
            return self.visit_patches(range, |at, patch| out[at] = out[at].wrapping_add(patch));
        }
        if let [only] = out {
            return *only = only.wrapping_add(self.get(start));
        }
        for (chunk, start) in out.chunks_mut(GROUP).zip((start..).step_by(GROUP)) {
            let own = &mut [0; GROUP][..chunk.len()];
            self.decode_many(start, own);
            chunk.iter_mut().zip(own).for_each(|(sum, own)| *sum = sum.wrapping_add(*own));
        }
    }

    /// `out` must not be empty.
    fn decode_many(&self, start: usize, out: &mut [u64]) {
        crate::simd::vectorised(
            #[inline(always)]
            || {
                self.terms.unpack(start, out);
                if self.factor != 1 {
                    out.iter_mut().for_each(|term| *term = term.wrapping_mul(self.factor));
                }
                let (base, end) = (self.terms.base, start + out.len());
                if self.anchors.is_none() {
                    out.iter_mut().for_each(|term| *term = term.wrapping_add(base));
                    return self.visit_patches(start..end, |at, patch| {
                        out[at] = out[at].wrapping_add(patch)
                    });
                }
                let (mut value, mut before) = (self.get(start), self.patch_for(start));
                out[0] = value;
                let steps = &mut out[1..];
                self.visit_patches(start + 1..end, |at, patch| {
                    steps[at] = steps[at].wrapping_add(patch.wrapping_sub(before));
                    before = patch;
                });
                for step in steps {
                    value = value.wrapping_add(step.wrapping_add(base));
                    *step = value;
                }
            },
        );
    }

    /// The first position in `range` whose integer is not `is_below`. Those that are must come first.
    #[inline(always)]
    pub fn search(&self, range: Range<usize>, is_below: impl Fn(u64) -> bool) -> usize {
        let Some(anchors) = &self.anchors else {
            return partition_point(
                range,
                #[inline(always)]
                |index| is_below(self.get(index)),
            );
        };
        // An anchor costs one load. Only the integers between two of them are decoded.
        let first_group_from = |index: usize| (index + MOST_SUMMED) / GROUP;
        let anchor = |group| group * GROUP + MOST_SUMMED - 1;
        let next = partition_point(
            first_group_from(range.start)..first_group_from(range.end),
            #[inline(always)]
            |group| is_below(anchors.get(group).wrapping_add(self.patch_for(anchor(group)))),
        );
        let start = range.start.max(anchor(next).saturating_sub(GROUP));
        let between = &mut [0; GROUP][..range.end.min(anchor(next)).saturating_sub(start)];
        self.decode(start, between);
        start + between.partition_point(|&value| is_below(value))
    }
}

/// Its steps depend only on the length of `range`.
#[inline(always)]
pub(super) fn partition_point(
    range: Range<usize>,
    mut is_below: impl FnMut(usize) -> bool,
) -> usize {
    let (mut low, mut len) = (range.start, range.len());
    while len > 0 {
        low += select_unpredictable(is_below(low + (len - 1) / 2), len.div_ceil(2), 0);
        len /= 2;
    }
    low
}
