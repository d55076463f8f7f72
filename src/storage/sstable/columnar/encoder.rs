//! Chooses an encoding for some [values](super::values) by trial, and writes them in it.

use foldhash::fast::FixedState;
use hashbrown::HashMap;

use super::integer_encoder;
use super::symbol_encoder::SymbolEncoder;
use super::values::{Encoding, Form, MAGIC, MAX_DEPTH, POWERS_OF_TEN, decimal_bits};
use crate::codec::{put_bytes, put_varint, zigzag};
use crate::row::{RowKey, abbreviate, common_prefix_len};

/// A float with more digits than this gains too little as a decimal.
const MOST_DIGITS: f64 = 1e13;
/// Arithmetic on decimals leaves them a few units of the last place off, as in 51.846000000000004.
const MOST_RESIDUAL: u64 = 8;
const DECIMAL_SAMPLES: usize = 12;
/// Values of one width up to this may be several numbers, as a UUID is.
const LONGEST_SPLIT: usize = 32;
/// So few partition keys are left plain, which is the quickest to search.
const MOST_PLAIN_KEYS: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Encoder<'a> {
    symbols: Option<&'a SymbolEncoder>,
    /// Whether they are keys, which often end in a number.
    are_keys: bool,
    depth: usize,
}

/// The values in one encoding.
#[derive(Default)]
pub(super) struct Encoded {
    pub bytes: Vec<u8>,
    pub uses_symbols: bool,
    /// How many of the bytes are text that symbols might shorten.
    pub plain_bytes: usize,
}

impl Encoded {
    fn begin(encoding: Encoding) -> Self {
        let mut bytes = Vec::with_capacity(512);
        bytes.push(encoding as u8);
        Self { bytes, ..Self::default() }
    }

    fn append(&mut self, inner: &Self) {
        self.bytes.extend_from_slice(&inner.bytes);
        self.uses_symbols |= inner.uses_symbols;
        self.plain_bytes += inner.plain_bytes;
    }

    /// `other` if it is smaller by an eighth, for it is the slower to read.
    fn or(self, other: Option<Self>) -> Self {
        other
            .filter(|other| other.bytes.len() < self.bytes.len() - self.bytes.len() / 8)
            .unwrap_or(self)
    }
}

/// Values of `width` bytes, which are the low ones of `numbers`.
pub(super) fn fixed(numbers: &[u64], width: u8) -> Encoded {
    let mut encoded = Encoded::begin(Encoding::Fixed);
    encoded.bytes.push(width);
    integer_encoder::put(&mut encoded.bytes, numbers);
    encoded
}

pub(super) fn partition_keys(keys: &[&[u8]]) -> Encoded {
    if keys.len() <= MOST_PLAIN_KEYS { plain(keys) } else { Encoder::KEYS.encode(keys) }
}

/// A static row's key would keep the others from being numbers. So a neighbour's stands in for it, under a patch.
pub(super) fn clustering_keys(keys: &[&[u8]]) -> Encoded {
    let is_static = |key: &[u8]| key == [RowKey::STATIC];
    let first_other = keys.iter().find(|key| !is_static(key));
    let Some(mut last) = first_other.filter(|_| keys.iter().any(|key| is_static(key))) else {
        return Encoder::KEYS.encode(keys);
    };
    let others = keys.iter().map(|key| {
        last = if is_static(key) { last } else { key };
        *last
    });
    let mut encoded = Encoded::begin(Encoding::Patched);
    put_bytes(&mut encoded.bytes, &[RowKey::STATIC]);
    let is_patched = Vec::from_iter(keys.iter().map(|key| u64::from(is_static(key))));
    integer_encoder::put(&mut encoded.bytes, &is_patched);
    encoded.append(&Encoder { depth: 2, ..Encoder::KEYS }.encode(&Vec::from_iter(others)));
    encoded
}

impl<'a> Encoder<'a> {
    pub const KEYS: Self = Self { symbols: None, are_keys: true, depth: 1 };

    pub fn for_cells(symbols: Option<&'a SymbolEncoder>) -> Self {
        Self { symbols, are_keys: false, depth: 1 }
    }

    fn inner(self) -> Option<Self> {
        (self.depth < MAX_DEPTH).then_some(Self { depth: self.depth + 1, ..self })
    }

