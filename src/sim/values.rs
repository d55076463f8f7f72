//! Turns the small numbers of a history into keys and cells that are awkward to store, and back.

use std::ops::Bound;
use std::sync::LazyLock;

use super::history::{COLUMNS, Cells, Edge, KEYS, Range};
use crate::{Row, Type, Value};

pub(super) const COLUMN_NAMES: [&str; COLUMNS] = ["count", "a", "b", "ab", "z"];
pub(super) const KEY_TYPES: [Type; 3] = [Type::BigInt, Type::Text, Type::Blob];
/// A text's number is its size class times this, plus anything smaller.
pub(super) const TEXTS_PER_SIZE: i64 = 0x100;
const TEXT_BYTES: [usize; 6] = [0, 4, 12, 60, 400, 3000];

/// For each type, its values in rising order.
static KEY_VALUES: LazyLock<[[Value; KEYS as usize]; 3]> = LazyLock::new(|| {
    let (min, max) = (i64::MIN, i64::MAX);
    let numbers =
        [min, min + 1, -257, -256, -1, 0, 1, 2, 3, 255, 256, 511, 65535, 1 << 40, max - 1, max];
    let (long, longer) = ("k".repeat(90), "k".repeat(91));
    #[rustfmt::skip]
    let texts = [
        "", "\0", "\0\0", "\u{1}", "a", "a\0", "a\0b", "a\u{1}", "ab", "abc", "b", &long, &longer, "z",
        "é", "\u{10ffff}",
    ];
    #[rustfmt::skip]
    let blobs: [&[u8]; KEYS as usize] = [
        &[], &[0], &[0, 0], &[0, 1], &[0, 255], &[1], &[1, 0], &[1, 255], &[127], &[254], &[254, 255],
        &[255], &[255, 0], &[255, 254], &[255, 255], &[255, 255, 255],
    ];
    [
        numbers.map(Value::BigInt),
        texts.map(|text| Value::Text(text.to_owned())),
        blobs.map(|bytes| Value::Blob(bytes.to_vec())),
    ]
});

/// The values of one part of a key, by number.
pub(super) struct KeySpace(Vec<Vec<Value>>);

impl KeySpace {
    pub fn new<'a>(types: impl Iterator<Item = &'a Type>) -> Self {
        let values_of = |of| &KEY_VALUES[KEY_TYPES.iter().position(|t| t == of).unwrap_or(0)];
        let columns: Vec<_> = types.map(values_of).collect();
        let keys = (0..usize::from(KEYS)).map(|key| match columns[..] {
            [] => Vec::new(),
            [only] => vec![only[key].clone()],
            [first, second, ..] => vec![first[key / 4 * 5].clone(), second[key % 4 * 5].clone()],
        });
        Self(keys.collect())
    }

    pub fn values(&self, key: u8) -> &[Value] {
        &self.0[usize::from(key)]
    }

    pub fn number(&self, values: &[Value]) -> Option<u8> {
        self.0.iter().position(|key| key == values).map(|number| number as u8)
    }

    pub fn bounds(&self, (lower, upper): Range) -> (Bound<&[Value]>, Bound<&[Value]>) {
        let values = |edge| match edge {
            Edge::Whole(key) => self.values(key),
            Edge::Prefix(key) => &self.values(key)[..1],
        };
        (lower.map(values), upper.map(values))
    }
}

/// Texts sort as their numbers do. Every other one compresses well.
fn text(number: i64) -> String {
    let len = TEXT_BYTES.get((number / TEXTS_PER_SIZE) as usize).copied().unwrap_or(4);
    let (mut text, mut rng) = (format!("{number:04x}"), fastrand::Rng::with_seed(number as u64));
    text.truncate(len);
    text.extend((4..len).map(|_| if number % 2 == 0 { '.' } else { rng.alphanumeric() }));
    text
}

pub(super) fn cell_value(column: usize, value: i64) -> Value {
    if column == 0 { Value::BigInt(value) } else { Value::Text(text(value)) }
}

pub(super) fn row_of(cells: &Cells) -> Row {
    let cell = |column: usize| Some((COLUMN_NAMES[column], cell_value(column, cells[column]?)));
    (0..COLUMNS).filter_map(cell).collect()
}

/// `None` if no history could have written the row.
pub(super) fn cells_of(row: &Row) -> Option<Cells> {
    let mut cells = Cells::default();
    for (name, value) in row.iter() {
        let column = COLUMN_NAMES.iter().position(|known| *known == name)?;
        let number = match value {
            Value::BigInt(count) => *count,
            Value::Text(text) if text.is_empty() => 0,
            Value::Text(text) => i64::from_str_radix(text.get(..4)?, 16).ok()?,
            _ => return None,
        };
        cells[column] = Some((cell_value(column, number) == *value).then_some(number)?);
    }
    Some(cells)
}
