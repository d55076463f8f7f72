//! Learns a table of [`Symbols`] from a sample, and codes texts with it.
//!
//! A text is cut into tokens: a word with the spaces and the punctuation after it, up to the longest symbol. A common
//! token is one symbol, which takes one look-up to find. Any other is spelled in pieces of up to three bytes.

use std::hint::select_unpredictable;

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::symbols::{CODES, LITERALS, LONGEST, Symbols};

const SLOT_BITS: u32 = 15;
/// Pieces are counted in the tokens that are rarer than so many others.
const LIKELY_TOKENS: usize = 3_000;
/// Of those, so many are enough to tell the common pieces.
const SPELLED_TOKENS: usize = 4_096;
/// Fewer triples than this are chance, and not worth a look-up at each step.
const FEWEST_TRIPLES: usize = 32;
/// Above this many bits for each byte, a sample is taken for noise.
const MOST_ENTROPY: f64 = 7.0;
const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Up to eight bytes, little-endian and padded with zeros, and how many they are.
type Piece = (u64, usize);
type Counts = HashMap<Piece, usize, FixedState>;

pub(crate) struct SymbolEncoder {
    pub symbols: Box<Symbols>,
    /// The code of a symbol by its hash, or 0. A slot has room for one.
    slots: Box<[u16; 1 << SLOT_BITS]>,
    /// The code of each pair of bytes, or 0.
    pairs: Box<[u16; 1 << 16]>,
    has_triples: bool,
}