    /// There must be at least one value.
    pub fn encode(self, values: &[&[u8]]) -> Encoded {
        self.choose(values, true)
    }

    fn choose(self, values: &[&[u8]], may_repeat: bool) -> Encoded {
        let (shortest, longest) =
            values.iter().fold((usize::MAX, 0), |(shortest, longest), value| {
                (shortest.min(value.len()), longest.max(value.len()))
            });
        let dictionary = || self.inner().filter(|_| may_repeat)?.dictionary(values);
        if shortest > 0
            && longest <= 8
            && let Some(numbers) = numbers(values, shortest == longest)
        {
            // Under two bits for each, no dictionary can gain much.
            let is_small = numbers.bytes.len() <= 16 + values.len() / 4;
            return if is_small { numbers } else { numbers.or(dictionary()) };
        }
        if values
            .iter()
            .all(|value| value.len() == longest && (longest == 0 || *value == values[0]))
        {
            return constant(values[0]);
        }
        let may_split =
            shortest > 8 && (self.are_keys || shortest == longest && longest <= LONGEST_SPLIT);
        let split = self.inner().filter(|_| may_split).map(|inner| inner.split(values));
        let total: usize = values.iter().map(|value| value.len()).sum();
        let is_good = |encoded: &Encoded| encoded.bytes.len() < total / 4;
        let structured = match split {
            Some(split) if is_good(&split) => return split,
            Some(split) => Some(split.or(dictionary())),
            None => dictionary(),
        };
        match structured {
            Some(encoded) if is_good(&encoded) => encoded,
            other => plain(values).or(self.symbols.map(|symbols| coded(values, symbols))).or(other),
        }
    }

    /// `None` once it is clear that too few values repeat.
    fn dictionary(self, values: &[&[u8]]) -> Option<Encoded> {
        let mut known = HashMap::with_capacity_and_hasher(56, FixedState::default());
        let (mut entries, mut codes) = (Vec::<&[u8]>::new(), Vec::with_capacity(values.len()));
        let mut code = 0;
        for &value in values {
            if entries.get(code).is_none_or(|last| crate::row::compare(last, value).is_ne()) {
                code = *known.entry(value).or_insert(entries.len());
            }
            if code == entries.len() {
                entries.push(value);
                if entries.len() > 12 + codes.len() * 5 / 8 {
                    return None;
                }
            }
            codes.push(code as u64);
        }
        let mut encoded = Encoded::begin(Encoding::Dictionary);
        put_varint(&mut encoded.bytes, entries.len() as u64);
        integer_encoder::put(&mut encoded.bytes, &codes);
        encoded.append(&self.choose(&entries, false));
        Some(encoded)
    }

    /// Takes the last eight bytes of each for a number.
    fn split(self, values: &[&[u8]]) -> Encoded {
        let (left, right): (Vec<_>, Vec<_>) =
            values.iter().map(|value| value.split_at(value.len() - 8)).unzip();
        let left = match left.iter().all(|own| crate::row::compare(own, left[0]).is_eq()) {
            true => constant(left[0]),
            false => self.encode(&left),
        };
        let mut encoded = Encoded::begin(Encoding::Split);
        put_varint(&mut encoded.bytes, left.bytes.len() as u64);
        encoded.append(&left);
        encoded.append(&fixed(&Vec::from_iter(right.into_iter().map(abbreviate)), 8));
        encoded
    }
}

fn constant(value: &[u8]) -> Encoded {
    let mut encoded = Encoded::begin(Encoding::Constant);
    put_bytes(&mut encoded.bytes, value);
    encoded
}

/// For values of one to eight bytes. `None` if their widths differ otherwise than those of varints do.
fn numbers(values: &[&[u8]], have_one_width: bool) -> Option<Encoded> {
    let signed =
        |value: &&[u8]| (abbreviate(value).cast_signed() >> (64 - 8 * value.len())).cast_unsigned();
    let mut numbers = Vec::from_iter(values.iter().map(signed));
    if !have_one_width {
        let is_varint = |(value, &number): (&&[u8], _)| Form::Varint.len_of(number) == value.len();
        return values.iter().zip(&numbers).all(is_varint).then(|| {
            let mut encoded = Encoded::begin(Encoding::Varint);
            integer_encoder::put(&mut encoded.bytes, &numbers);
            encoded
        });
    }
    let width = values[0].len() as u8;
    if let Some(exponent) = exponent_of(&numbers, width) {
        return Some(decimal(&mut numbers, exponent, width));
    }
    Some(fixed(&numbers, width))
}

