//! Each encoding gives back the very bytes that it was given, and no bytes make a decoder panic.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::encoder::{Encoder, clustering_keys};
use super::integers::Integers;
use super::packed::SLACK;
use super::values::Values;
use super::{Encoding, Form, MAX_ROWS, SymbolEncoder, Symbols, integer_encoder, keys};
use crate::codec::Decoder;
use crate::row::RowKey;

const EXTREMES: [u64; 12] = [
    0,
    1,
    u64::MAX,
    i64::MAX as u64,
    i64::MIN as u64,
    1 << 56,
    f64::NAN.to_bits(),
    f64::NAN.to_bits() | 1 << 63 | 0xbad,
    f64::INFINITY.to_bits(),
    f64::NEG_INFINITY.to_bits(),
    f64::MAX.to_bits(),
    f64::MIN_POSITIVE.to_bits(),
];

fn some_count(random: &mut Rng) -> usize {
    let most = [3, 40, 300, MAX_ROWS][random.usize(..4)];
    random.usize(1..=most)
}

/// Numbers of any width, alone or as steps, with a common factor, and with a few that are far off.
fn some_integers(random: &mut Rng, count: usize) -> Vec<u64> {
    let (bits, factor) = (random.u32(..=64), [1, 1, 10, random.u64(..)][random.usize(..4)]);
    let (is_walk, outliers) = (random.bool(), [0.0, 0.02, 0.4][random.usize(..3)]);
    let base =
        if random.bool() { random.u64(..) } else { EXTREMES[random.usize(..EXTREMES.len())] };
    let mut last = base;
    let next = |_| {
        let step = random.u64(..).unbounded_shr(64 - bits).wrapping_mul(factor);
        last = step.wrapping_add(if is_walk { last } else { base });
        if random.f64() < outliers { EXTREMES[random.usize(..EXTREMES.len())] } else { last }
    };
    (0..count).map(next).collect()
}

fn some_words(random: &mut Rng) -> Vec<u8> {
    let words = ["a ", "the ", "column", "\0", "é", "compaction ", "tombstones "];
    (0..random.usize(..12)).flat_map(|_| words[random.usize(..words.len())].bytes()).collect()
}

fn some_values(random: &mut Rng) -> Vec<Vec<u8>> {
    let count = some_count(random);
    let numbers = some_integers(random, count);
    let (kind, width, power) =
        (random.u8(..8), random.usize(1..=8), 10_f64.powi(random.i32(..15).max(0)));
    let make = |(at, number): (usize, &u64)| {
        let (bytes, is_odd) = (number.to_be_bytes(), random.u8(..) < 12);
        let decimal = (random.i32(..) >> 12) as f64 / power;
        let odd = EXTREMES[at % EXTREMES.len()];
        match kind {
            0 => bytes[8 - width..].to_vec(),
            1 => bytes[8 - Form::Varint.len_of(*number)..].to_vec(),
            2 if is_odd => odd.to_be_bytes().to_vec(),
            2 => decimal.to_bits().wrapping_add(random.u64(..3)).to_be_bytes().to_vec(),
            3 if is_odd => odd.to_be_bytes()[..4].to_vec(),
            3 => (decimal as f32).to_be_bytes().to_vec(),
            4 => [&b"prefix"[..width.min(6)], &[u8::from(is_odd)], &bytes].concat(),
            5 => some_words(random),
            6 => (0..random.usize(..2 * width)).map(|_| random.u8(..)).collect(),
            _ => vec![7; 3 * (width - 1)],
        }
    };
    let mut values = Vec::from_iter(numbers.iter().enumerate().map(make));
    if random.u8(..4) == 0 {
        let few = random.usize(1..=count.min(20));
        values = (0..count).map(|_| values[random.usize(..few)].clone()).collect();
    }
    values
}

fn some_range(random: &mut Rng, count: usize) -> std::ops::Range<usize> {
    let start = random.usize(..count);
    start..if random.bool() { start + 1 } else { random.usize(start + 1..=count) }
}

/// What follows a section in its block is anything at all.
fn with_slack(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend([0xa5; SLACK]);
    bytes
}

fn packed(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    integer_encoder::put(&mut bytes, numbers);
    with_slack(bytes)
}

fn encoded(encoder: Encoder<'_>, values: &[Vec<u8>]) -> Vec<u8> {
    with_slack(encoder.encode(&Vec::from_iter(values.iter().map(Vec::as_slice))).bytes)
}

/// Makes one in so many the key of a static row, and encodes all as clustering keys.
fn with_static_rows(keys: &mut [Vec<u8>], one_in: usize) -> Vec<u8> {
    keys.iter_mut().step_by(one_in).for_each(|key| *key = vec![RowKey::STATIC]);
    with_slack(clustering_keys(&Vec::from_iter(keys.iter().map(Vec::as_slice))).bytes)
}

fn trained() -> SymbolEncoder {
    let mut random = Rng::with_seed(0);
    let sample = Vec::from_iter((0..500).map(|_| some_words(&mut random)));
    SymbolEncoder::train(&Vec::from_iter(sample.iter().map(Vec::as_slice)), 2).unwrap()
}

#[test]
fn integers_read_back_alone_and_in_any_range() {
    for seed in 0..3_000 {
        let random = &mut Rng::with_seed(seed);
        let count = some_count(random);
        let numbers = some_integers(random, count);
        let bytes = packed(&numbers);
        assert!(
            bytes.len() <= 9 * count + 32 + SLACK,
            "seed {seed}: {} bytes for {count}",
            bytes.len()
        );
        let input = &mut Decoder(&bytes);
        let stored = Integers::parse(input, count).unwrap();
        assert_eq!(input.0.len(), SLACK, "seed {seed}");
        for range in [0..count, some_range(random, count), some_range(random, count)] {
            let mut read = vec![0; range.len()];
            stored.decode(range.start, &mut read);
            assert_eq!(read, numbers[range.clone()], "seed {seed}");
            assert_eq!(stored.get(range.end - 1), numbers[range.end - 1], "seed {seed}");
        }
    }
}

