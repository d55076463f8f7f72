//! A sequence of 64-bit integers, any of which can be read alone. All sums wrap.
//!
//! ```text
//! integers:  flags u8 | [factor varint] | terms packed | [anchors packed] | [count varint | positions packed | patches packed]
//! ```
//!
//! A term is the base, plus the factor times its distance, plus its patch. It is the integer itself, or in delta
//! encoding the step from the one before. Patches let a few outliers leave the width alone. They are also what
//! makes runs cheap, since a run is steps of zero and one patch. Every 32nd integer of a delta encoding is
//! stored whole, as an anchor.

use std::ops::Range;

use super::packed::{self, Packed};
use crate::codec::{Decoder, put_varint, zigzag};
use crate::error::Malformed;

const DELTA: u8 = 1;
const HAS_FACTOR: u8 = 1 << 1;
const HAS_PATCHES: u8 = 1 << 2;
const GROUP: usize = 32;
/// What a patch's position takes.
const POSITION_BITS: usize = 10;

pub(super) struct Integers<'a> {
    terms: Packed<'a>,
    factor: u64,
    anchors: Option<Packed<'a>>,
    patch_count: usize,
    positions: Packed<'a>,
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
        let (patch_count, positions, patches) = Default::default();
        let mut integers = Self { terms, factor, anchors, patch_count, positions, patches };
        if flags & HAS_PATCHES != 0 {
            integers.patch_count = input.number::<usize>()?.min(count);
            integers.positions = Packed::parse(input, integers.patch_count)?;
            integers.patches = Packed::parse(input, integers.patch_count)?;
        }
        Ok(integers)
    }

    /// Shows `visit` each patch within `range`, after its position there.
    #[inline(always)]
    fn visit_patches(&self, range: Range<usize>, mut visit: impl FnMut(usize, u64)) {
        let is_below = |patch| self.positions.get(patch) < range.start as u64;
        for patch in partition_point(0..self.patch_count, is_below)..self.patch_count {
            let position = self.positions.get(patch).wrapping_sub(range.start as u64);
            if position >= range.len() as u64 {
                return;
            }
            visit(position as usize, self.patches.get(patch));
        }
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        let (mut value, terms) = match &self.anchors {
            Some(anchors) => (anchors.get(index / GROUP), index / GROUP * GROUP + 1..index + 1),
            None => (0, index..index + 1),
        };
        let distances = self.terms.sum(terms.start, terms.len());
        value = value.wrapping_add(self.terms.base.wrapping_mul(terms.len() as u64));
        self.visit_patches(terms, |_, patch| value = value.wrapping_add(patch));
        value.wrapping_add(self.factor.wrapping_mul(distances))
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
        if self.anchors.is_none() && self.terms.is_zero() {
            let range = start..start + out.len();
            return self.visit_patches(range, |at, patch| out[at] = out[at].wrapping_add(patch));
        }
        for (chunk, start) in out.chunks_mut(GROUP).zip((start..).step_by(GROUP)) {
            let own = &mut [0; GROUP][..chunk.len()];
            self.decode(start, own);
            chunk.iter_mut().zip(own).for_each(|(sum, own)| *sum = sum.wrapping_add(*own));
        }
    }

    fn decode_many(&self, start: usize, out: &mut [u64]) {
        crate::simd::vectorised(
            #[inline(always)]
            || {
                self.terms.unpack(start, out);
                if self.factor != 1 {
                    out.iter_mut().for_each(|term| *term = term.wrapping_mul(self.factor));
                }
                let range = start..start + out.len();
                self.visit_patches(range, |at, patch| out[at] = out[at].wrapping_add(patch));
                let base = self.terms.base;
                if self.anchors.is_none() {
                    return out.iter_mut().for_each(|term| *term = term.wrapping_add(base));
                }
                let mut value = self.get(start);
                out[0] = value;
                for term in &mut out[1..] {
                    value = value.wrapping_add(term.wrapping_add(base));
                    *term = value;
                }
            },
        );
    }

    /// The first position in `range` whose integer is not `is_below`. Those that are must come first.
    pub fn search(&self, range: Range<usize>, is_below: impl Fn(u64) -> bool) -> usize {
        // The first integer of a group costs one load.
        let groups = range.start / GROUP + 1..range.end.div_ceil(GROUP);
        let next = partition_point(groups, |group| is_below(self.get(group * GROUP)));
        let start = range.start.max((next - 1) * GROUP);
        let group = &mut [0; GROUP][..range.end.min(next * GROUP).saturating_sub(start)];
        self.decode(start, group);
        start + group.partition_point(|&value| is_below(value))
    }
}