/// The digits of a float, and what its bits have beyond those of the digits.
#[inline(always)]
fn digits_of(bits: u64, power: f64, width: u8) -> (u64, u64) {
    let number = if width == 4 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) };
    let scaled = number * power;
    let scaled = if scaled.abs() < MOST_DIGITS { scaled } else { 0.0 };
    let digits = (scaled + MAGIC).to_bits().wrapping_sub(MAGIC.to_bits());
    let residual = bits.wrapping_sub(decimal_bits(digits, power, width));
    (digits, if width == 4 { i64::from(residual as i32).cast_unsigned() } else { residual })
}

/// The fewest decimal places that hold most of a sample, if those are floats that have such.
fn exponent_of(numbers: &[u64], width: u8) -> Option<usize> {
    let most_residual = match width {
        4 => 0,
        8 => MOST_RESIDUAL,
        _ => return None,
    };
    // Zero is the same as any type, and so tells nothing.
    let stride = numbers.len().div_ceil(DECIMAL_SAMPLES);
    let sample = numbers.chunks(stride).filter_map(|chunk| chunk.iter().find(|&&bits| bits != 0));
    let (mut exponent, mut fitting, mut misfits) = (0, 0, 0);
    for &bits in sample {
        let fits = |&power| matches!(digits_of(bits, power, width), (1.., residual) if zigzag(residual) <= most_residual);
        match POWERS_OF_TEN.iter().position(fits) {
            Some(own) => (exponent, fitting) = (exponent.max(own), fitting + 1),
            None if misfits == DECIMAL_SAMPLES / 4 => return None,
            None => misfits += 1,
        }
    }
    (fitting > 3 * misfits).then_some(exponent)
}

/// It leaves the digits in `numbers`.
fn decimal(numbers: &mut [u64], exponent: usize, width: u8) -> Encoded {
    let (power, mut residuals) = (POWERS_OF_TEN[exponent], vec![0; numbers.len()]);
    crate::simd::vectorised(
        #[inline(always)]
        || {
            let pairs = numbers.iter_mut().zip(&mut residuals);
            match width {
                4 => pairs
                    .for_each(|(bits, residual)| (*bits, *residual) = digits_of(*bits, power, 4)),
                _ => pairs
                    .for_each(|(bits, residual)| (*bits, *residual) = digits_of(*bits, power, 8)),
            }
        },
    );
    let mut encoded = Encoded::begin(Encoding::Decimal);
    encoded.bytes.extend([width, exponent as u8]);
    integer_encoder::put(&mut encoded.bytes, numbers);
    integer_encoder::put(&mut encoded.bytes, &residuals);
    encoded
}

fn plain(values: &[&[u8]]) -> Encoded {
    let shared =
        values.iter().fold(values[0], |shared, value| &shared[..common_prefix_len(shared, value)]);
    let mut total = 0;
    let ends = Vec::from_iter(values.iter().map(|value| {
        total += value.len() - shared.len();
        total as u64
    }));
    let mut encoded = Encoded { plain_bytes: total, ..Encoded::begin(Encoding::Plain) };
    encoded.bytes.reserve(total);
    put_bytes(&mut encoded.bytes, shared);
    integer_encoder::put(&mut encoded.bytes, &ends);
    put_varint(&mut encoded.bytes, total as u64);
    values.iter().for_each(|value| encoded.bytes.extend_from_slice(&value[shared.len()..]));
    encoded
}

fn coded(values: &[&[u8]], symbols: &SymbolEncoder) -> Encoded {
    let (heap, ends) = symbols.encode(values);
    let mut encoded = Encoded { uses_symbols: true, ..Encoded::begin(Encoding::Symbols) };
    integer_encoder::put(&mut encoded.bytes, &ends);
    put_bytes(&mut encoded.bytes, &heap);
    encoded
}
