//! A sequence of byte strings, any of which can be read alone.
//!
//! ```text
//! values:  0 constant    | bytes
//!        | 1 fixed       | width u8 | integers
//!        | 2 varint      | integers
//!        | 3 decimal     | width u8 | exponent u8 | digits integers | residuals integers
//!        | 4 plain       | prefix bytes | ends integers | heap bytes
//!        | 5 symbols     | ends integers | heap bytes
//!        | 6 dictionary  | count varint | codes integers | values
//!        | 7 split       | the left values as bytes | right values
//!        | 8 patched     | patch bytes | is patched integers | values
//! ```

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use super::integers::Integers;
use super::symbols::Symbols;
use crate::codec::Decoder;
use crate::error::Malformed;

/// How deep dictionaries and splits may nest.
pub(super) const MAX_DEPTH: usize = 5;
/// No block has more bytes in one column, however well they are packed.
pub(super) const MAX_HEAP_BYTES: usize = 1 << 20;
pub(super) const POWERS_OF_TEN: [f64; 15] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
/// The last bits of a double near this are an integer of up to 51 bits. That converts without the instructions
/// of AVX-512.
pub(super) const MAGIC: f64 = (3_u64 << 51) as f64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Encoding {
    /// All are the same.
    Constant,
    /// Big-endian numbers of up to eight bytes.
    Fixed,
    /// Signed numbers, each in the fewest bytes that hold it.
    Varint,
    /// Floats that are near a few digits over a power of ten, as in ALP. A residual mends the last bits.
    Decimal,
    Plain,
    Symbols,
    Dictionary,
    /// Each is two others joined, as the columns of a key are.
    Split,
    /// Some are replaced by one that is unlike the rest, as the key of a static row is.
    Patched,
}

impl Encoding {
    #[inline(always)]
    pub(super) fn parse(input: &mut Decoder<'_>) -> Result<Self, Malformed> {
        use Encoding::*;
        let all = [Constant, Fixed, Varint, Decimal, Plain, Symbols, Dictionary, Split, Patched];
        all.get(usize::from(input.u8()?)).copied().ok_or(Malformed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Constant => "constant",
            Self::Fixed | Self::Varint => "integer",
            Self::Decimal => "decimal",
            Self::Plain => "plain",
            Self::Symbols => "symbols",
            Self::Dictionary => "dictionary",
            Self::Split => "split",
            Self::Patched => "patched",
        }
    }
}

/// What each word of some decoded values is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Form {
    /// Its low bytes, so many, are the value in big-endian. The others mean nothing.
    Fixed(u8),
    /// It is signed, and the value is the fewest bytes that hold it.
    Varint,
    /// It is the value's [`span`] in a heap.
    #[default]
    Spans,
}

#[inline(always)]
pub(crate) fn word_of(span: Range<usize>) -> u64 {
    (span.start as u64) << 32 | span.end as u64
}

#[inline(always)]
pub(crate) fn span(word: u64) -> Range<usize> {
    (word >> 32) as usize..word as u32 as usize
}

impl Form {
    #[inline(always)]
    pub fn len_of(self, word: u64) -> usize {
        match self {
            Self::Fixed(width) => width.into(),
            Self::Varint => {
                (72 - (word ^ (word.cast_signed() >> 63).cast_unsigned()).leading_zeros() as usize)
                    / 8
            }
            Self::Spans => span(word).len(),
        }
    }

    /// Appends the value that `word` stands for.
    #[inline(always)]
    pub fn put(self, word: u64, heap: &[u8], out: &mut Vec<u8>) {
        if self == Self::Spans {
            return out.extend_from_slice(heap.get(span(word)).unwrap_or_default());
        }
        // A whole word is copied without a call.
        let len = self.len_of(word);
        out.extend_from_slice(&word.unbounded_shl(64 - 8 * len as u32).to_be_bytes());
        out.truncate(out.len() - 8 + len);
    }

    /// Turns the words into spans, with their values at the end of `heap`.
    pub fn into_spans(self, words: &mut [u64], heap: &mut Vec<u8>) {
        for word in words.iter_mut().filter(|_| self != Self::Spans) {
            let start = heap.len();
            self.put(*word, &[], heap);
            *word = word_of(start..heap.len());
        }
    }
}

/// The bits of the float of `width` bytes that is nearest to `digits` over `power`.
#[inline(always)]
pub(super) fn decimal_bits(digits: u64, power: f64, width: u8) -> u64 {
    let number = (f64::from_bits(digits.wrapping_add(MAGIC.to_bits())) - MAGIC) / power;
    if width == 4 { (number as f32).to_bits().into() } else { number.to_bits() }
}