#[inline(always)]
pub(super) fn partition_point(
    range: Range<usize>,
    mut is_below: impl FnMut(usize) -> bool,
) -> usize {
    let Range { start: mut low, end: mut high } = range;
    while low < high {
        let middle = low.midpoint(high);
        if is_below(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

/// Which terms are packed. The others become patches.
struct Fit {
    center: u64,
    /// The most that a packed term's zigzag distance from the center may be.
    reach: u64,
    bits: usize,
}

impl Fit {
    #[inline(always)]
    fn of(terms: &[u64]) -> Self {
        let mut sample: [u64; 9] = std::array::from_fn(|at| terms[(2 * at + 1) * terms.len() / 18]);
        let pivot = sample[4];
        sample.sort_unstable_by_key(|term| term.wrapping_sub(pivot).cast_signed());
        let center = sample[4];
        // Neighbours count apart, or each would wait for the store of the one before.
        let mut by_width = [[0_u16; 4]; 65];
        for (at, term) in terms.iter().enumerate() {
            by_width[64 - zigzag(term.wrapping_sub(center)).leading_zeros() as usize][at % 4] += 1;
        }
        let widest = by_width.iter().rposition(|counts| *counts != [0; 4]).unwrap_or(0);
        let (mut best, mut outliers) = ((terms.len() * widest, widest), 0);
        for width in (0..widest).rev() {
            outliers += usize::from(by_width[width + 1].iter().sum::<u16>());
            best =
                best.min((terms.len() * width + outliers * (widest + POSITION_BITS) + 64, width));
        }
        Self { center, reach: !u64::MAX.unbounded_shl(best.1 as u32), bits: best.0 }
    }
}

/// Appends at least one integer, and at most a block's worth.
pub(super) fn put(out: &mut Vec<u8>, values: &[u64]) {
    if values.iter().all(|&value| value == values[0]) {
        out.push(0);
        return packed::put(out, 0, values[0], &[]);
    }
    crate::simd::vectorised(
        #[inline(always)]
        || {
            let mut terms = values.to_vec();
            terms[1..]
                .iter_mut()
                .zip(values)
                .for_each(|(term, &before)| *term = term.wrapping_sub(before));
            // No read uses the first step, so it is made one that fits.
            terms[0] = terms[1];
            let (whole, steps) = (Fit::of(values), Fit::of(&terms));
            // Anchors take space too, and a read of one integer must add up steps.
            let is_delta = steps.bits + whole.bits / 16 + 32 < whole.bits;
            if !is_delta {
                terms.copy_from_slice(values);
            }
            put_terms(
                out,
                &mut terms,
                if is_delta { steps } else { whole },
                is_delta.then_some(values),
            );
        },
    );
}

/// `anchored` has the integers, if the terms are their steps.
#[inline(always)]
fn put_terms(out: &mut Vec<u8>, terms: &mut [u64], fit: Fit, anchored: Option<&[u64]>) {
    let (mut lowest, mut highest) = (0, 0);
    for term in &*terms {
        let offset = term.wrapping_sub(fit.center);
        let offset = if zigzag(offset) <= fit.reach { offset.cast_signed() } else { 0 };
        (lowest, highest) = (lowest.min(offset), highest.max(offset));
    }
    let base = fit.center.wrapping_add_signed(lowest);
    let most = highest.abs_diff(lowest);
    let (mut positions, mut patches) = (Vec::new(), Vec::new());
    for (position, term) in terms.iter_mut().enumerate() {
        *term = term.wrapping_sub(base);
        if *term > most {
            positions.push(position as u64);
            patches.push(std::mem::take(term));
        }
    }
    let common = |factor, &distance| Some(gcd(factor, distance)).filter(|&factor| factor > 1);
    let factor = terms.iter().try_fold(most, common).unwrap_or(1);
    let flag = |flag, is_on: bool| if is_on { flag } else { 0 };
    out.push(
        flag(DELTA, anchored.is_some())
            | flag(HAS_FACTOR, factor > 1)
            | flag(HAS_PATCHES, !patches.is_empty()),
    );
    if factor > 1 {
        put_varint(out, factor);
        terms.iter_mut().for_each(|distance| *distance /= factor);
    }
    packed::put(out, packed::width_for(most / factor), base, terms);
    if let Some(values) = anchored {
        packed::put_all(out, &mut Vec::from_iter(values.iter().copied().step_by(GROUP)));
    }
    if !patches.is_empty() {
        put_varint(out, patches.len() as u64);
        packed::put_all(out, &mut positions);
        packed::put_all(out, &mut patches);
    }
}

fn gcd(mut divisor: u64, mut number: u64) -> u64 {
    while divisor != 0 {
        (divisor, number) = (number % divisor, divisor);
    }
    number
}
