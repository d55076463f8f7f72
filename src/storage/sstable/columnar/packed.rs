//! Numbers of one width, bit against bit, lowest bits first.
//!
//! ```text
//! packed:  size of the base << 6 | width u8 | base zigzag | each number's distance from the base
//! ```
//!
//! A get parses dozens of these, and a branch that it cannot foresee costs more than a whole parse. So no length
//! here is a varint, and no loop depends on the position that is read.

use crate::codec::{Decoder, unzigzag, zigzag};
use crate::error::Malformed;

/// A load of eight bytes holds so many bits, wherever in its first byte they begin.
const BITS_PER_LOAD: usize = 56;
/// The stored width that stands for 64.
const FULL_WIDTH: usize = 63;
const BASE_BYTES: [usize; 4] = [0, 2, 4, 8];
/// So many bytes of any value must follow packed numbers, so that the last can be loaded like the others.
pub(super) const SLACK: usize = 8;
/// The most distances that one [`sum`](Packed::sum) takes.
pub(super) const MOST_SUMMED: usize = 16;

#[derive(Clone, Copy, Default)]
pub(super) struct Packed<'a> {
    /// It runs on past the numbers.
    bits: &'a [u8],
    width: usize,
    pub base: u64,
}

/// The width at which distances up to `most` are packed.
pub(super) fn width_for(most: u64) -> usize {
    let width = (u64::BITS - most.leading_zeros()) as usize;
    if width > BITS_PER_LOAD { 64 } else { width }
}

#[inline(always)]
fn low_bits(count: usize) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}

/// The eight bytes from `at` on, or 0 if there are fewer.
#[inline(always)]
fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes.get(at..at + 8).and_then(<[u8]>::first_chunk).map_or(0, |word| u64::from_le_bytes(*word))
}

/// Each of `distances` must fit `width`.
#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, width: usize, base: u64, distances: &[u64]) {
    let base = zigzag(base);
    let size = BASE_BYTES.iter().filter(|&&bytes| base > low_bits(8 * bytes)).count();
    let start = out.len();
    let mut at = start + 1 + BASE_BYTES[size];
    let end = at + (distances.len() * width).div_ceil(8);
    out.resize(end + SLACK, 0);
    let room = &mut out[..];
    room[start] = (size << 6 | width.min(FULL_WIDTH)) as u8;
    room[start + 1..][..8].copy_from_slice(&base.to_le_bytes());
    let (mut word, mut filled) = (0_u64, 0);
    let mut push = |bits: u64, count: usize| {
        word |= bits << filled;
        filled += count;
        room[at..at + 8].copy_from_slice(&word.to_le_bytes());
        at += filled / 8;
        word = word.unbounded_shr(filled as u32 & !7);
        filled %= 8;
    };
    let (fours, rest) = match width {
        0 => Default::default(),
        _ if 4 * width <= BITS_PER_LOAD => distances.as_chunks::<4>(),
        _ => (&[][..], distances),
    };
    for four in fours {
        push(four.iter().rfold(0, |bits, distance| bits << width | distance), 4 * width);
    }
    rest.iter().for_each(|&distance| push(distance, width));
    out.truncate(end);
}

/// Packs numbers from the lowest of them, taken as signed. It leaves the distances in their place.
pub(super) fn put_all(out: &mut Vec<u8>, numbers: &mut [u64]) {
    let base = numbers.iter().map(|number| number.cast_signed()).min().unwrap_or(0).cast_unsigned();
    numbers.iter_mut().for_each(|number| *number = number.wrapping_sub(base));
    put(out, width_for(numbers.iter().fold(0, |all, distance| all | distance)), base, numbers);
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn parse(input: &mut Decoder<'a>, count: usize) -> Result<Self, Malformed> {
        let head = usize::from(input.u8()?);
        let base_bytes = BASE_BYTES[head >> 6];
        let width = if head & FULL_WIDTH > BITS_PER_LOAD { 64 } else { head & FULL_WIDTH };
        let (all, len) = (input.0, base_bytes + (count * width).div_ceil(8));
        if len + SLACK > all.len() {
            return Err(Malformed);
        }
        input.0 = &all[len..];
        let base = unzigzag(word_at(all, 0) & low_bits(8 * base_bytes));
        Ok(Self { bits: &all[base_bytes..], width, base })
    }

    #[inline(always)]
    pub fn is_constant(&self) -> bool {
        self.width == 0
    }

    /// The bits from the number at `index` on.
    #[inline(always)]
    fn load(&self, index: usize) -> u64 {
        let bit = index * self.width;
        word_at(self.bits, bit / 8) >> (bit % 8)
    }

    #[inline(always)]
    pub fn distance(&self, index: usize) -> u64 {
        self.load(index) & low_bits(self.width)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        self.base.wrapping_add(self.distance(index))
    }

    /// Fills `out` with the distances from `start` on.
    #[inline(always)]
    pub fn unpack(&self, start: usize, out: &mut [u64]) {
        match self.width {
            0 => out.fill(0),
            width if 4 * width <= BITS_PER_LOAD => self.unpack_by::<4>(start, out),
            width if 2 * width <= BITS_PER_LOAD => self.unpack_by::<2>(start, out),
            _ => self.unpack_by::<1>(start, out),
        }
    }

    /// One load serves `LANES` numbers, each by a shift of its own, which is one vector instruction.
    #[inline(always)]
    fn unpack_by<const LANES: usize>(&self, start: usize, out: &mut [u64]) {
        let mask = low_bits(self.width);
        let (chunks, rest) = out.as_chunks_mut::<LANES>();
        let mut index = start;
        for chunk in chunks {
            let word = self.load(index);
            for (lane, distance) in chunk.iter_mut().enumerate() {
                *distance = word >> (lane * self.width) & mask;
            }
            index += LANES;
        }
        for (distance, index) in rest.iter_mut().zip(index..) {
            *distance = self.distance(index);
        }
    }

    /// The sum of `count` distances from `start` on, which are at most [`MOST_SUMMED`].
    #[inline(always)]
    pub fn sum(&self, start: usize, count: usize) -> u64 {
        match self.width {
            0 => 0,
            width if 4 * width <= BITS_PER_LOAD => self.sum_by::<4>(start, count),
            width if 2 * width <= BITS_PER_LOAD => self.sum_by::<2>(start, count),
            _ => self.sum_by::<1>(start, count),
        }
    }

    /// It takes all steps whatever `count` is, and clears the bits past the last distance.
    #[inline(always)]
    fn sum_by<const LANES: usize>(&self, start: usize, count: usize) -> u64 {
        let (mask, mut sums) = (low_bits(self.width), [0_u64; LANES]);
        for first in (0..MOST_SUMMED / LANES).map(|step| step * LANES) {
            let word =
                self.load(start + first) & low_bits(count.saturating_sub(first) * self.width);
            for (lane, sum) in sums.iter_mut().enumerate() {
                *sum = sum.wrapping_add(word >> (lane * self.width) & mask);
            }
        }
        sums.into_iter().fold(0, u64::wrapping_add)
    }
}
