use std::cmp::Ordering;

use uuid::Uuid;

use super::*;
use crate::schema::Role;
use crate::value::{Date, Timestamp, Type, Value};

fn layout(partition: &[Type], descending: bool, token_order: bool) -> KeyLayout {
    let role = if descending { Role::Descending } else { Role::Partition };
    let partition = partition.iter().map(|of| Column::of_key("k", of.clone(), role)).collect();
    KeyLayout { partition, clustering: Vec::new(), token_order }
}

fn encode(layout: &KeyLayout, values: &[Value]) -> EncodedKey {
    let mut key = EncodedKey::default();
    layout.encode_partition::<Vec<Value>>(&values, &mut key).unwrap();
    key
}

fn uuids(texts: &[&str]) -> Vec<Value> {
    texts.iter().map(|text| Uuid::parse_str(text).unwrap().into()).collect()
}

/// For each type, values in Cassandra's order.
fn ascending() -> Vec<(Type, Vec<Value>)> {
    fn all<T: Into<Value> + Clone>(values: &[T]) -> Vec<Value> {
        values.iter().cloned().map(Into::into).collect()
    }
    let blobs: [&[u8]; 9] = [&[], &[0], &[0, 0], &[0, 1], &[1], &[1, 0], &[2], &[255], &[255, 255]];
    let doubles = [f64::NEG_INFINITY, -1.5, -1e-30, -0.0, 0.0, 1e-30, 2.0, f64::INFINITY, f64::NAN];
    vec![
        (Type::Boolean, all(&[false, true])),
        (Type::TinyInt, all(&[i8::MIN, -1, 0, 1, i8::MAX])),
        (Type::SmallInt, all(&[i16::MIN, -256, -1, 0, 255, i16::MAX])),
        (Type::Int, all(&[i32::MIN, -1, 0, 1, i32::MAX])),
        (Type::BigInt, all(&[i64::MIN, -1, 0, 1, i64::MAX])),
        (Type::Varint, all(&[i128::MIN, -129, -128, -1, 0, 127, 128, 1 << 64, i128::MAX])),
        (Type::Float, all(&doubles.map(|double| double as f32))),
        (Type::Double, all(&doubles)),
        (Type::Text, all(&["", "\0", "a", "a\0", "a\u{1}", "aa", "z", "é"])),
        (Type::Blob, all(&blobs)),
        (Type::Timestamp, all(&[i64::MIN, -1, 0, i64::MAX].map(Timestamp))),
        (Type::Date, all(&[i32::MIN, -1, 0, i32::MAX].map(Date))),
        (
            Type::Uuid,
            uuids(&[
                "ffffffff-0000-1000-8000-000000000000",
                "00000000-0001-1000-8000-000000000000",
                "00000000-0000-1001-8000-000000000000",
                "00000000-0000-4fff-8000-000000000000",
                "12345678-9abc-4def-0000-000000000000",
                "12345678-9abc-4def-8000-000000000000",
                "00000000-0000-7000-8000-000000000000",
            ]),
        ),
        (
            Type::TimeUuid,
            uuids(&[
                "ffffffff-0000-1000-8080-000000000000",
                "ffffffff-0000-1000-8000-000000000000",
                "12345678-9abc-1def-8000-000000000000",
            ]),
        ),
    ]
}

#[test]
fn bytes_sort_as_values_do_whatever_column_follows() {
    for (of, values) in ascending() {
        for (descending, expected) in [(false, Ordering::Less), (true, Ordering::Greater)] {
            let layout = layout(&[of.clone(), Type::Int], descending, false);
            for pair in values.windows(2) {
                let low = encode(&layout, &[pair[0].clone(), i32::MAX.into()]);
                let high = encode(&layout, &[pair[1].clone(), i32::MIN.into()]);
                assert_eq!(low.bytes.cmp(&high.bytes), expected, "{pair:?}");
            }
        }
    }
}

#[test]
fn keys_decode_to_their_values_and_sizes() {
    for (of, values) in ascending() {
        for (descending, token_order) in [(false, false), (true, false), (false, true)] {
            let layout = layout(&[of.clone(), of.clone()], descending, token_order);
            for value in &values {
                let given = [value.clone(), value.clone()];
                let key = encode(&layout, &given);
                let decoded: Vec<Value> = layout.decode_partition(key.as_row_key()).unwrap();
                // As text, so that NaN equals itself and the zeros differ.
                assert_eq!(format!("{decoded:?}"), format!("{given:?}"));
                assert_eq!(layout.user_bytes(key.as_row_key()), key.user_bytes);
            }
        }
    }
}

#[test]
fn tokens_are_those_that_cassandra_5_gives() {
    let token = |values: &[Value]| {
        let types: Vec<_> =
            values.iter().map(|value| value.as_ref().value_type().unwrap()).collect();
        token::of::<Vec<Value>>(&layout(&types, false, true).partition, &values).unwrap()
    };
    assert_eq!(token(&[0.into()]), -3485513579396041028);
    assert_eq!(token(&[1.into()]), -4069959284402364209);
    assert_eq!(token(&[(-1).into()]), 7297452126230313552);
    assert_eq!(token(&[128.into()]), -9081975895656599623);
    assert_eq!(token(&["é".into()]), 5461403030378599040);
    assert_eq!(token(&[1.into(), "x".into()]), 746584927563629270);
}