#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    /// It runs on past them, by the [slack](super::packed::SLACK) at least.
    pub bytes: &'a [u8],
    pub count: usize,
    pub symbols: Option<&'a Symbols>,
}

#[inline(always)]
pub(super) fn parse_width(input: &mut Decoder<'_>) -> Result<u8, Malformed> {
    Some(input.u8()?).filter(|width| (1..=8).contains(width)).ok_or(Malformed)
}

impl<'a> Values<'a> {
    /// Fills `words` for the values from `start` on, and adds to `heap` what they lead to.
    #[inline(always)]
    pub fn decode(
        self,
        start: usize,
        words: &mut [u64],
        heap: &mut Vec<u8>,
    ) -> Result<Form, Malformed> {
        if start + words.len() > self.count {
            return Err(Malformed);
        }
        self.decode_nested(MAX_DEPTH, start, words, heap)
    }

    /// As [`decode`](Self::decode), for one value.
    #[inline(always)]
    pub fn get(self, index: usize, heap: &mut Vec<u8>) -> Result<(Form, u64), Malformed> {
        if index >= self.count {
            return Err(Malformed);
        }
        let mut word = [0];
        Ok((self.decode_within(MAX_DEPTH, index, &mut word, heap)?, word[0]))
    }

    /// One value, which replaces what `scratch` held.
    pub fn bytes_at(self, index: usize, scratch: &mut Vec<u8>) -> Result<&[u8], Malformed> {
        scratch.clear();
        let word = &mut [0];
        self.decode(index, word, scratch)?.into_spans(word, scratch);
        scratch.get(span(word[0])).ok_or(Malformed)
    }

    /// The decoder is compiled once more for a single value, where all its loops fall away.
    #[inline(always)]
    fn decode_nested(
        self,
        depth: usize,
        start: usize,
        words: &mut [u64],
        heap: &mut Vec<u8>,
    ) -> Result<Form, Malformed> {
        match words.try_into() {
            Ok(word) => self.decode_one(depth, start, word, heap),
            Err(_) => self.decode_many(depth, start, words, heap),
        }
    }

    #[inline(never)]
    fn decode_one(
        self,
        depth: usize,
        index: usize,
        word: &mut [u64; 1],
        heap: &mut Vec<u8>,
    ) -> Result<Form, Malformed> {
        self.decode_within(depth, index, word, heap)
    }

    #[inline(never)]
    fn decode_many(
        self,
        depth: usize,
        start: usize,
        words: &mut [u64],
        heap: &mut Vec<u8>,
    ) -> Result<Form, Malformed> {
        self.decode_within(depth, start, words, heap)
    }

