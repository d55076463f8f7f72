//! Writes [integers](super::integers): whole or as steps, and with the patches that make them smallest.

use super::integers::{DELTA, GROUP, HAS_FACTOR, HAS_PATCHES, anchor_of};
use super::layout::MAX_ROWS;
use super::packed;
use crate::codec::{put_varint, zigzag};

/// What a patch's position takes, and what patches take before the first.
const POSITION_BITS: usize = 16;
const PATCHES_HEAD_BITS: usize = 64;

/// Which terms are packed. The others become patches.
struct Fit {
    center: u64,
    /// The most that a packed term's zigzag distance from the center may be.
    reach: u64,
    bits: usize,
}

#[inline(always)]
fn median([a, b, c]: [i64; 3]) -> i64 {
    a.min(b).max(a.max(b).min(c))
}

impl Fit {
    #[inline(always)]
    fn of(terms: &[u64]) -> Self {
        // Tukey's ninther is near enough to the median, and takes no branch.
        let pivot = terms[terms.len() / 2];
        let sample = |at: usize| terms[(2 * at + 1) * terms.len() / 18].wrapping_sub(pivot) as i64;
        let thirds = [0, 1, 2].map(|at| median([sample(at), sample(at + 3), sample(at + 6)]));
        let center = pivot.wrapping_add_signed(median(thirds));
        let distance = |term: &u64| zigzag(term.wrapping_sub(center));
        let widest = 64 - terms.iter().fold(0, |all, term| all | distance(term)).leading_zeros();

        // Neighbours count apart, or each would wait for the store of the one before.
        let mut by_width = [[0_u16; 2]; 65];
        for (at, term) in terms.iter().enumerate() {
            by_width[64 - distance(term).leading_zeros() as usize][at % 2] += 1;
        }
        let (mut best, mut patch_bits) =
            ((terms.len() * widest as usize, widest), PATCHES_HEAD_BITS);
        for width in (0..widest).rev() {
            let outliers = usize::from(by_width[width as usize + 1].iter().sum::<u16>());
            patch_bits += outliers * (widest as usize + POSITION_BITS);
            if patch_bits >= best.0 {
                break;
            }
            best = best.min((terms.len() * width as usize + patch_bits, width));
        }
        Self { center, reach: !u64::MAX.unbounded_shl(best.1), bits: best.0 }
    }
}

/// Appends at least one integer, and at most a block's worth.
pub(super) fn put(out: &mut Vec<u8>, values: &[u64]) {
    crate::simd::vectorised(
        #[inline(always)]
        || {
            if values.iter().fold(0, |all, value| all | value ^ values[0]) == 0 {
                out.push(0);
                return packed::put(out, 0, values[0], &[]);
            }
            // No read uses the first step, so it is made one that fits.
            let mut terms = Vec::with_capacity(values.len());
            terms.push(values[1].wrapping_sub(values[0]));
            terms.extend(values[1..].iter().zip(values).map(|(own, &last)| own.wrapping_sub(last)));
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
    let (mut lowest, mut highest, mut outliers) = (0, 0, 0);
    for term in &*terms {
        let offset = term.wrapping_sub(fit.center);
        let fits = zigzag(offset) <= fit.reach;
        let offset = if fits { offset.cast_signed() } else { 0 };
        (lowest, highest) = (lowest.min(offset), highest.max(offset));
        outliers += usize::from(!fits);
    }
    let base = fit.center.wrapping_add_signed(lowest);
    let most = highest.abs_diff(lowest);
    terms.iter_mut().for_each(|term| *term = term.wrapping_sub(base));
    let (positions, mut patches) = take_outliers(terms, most, outliers);
    let factor = common_factor(terms, most);
    let flag = |flag, is_on: bool| if is_on { flag } else { 0 };
    out.push(
        flag(DELTA, anchored.is_some())
            | flag(HAS_FACTOR, factor > 1)
            | flag(HAS_PATCHES, outliers > 0),
    );
    if factor > 1 {
        put_varint(out, factor);
        terms.iter_mut().for_each(|distance| *distance /= factor);
    }
    packed::put(out, packed::width_for(most / factor), base, terms);
    if let Some(values) = anchored {
        for at in 1..patches.len() {
            patches[at] = patches[at].wrapping_add(patches[at - 1]);
        }
        let anchors = &mut [0; MAX_ROWS / GROUP][..values.len().div_ceil(GROUP)];
        for (group, anchor) in anchors.iter_mut().enumerate() {
            let at = anchor_of(group, values.len());
            let before = &patches[..positions.partition_point(|&own| usize::from(own) <= at)];
            *anchor = values[at].wrapping_sub(before.last().copied().unwrap_or(0));
        }
        packed::put_all(out, anchors);
    }
    if outliers > 0 {
        out.extend((outliers as u16).to_le_bytes());
        out.extend(positions.iter().flat_map(|position| position.to_le_bytes()));
        packed::put_all(out, &mut patches);
    }
}

/// The positions and values of the `count` distances above `most`, which become 0.
#[inline(always)]
fn take_outliers(distances: &mut [u64], most: u64, count: usize) -> (Vec<u16>, Vec<u64>) {
    if count == 0 {
        return Default::default();
    }
    // Each position is stored, and only an outlier's is kept, so there is no branch to foresee.
    let (mut positions, mut found) = (vec![0; count + 1], 0);
    for (position, &distance) in (0..).zip(&*distances) {
        positions[found] = position;
        found += usize::from(distance > most);
    }
    positions.truncate(count);
    let take = |&position: &u16| std::mem::take(&mut distances[usize::from(position)]);
    let patches = positions.iter().map(take).collect();
    (positions, patches)
}

/// The greatest common divisor, or 1 if all are 0. `most` is the highest.
fn common_factor(distances: &[u64], most: u64) -> u64 {
    let common = |factor, &distance| Some(gcd(factor, distance)).filter(|&factor| factor > 1);
    distances.iter().try_fold(most, common).unwrap_or(1)
}

fn gcd(mut divisor: u64, mut number: u64) -> u64 {
    while divisor != 0 {
        (divisor, number) = (number % divisor, divisor);
    }
    number
}
