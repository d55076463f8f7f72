//! A file's table of symbols, with which one text can be decoded without its neighbours. It is FSST, by Boncz,
//! Neumann and Leis, with codes of twelve bits.
//!
//! ```text
//! table:  (length u8 | one to eight bytes)*
//! text:   codes, lowest bits first, up to a whole byte
//! ```
//!
//! The first 256 codes stand for themselves, so nothing needs an escape, and the table has the others in order.

use crate::codec::{Decoder, put_bytes};
use crate::error::Malformed;

pub(super) const CODES: usize = 1 << 12;
pub(super) const LITERALS: usize = 256;
pub(super) const LONGEST: usize = 8;

pub(crate) struct Symbols {
    /// Little-endian, and padded with zeros.
    pub(super) words: [u64; CODES],
    pub(super) lengths: [u8; CODES],
    pub(super) count: usize,
}

impl Symbols {
    pub(super) fn literals() -> Box<Self> {
        let mut symbols = Box::new(Self { words: [0; CODES], lengths: [0; CODES], count: 0 });
        (0..LITERALS as u64).for_each(|byte| symbols.push(byte, 1));
        symbols
    }

    pub(super) fn push(&mut self, word: u64, len: usize) {
        (self.words[self.count], self.lengths[self.count]) = (word, len as u8);
        self.count += 1;
    }

    pub fn parse(bytes: &[u8]) -> Result<Box<Self>, Malformed> {
        let (mut symbols, mut input) = (Self::literals(), Decoder(bytes));
        while !input.is_empty() {
            let symbol = input.bytes()?;
            if symbol.len() > LONGEST || symbols.count == CODES {
                return Err(Malformed);
            }
            symbols.push(
                symbol.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
                symbol.len(),
            );
        }
        Ok(symbols)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for code in LITERALS..self.count {
            put_bytes(&mut out, &self.words[code].to_le_bytes()[..self.lengths[code].into()]);
        }
        out
    }

    /// The room that [`decode`](Self::decode) needs for codes of so many bytes.
    pub(super) fn room_for(coded_bytes: usize) -> usize {
        (coded_bytes * 2 / 3 + 2) * LONGEST
    }

    /// Writes a text to `out` from `at` on, and returns where it ends.
    #[inline(always)]
    pub(super) fn decode(&self, coded: &[u8], out: &mut [u8], mut at: usize) -> usize {
        // Each symbol is stored as a whole word, and the next one overwrites its padding.
        let mut put = |code: usize| {
            out[at..at + LONGEST].copy_from_slice(&self.words[code % CODES].to_le_bytes());
            at += usize::from(self.lengths[code % CODES]);
        };
        let (pairs, rest) = coded.as_chunks();
        for &[low, middle, high] in pairs {
            let codes = u32::from_le_bytes([low, middle, high, 0]) as usize;
            put(codes);
            put(codes >> 12);
        }
        if let &[low, high] = rest {
            put(u16::from_le_bytes([low, high]).into());
        }
        at
    }
}