    #[inline(always)]
    fn decode_within(
        self,
        depth: usize,
        start: usize,
        words: &mut [u64],
        heap: &mut Vec<u8>,
    ) -> Result<Form, Malformed> {
        let (input, count) = (&mut Decoder(self.bytes), self.count);
        let depth = depth.checked_sub(1).ok_or(Malformed)?;
        Ok(match Encoding::parse(input)? {
            Encoding::Constant => {
                let from = heap.len();
                heap.extend_from_slice(input.bytes()?);
                words.fill(word_of(from..heap.len()));
                Form::Spans
            }
            Encoding::Fixed => {
                let width = parse_width(input)?;
                Integers::parse(input, count)?.decode(start, words);
                Form::Fixed(width)
            }
            Encoding::Varint => {
                Integers::parse(input, count)?.decode(start, words);
                Form::Varint
            }
            Encoding::Decimal => {
                let width = parse_width(input)?;
                let power = *POWERS_OF_TEN.get(usize::from(input.u8()?)).ok_or(Malformed)?;
                Integers::parse(input, count)?.decode(start, words);
                to_floats(words, power, width);
                Integers::parse(input, count)?.add_to(start, words);
                Form::Fixed(width)
            }
            Encoding::Plain => {
                let prefix = input.bytes()?;
                let (from, stored) = decode_ends(input, count, start, words)?;
                copy_plain(prefix, (from, stored), words, heap)?;
                Form::Spans
            }
            Encoding::Symbols => {
                let (mut from, stored) = decode_ends(input, count, start, words)?;
                let (symbols, mut at) = (self.symbols.ok_or(Malformed)?, heap.len());
                heap.resize(at + Symbols::room_for(stored.len() - from), 0);
                for word in words {
                    let coded = stored.get(from..*word as usize).ok_or(Malformed)?;
                    let end = symbols.decode(coded, heap, at);
                    (from, at, *word) = (*word as usize, end, word_of(at..end));
                }
                heap.truncate(at);
                Form::Spans
            }
            Encoding::Dictionary => {
                let entries = input.number::<usize>()?.min(count);
                Integers::parse(input, count)?.decode(start, words);
                let (least, most) = words
                    .iter()
                    .fold((u64::MAX, 0), |(least, most), &code| (least.min(code), most.max(code)));
                if most >= entries as u64 || least > most {
                    return Err(Malformed);
                }
                let dictionary = Self { bytes: input.0, count: entries, ..self };
                if least == most {
                    let word = &mut [0];
                    let form = dictionary.decode_one(depth, least as usize, word, heap)?;
                    words.fill(word[0]);
                    return Ok(form);
                }
                let mut used: SmallVec<[u64; 16]> = smallvec![0; (most - least + 1) as usize];
                let form = dictionary.decode_many(depth, least as usize, &mut used, heap)?;
                let used = &used[..];
                words.iter_mut().for_each(|code| *code = used[(*code - least) as usize]);
                form
            }
            Encoding::Patched => {
                let (patch, is_patched) = (input.bytes()?, Integers::parse(input, count)?);
                Self { bytes: input.0, ..self }
                    .decode_nested(depth, start, words, heap)?
                    .into_spans(words, heap);
                let from = heap.len();
                heap.extend_from_slice(patch);
                for (_, word) in (start..).zip(words).filter(|&(at, _)| is_patched.get(at) != 0) {
                    *word = word_of(from..heap.len());
                }
                Form::Spans
            }
            Encoding::Split => {
                let (mut parts, mut lefts): (_, SmallVec<[u64; 16]>) =
                    (Vec::new(), smallvec![0; words.len()]);
                let left_len = input.number()?;
                let left = Self { bytes: input.0, ..self }
                    .decode_nested(depth, start, &mut lefts, &mut parts)?;
                input.take(left_len)?;
                let right = Self { bytes: input.0, ..self }
                    .decode_nested(depth, start, words, &mut parts)?;
                let limit = heap.len() + MAX_HEAP_BYTES;
                for (word, left_word) in words.iter_mut().zip(lefts) {
                    let from = Some(heap.len()).filter(|&from| from <= limit).ok_or(Malformed)?;
                    left.put(left_word, &parts, heap);
                    right.put(*word, &parts, heap);
                    *word = word_of(from..heap.len());
                }
                Form::Spans
            }
        })
    }
}

#[inline(always)]
fn to_floats(words: &mut [u64], power: f64, width: u8) {
    if let [only] = words {
        return *only = decimal_bits(*only, power, width);
    }
    crate::simd::vectorised(
        #[inline(always)]
        || match width {
            4 => words.iter_mut().for_each(|word| *word = decimal_bits(*word, power, 4)),
            _ => words.iter_mut().for_each(|word| *word = decimal_bits(*word, power, 8)),
        },
    );
}

/// Fills `ends`, and returns where the first of those values begins, and the stored heap up to the last's end.
#[inline(always)]
fn decode_ends<'a>(
    input: &mut Decoder<'a>,
    count: usize,
    start: usize,
    ends: &mut [u64],
) -> Result<(usize, &'a [u8]), Malformed> {
    let all = Integers::parse(input, count)?;
    all.decode(start, ends);
    let from = all.between(start).start;
    let stored = input.bytes()?.get(..ends.last().map_or(from, |&end| end as usize));
    Ok((from, stored.filter(|stored| from <= stored.len()).ok_or(Malformed)?))
}

/// Turns `ends` in the stored heap into spans of `heap`.
#[inline(always)]
fn copy_plain(
    prefix: &[u8],
    (mut from, stored): (usize, &[u8]),
    ends: &mut [u64],
    heap: &mut Vec<u8>,
) -> Result<(), Malformed> {
    if prefix.len() * ends.len() > MAX_HEAP_BYTES {
        return Err(Malformed);
    }
    let mut at = heap.len();
    if prefix.is_empty() {
        heap.extend_from_slice(&stored[from..]);
    }
    for word in ends {
        let rest = stored.get(from..*word as usize).ok_or(Malformed)?;
        if !prefix.is_empty() {
            heap.extend_from_slice(prefix);
            heap.extend_from_slice(rest);
        }
        let end = at + prefix.len() + rest.len();
        (from, at, *word) = (*word as usize, end, word_of(at..end));
    }
    Ok(())
}
