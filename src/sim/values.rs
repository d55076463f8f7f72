//! Turns the small numbers of a history into keys and cells that are awkward to store, and back.

use std::ops::Bound;
use std::sync::LazyLock;

use super::history::{Edge, Range};
use super::layout::{Cells, Column, ColumnType, Element, KEYS};
use crate::{Row, Type, Value};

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

/// The values of a key of two columns, for each pair of types.
static KEY_PAIRS: LazyLock<[[Vec<Vec<Value>>; 3]; 3]> = LazyLock::new(|| {
    let pairs = |first: &[Value], second: &[Value]| {
        let pair = |key: usize| vec![first[key / 4 * 5].clone(), second[key % 4 * 5].clone()];
        (0..usize::from(KEYS)).map(pair).collect()
    };
    KEY_VALUES.each_ref().map(|first| KEY_VALUES.each_ref().map(|second| pairs(first, second)))
});

/// The values of one part of a key, by number.
#[derive(Clone, Copy)]
pub(super) enum KeySpace {
    None,
    One(&'static [Value]),
    Two(&'static [Vec<Value>]),
}

impl KeySpace {
    pub fn new<'a>(types: impl Iterator<Item = &'a Type>) -> Self {
        let mut places =
            types.map(|of| KEY_TYPES.iter().position(|known| known == of).unwrap_or(0));
        match (places.next(), places.next()) {
            (None, _) => Self::None,
            (Some(only), None) => Self::One(&KEY_VALUES[only]),
            (Some(first), Some(second)) => Self::Two(&KEY_PAIRS[first][second]),
        }
    }

    pub fn values(&self, key: u8) -> &'static [Value] {
        match *self {
            Self::None => &[],
            Self::One(values) => std::slice::from_ref(&values[usize::from(key)]),
            Self::Two(pairs) => &pairs[usize::from(key)],
        }
    }

    pub fn number(&self, values: &[Value]) -> Option<u8> {
        (0..KEYS).find(|&key| self.values(key) == values)
    }

    pub fn bounds(&self, (lower, upper): Range) -> (Bound<&[Value]>, Bound<&[Value]>) {
        let values = |edge| match edge {
            Edge::Whole(key) => self.values(key),
            Edge::Prefix(key) => &self.values(key)[..1],
        };
        (lower.map(values), upper.map(values))
    }
}

/// By number. Texts sort as their numbers do, and every other one compresses well.
static TEXTS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let text = |number: i64| {
        let len = TEXT_BYTES[(number / TEXTS_PER_SIZE) as usize];
        // The databases of format 1 hold these texts, so they must not depend on another crate's random numbers.
        let mut state = number as u64;
        let mut noise = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            char::from(b'0' + (state >> 58) as u8)
        };
        let mut text = format!("{number:04x}");
        text.truncate(len);
        text.extend((4..len).map(|_| if number % 2 == 0 { '.' } else { noise() }));
        text
    };
    (0..TEXT_BYTES.len() as i64 * TEXTS_PER_SIZE).map(text).collect()
});

pub(super) fn text(number: i64) -> Value {
    Value::Text(TEXTS[number as usize].clone())
}

fn number_of_text(value: &Value) -> Option<i64> {
    let Value::Text(text) = value else { return None };
    let number =
        if text.is_empty() { 0 } else { usize::from_str_radix(text.get(..4)?, 16).ok()? };
    (TEXTS.get(number)? == text).then_some(number as i64)
}

/// `None` without entries.
pub(super) fn value_of(
    column: Column,
    entries: impl IntoIterator<Item = (i64, i64)>,
) -> Option<Value> {
    let mut entries = entries.into_iter().peekable();
    let &(_, first) = entries.peek()?;
    Some(match column.of_type() {
        ColumnType::Number => Value::BigInt(first),
        ColumnType::Text => text(first),
        ColumnType::Set => Value::Set(entries.map(|(key, _)| Value::BigInt(key)).collect()),
        ColumnType::Map => {
            Value::Map(entries.map(|(key, value)| (Value::BigInt(key), text(value))).collect())
        }
        ColumnType::List => Value::List(entries.map(|(_, value)| text(value)).collect()),
    })
}

/// Each column of a row, with its entries.
pub(super) fn columns_of(
    cells: &[Element],
) -> impl Iterator<Item = (Column, impl Iterator<Item = (i64, i64)>)> {
    let columns = cells.chunk_by(|one, next| one.column == next.column);
    columns.map(|all| (all[0].column, all.iter().map(|element| (element.key, element.value))))
}

pub(super) fn row_of(cells: &[Element]) -> Row {
    columns_of(cells)
        .filter_map(|(column, entries)| Some((column.name(), value_of(column, entries)?)))
        .collect()
}

/// `None` if no history could have written these values.
pub(super) fn cells_of<'a>(values: impl Iterator<Item = (&'a str, &'a Value)>) -> Option<Cells> {
    let number =
        |value: &Value| if let Value::BigInt(number) = value { Some(*number) } else { None };
    let mut cells = Cells::new();
    for (name, value) in values {
        let column = Column::named(name)?;
        let mut add = |key: Option<i64>, value: Option<i64>| {
            cells.push(Element { column, key: key?, value: value? });
            Some(())
        };
        match (column.of_type(), value) {
            (ColumnType::Number, _) => add(Some(0), number(value)),
            (ColumnType::Text, _) => add(Some(0), number_of_text(value)),
            (ColumnType::Set, Value::Set(items)) => {
                items.iter().try_for_each(|item| add(number(item), Some(0)))
            }
            (ColumnType::Map, Value::Map(entries)) => {
                entries.iter().try_for_each(|(key, value)| add(number(key), number_of_text(value)))
            }
            (ColumnType::List, Value::List(items)) => items
                .iter()
                .zip(0..)
                .try_for_each(|(item, position)| add(Some(position), number_of_text(item))),
            _ => None,
        }?;
    }
    // The sort is stable, so elements that came in a wrong order stay so.
    cells.sort_by_key(|element| element.column);
    Some(cells)
}