#[test]
fn a_search_of_integers_finds_what_one_of_a_slice_does() {
    for seed in 0..1_000 {
        let random = &mut Rng::with_seed(seed);
        let count = some_count(random);
        let (mut numbers, range) = (some_integers(random, count), some_range(random, count));
        numbers[range.clone()].sort_unstable();
        let bytes = packed(&numbers);
        let stored = Integers::parse(&mut Decoder(&bytes), count).unwrap();
        for target in
            [0, u64::MAX, numbers[random.usize(..count)], numbers[range.end - 1].wrapping_add(1)]
        {
            let expected =
                range.start + numbers[range.clone()].partition_point(|&own| own < target);
            assert_eq!(stored.search(range.clone(), |own| own < target), expected, "seed {seed}");
        }
    }
}

#[test]
fn values_read_back_bit_for_bit_in_every_encoding() {
    let (trained, mut used) = (trained(), BTreeSet::new());
    let symbols = Symbols::parse(&trained.symbols.to_bytes()).unwrap();
    for seed in 0..4_000 {
        let random = &mut Rng::with_seed(seed);
        let mut values = some_values(random);
        let encoders =
            [Encoder::KEYS, Encoder::for_cells(None), Encoder::for_cells(Some(&trained))];
        let bytes = match encoders.get(random.usize(..4)) {
            Some(&encoder) => encoded(encoder, &values),
            None => with_static_rows(&mut values, random.usize(1..200)),
        };
        used.insert(Encoding::parse(&mut Decoder(&bytes)).unwrap());
        let stored = Values { bytes: &bytes, count: values.len(), symbols: Some(&symbols) };
        for range in
            [0..values.len(), some_range(random, values.len()), some_range(random, values.len())]
        {
            let (mut words, mut heap) = (vec![0; range.len()], vec![1, 2, 3]);
            let form = stored.decode(range.start, &mut words, &mut heap).unwrap();
            for (word, expected) in words.into_iter().zip(&values[range]) {
                let mut read = Vec::new();
                form.put(word, &heap, &mut read);
                assert_eq!(&read, expected, "seed {seed}");
            }
        }
        let (index, mut heap, mut read) = (random.usize(..values.len()), Vec::new(), Vec::new());
        let (form, word) = stored.get(index, &mut heap).unwrap();
        form.put(word, &heap, &mut read);
        assert_eq!(read, values[index], "seed {seed}");
    }
    assert_eq!(used.len(), 9, "{used:?}");
}

#[test]
fn a_search_of_keys_finds_what_one_of_a_slice_does() {
    for seed in 0..2_000 {
        let random = &mut Rng::with_seed(seed);
        let (mut values, scratch) = (some_values(random), &mut Vec::new());
        values.sort_unstable();
        values.dedup();
        let (bytes, range) = (encoded(Encoder::KEYS, &values), some_range(random, values.len()));
        let stored = Values { bytes: &bytes, count: values.len(), symbols: None };
        let index = random.usize(..values.len());
        let own = &values[index][..];
        let shorter = &own[..random.usize(..=own.len())];
        for target in [own, shorter, &[own, &[0]].concat(), &[shorter, &[random.u8(..)]].concat()] {
            let found = values[range.clone()].binary_search_by(|value| value[..].cmp(target));
            let expected = (range.start + found.unwrap_or_else(|at| at), found.is_ok());
            let found = keys::search(stored, range.clone(), target, scratch).unwrap();
            assert_eq!(found, expected, "seed {seed}");
            let rest = keys::strip(stored, index, target, scratch).unwrap();
            assert_eq!(rest, target.strip_prefix(own), "seed {seed}");
        }
    }
}

#[test]
fn static_rows_leave_the_times_of_a_series_packed() {
    let key = |at: i64| [&[1][..], &(1_700_000_000_000 + at % 200 * 1000).to_be_bytes()].concat();
    let bytes = with_static_rows(&mut Vec::from_iter((0..1000).map(key)), 200);
    assert!(bytes.len() < 200, "{} bytes", bytes.len());
}

#[test]
fn no_bytes_make_a_decoder_panic() {
    let (trained, mut refused) = (trained(), 0);
    for seed in 0..2_000 {
        let random = &mut Rng::with_seed(seed);
        let mut values = some_values(random);
        let mut bytes = match seed % 8 {
            0 => with_static_rows(&mut values, 30),
            _ => encoded(Encoder::for_cells(Some(&trained)), &values),
        };
        for _ in 0..12 {
            let most = if random.bool() { bytes.len().min(16) } else { bytes.len() };
            bytes[random.usize(..most)] =
                [0, 0xff, random.u8(..9), random.u8(..)][random.usize(..4)];
            let stored =
                Values { bytes: &bytes, count: values.len(), symbols: Some(&trained.symbols) };
            let range = some_range(random, values.len());
            let (mut words, mut heap) = (vec![0; range.len()], Vec::new());
            match stored.decode(range.start, &mut words, &mut heap) {
                Ok(form) => words.iter().for_each(|&word| form.put(word, &heap, &mut Vec::new())),
                Err(_) => refused += 1,
            }
            _ = stored.get(range.start, &mut heap);
            if let Ok((position, _)) = keys::search(stored, range.clone(), &values[0], &mut heap) {
                assert!((range.start..=range.end).contains(&position), "seed {seed}");
            }
        }
    }
    assert!(refused > 1_000);
}