#[inline(always)]
fn slot_of(word: u64) -> usize {
    (word.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

/// The first `len` bytes, of which there must be one.
#[inline(always)]
fn first(word: u64, len: usize) -> Piece {
    (word & u64::MAX >> (64 - 8 * len), len)
}

/// The eight bytes from `at` on, with zeros past the end.
#[inline(always)]
fn word_at(text: &[u8], at: usize) -> u64 {
    let from = at.min(text.len().wrapping_sub(LONGEST));
    match text[from..].first_chunk() {
        Some(word) => u64::from_le_bytes(*word) >> (8 * (at - from)),
        None => text[at..].iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// The token with which `word` begins, within `room` bytes.
#[inline(always)]
fn token_of(word: u64, room: usize) -> Piece {
    // Spaces and most punctuation lie below the digits.
    let separators = !(((word & (0x7f * EACH_BYTE)) + (0x80 - u64::from(b'0')) * EACH_BYTE) | word)
        & (0x80 * EACH_BYTE);
    let next_word = separators << 8 & !separators;
    first(word, (next_word.trailing_zeros() as usize / 8).min(room))
}

impl SymbolEncoder {
    /// `None` if the sample is noise. A symbol must occur `least_count` times in it.
    pub fn train(sample: &[&[u8]], least_count: usize) -> Option<Self> {
        if entropy(sample) > MOST_ENTROPY {
            return None;
        }
        let bytes: usize = sample.iter().map(|text| text.len()).sum();
        let mut tokens = Counts::with_capacity_and_hasher(bytes / 32, FixedState::default());
        for text in sample {
            let mut at = 0;
            while at < text.len() {
                let token = token_of(word_at(text, at), text.len() - at);
                *tokens.entry(token).or_default() += 1;
                at += token.1;
            }
        }

        // A gain is in sixths of a code, against spelling in pairs. A pair lies where it is needed half of the time,
        // and a triple a third.
        let gain = |(_, len): Piece, count: usize| {
            if count < least_count { 0 } else { 6 * count * (len.div_ceil(2) - 1) }
        };
        let gains = tokens.iter().map(|(&token, &count)| (gain(token, count), token));
        let mut ranked = Vec::from_iter(gains.filter(|&(gain, _)| gain > 0));
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        ranked.iter().take(LIKELY_TOKENS).for_each(|(_, token)| _ = tokens.remove(token));
        let mut pieces = common_pieces(&tokens, least_count);
        let is_triple = |(piece, _): &(Piece, usize)| piece.1 == 3;
        let has_triples = pieces.iter().filter(|piece| is_triple(piece)).count() >= FEWEST_TRIPLES;
        pieces.retain(|piece| has_triples || !is_triple(piece));
        ranked.extend(
            pieces
                .into_iter()
                .map(|(piece, count)| (if piece.1 == 2 { 3 * count } else { count }, piece)),
        );
        ranked.sort_unstable_by(|a, b| b.cmp(a));

        let (slots, pairs) = (Box::new([0; _]), Box::new([0; _]));
        let mut encoder = Self { symbols: Symbols::literals(), slots, pairs, has_triples };
        for (_, (word, len)) in ranked {
            let slot = match len {
                2 => &mut encoder.pairs[usize::from(word as u16)],
                _ => &mut encoder.slots[slot_of(word)],
            };
            if *slot == 0 && encoder.symbols.count < CODES {
                *slot = encoder.symbols.count as u16;
                encoder.symbols.push(word, len);
            }
        }
        Some(encoder)
    }

    /// A code, and whether it is that of `piece`.
    #[inline(always)]
    fn find(&self, (word, len): Piece) -> (usize, bool) {
        let code = usize::from(self.slots[slot_of(word)]) % CODES;
        (
            code,
            (self.symbols.words[code] == word) & (usize::from(self.symbols.lengths[code]) == len),
        )
    }

    /// The codes of a token's pairs and of its odd byte, 16 bits each, and whether all those pairs have one.
    #[inline(always)]
    fn in_pairs(&self, (word, len): Piece) -> (u64, bool) {
        const EACH_CODE: u64 = u64::MAX / 0xffff;
        let code =
            |shift: usize| u64::from(self.pairs[usize::from((word >> shift) as u16)]) << shift;
        let paired = !u64::MAX.unbounded_shl(16 * (len / 2) as u32);
        let codes = code(0) | code(16) | code(32) | code(48);
        let missing = !(codes + 0x7fff * EACH_CODE) & (0x8000 * EACH_CODE) & paired;
        (codes & paired | word & !paired, missing == 0)
    }

    /// Fills `codes`, which must have room for one for each byte and four more, and returns how many there are.
    #[inline(always)]
    fn code(&self, text: &[u8], codes: &mut [u16]) -> usize {
        let (mut at, mut count) = (0, 0);
        while at < text.len() {
            let token @ (_, len) = token_of(word_at(text, at), text.len() - at);
            at += len;
            // Nobody can foresee which words are common, so both ways are worked out, and one is taken.
            let ((code, is_common), (pairs, has_pairs)) = (self.find(token), self.in_pairs(token));
            if is_common | has_pairs & (!self.has_triples | (len < 3)) {
                let (four, used) =
                    select_unpredictable(is_common, (code as u64, 1), (pairs, len.div_ceil(2)));
                codes[count..count + 4]
                    .copy_from_slice(&[0, 16, 32, 48].map(|at| (four >> at) as u16));
                count += used;
            } else {
                count += self.spell(token, &mut codes[count..]);
            }
        }
        count
    }

    /// As [`code`](Self::code), for one token, in the longest pieces that have a code.
    #[inline(always)]
    fn spell(&self, (mut word, mut left): Piece, codes: &mut [u16]) -> usize {
        let mut count = 0;
        while left > 0 {
            let pair = usize::from(self.pairs[usize::from(word as u16)]);
            let (triple, has_triple) = self.find(first(word, 3));
            let mut best = (word as usize % LITERALS, 1);
            best = select_unpredictable((pair != 0) & (left >= 2), (pair, 2), best);
            best = select_unpredictable(has_triple & (left >= 3), (triple, 3), best);
            codes[count] = best.0 as u16;
            (word, left, count) = (word >> (8 * best.1), left - best.1, count + 1);
        }
        count
    }

    /// Returns the texts end to end, and where each ends.
    pub fn encode(&self, texts: &[&[u8]]) -> (Vec<u8>, Vec<u64>) {
        crate::simd::vectorised(
            #[inline(always)]
            || self.encode_each(texts),
        )
    }

    #[inline(always)]
    fn encode_each(&self, texts: &[&[u8]]) -> (Vec<u8>, Vec<u64>) {
        let (total, longest) = texts
            .iter()
            .fold((0, 0), |(total, longest), text| (total + text.len(), text.len().max(longest)));
        let (mut codes, mut out, mut at) = (vec![0; longest + 4], vec![0; 2 * total + 4], 0);
        let mut ends = Vec::with_capacity(texts.len());
        for text in texts {
            let count = self.code(text, &mut codes);
            codes[count] = 0;
            for (index, &[first, second]) in
                codes[..count + count % 2].as_chunks().0.iter().enumerate()
            {
                out[at + 3 * index..][..4]
                    .copy_from_slice(&(u32::from(first) | u32::from(second) << 12).to_le_bytes());
            }
            at += (3 * count).div_ceil(2);
            ends.push(at as u64);
        }
        out.truncate(at);
        (out, ends)
    }
}

/// The pairs and triples of bytes that are common in `tokens`, each with an estimate of its count.
fn common_pieces(tokens: &Counts, least_count: usize) -> Vec<(Piece, usize)> {
    let stride = tokens.len().div_ceil(SPELLED_TOKENS).max(1);
    let mut pairs = vec![0_u16; 1 << 16];
    let mut triples = Vec::new();
    for (&(word, len), &count) in tokens.iter().step_by(stride) {
        for start in 0..len - 1 {
            let (rest, count) = (word >> (8 * start), count.min(u8::MAX.into()));
            let pair = &mut pairs[usize::from(rest as u16)];
            *pair = pair.saturating_add(count as u16);
            triples.extend((start + 3 <= len).then_some((rest as u32) << 8 | count as u32));
        }
    }
    triples.sort_unstable();
    let triples = triples.chunk_by(|a, b| a >> 8 == b >> 8).map(|same| {
        (((same[0] >> 8).into(), 3), same.iter().map(|&own| usize::from(own as u8)).sum())
    });
    let pairs = (0..).zip(pairs).map(|(pair, count)| ((pair, 2), usize::from(count)));
    // A triple that a sample has only a few times may be chance.
    let is_common = |&((_, len), count): &(Piece, usize)| {
        count * stride >= 2 * least_count && (len == 2 || count >= 4)
    };
    pairs.chain(triples).filter(is_common).map(|(piece, count)| (piece, count * stride)).collect()
}

/// In bits for each byte, by their frequencies alone.
fn entropy(sample: &[&[u8]]) -> f64 {
    let mut counts = [0_u32; 256];
    sample.iter().copied().flatten().take(1 << 14).for_each(|&byte| counts[usize::from(byte)] += 1);
    let total = f64::from(counts.iter().sum::<u32>());
    let shares = counts.iter().filter(|&&count| count > 0).map(|&count| f64::from(count) / total);
    shares.map(|share| -share * share.log2()).sum()
}
