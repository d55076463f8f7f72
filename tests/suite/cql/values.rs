//! Values as text.

use widerow::{Date, ErrorKind, Timestamp, Type, Uuid, Value};

#[test]
fn text_is_read_and_written_as_cassandra_spells_it() {
    for (of, text, written) in [
        (Type::Boolean, "TRUE", "true"),
        (Type::Int, "-007", "-7"),
        (Type::Float, "0.1", "0.1"),
        (Type::Float, "33554433", "3.3554432E7"),
        (Type::Double, "100", "100.0"),
        (Type::Double, "0.001", "0.001"),
        (Type::Double, "0.0001", "1.0E-4"),
        (Type::Double, "-0", "-0.0"),
        (Type::Double, "-infinity", "-Infinity"),
        (Type::Double, "nan", "NaN"),
        (Type::Blob, "0XC0ffEE", "0xc0ffee"),
        (Type::Date, "2024-02-29", "2024-02-29"),
        (Type::Date, "-0001-01-01", "-0001-01-01"),
        (Type::Timestamp, "-1", "1969-12-31 23:59:59.999Z"),
        (Type::Timestamp, "2030-07-04", "2030-07-04 00:00:00.000Z"),
        (Type::Timestamp, "2030-07-04+0200", "2030-07-03 22:00:00.000Z"),
        (Type::Timestamp, "2030-07-04 1:02 -05:30", "2030-07-04 06:32:00.000Z"),
        (Type::Timestamp, "2030-07-04T01:02:03.4 UTC", "2030-07-04 01:02:03.400Z"),
        (Type::Timestamp, "1969-12-31 23:59:59.9995", "1969-12-31 23:59:59.999Z"),
        (Type::Timestamp, "9223372036854775807", "+292278994-08-17 07:12:55.807Z"),
    ] {
        assert_eq!(Value::parse(&of, text).unwrap().to_string(), written);
    }
}

#[test]
fn text_that_could_be_misread_is_refused_with_the_reason() {
    for (of, text, reason) in [
        (Type::Boolean, "1", "expected true or false"),
        (Type::TinyInt, "128", "expected -128 to 127"),
        (Type::Int, "1.0", "expected a whole number"),
        (Type::Int, "", "expected a whole number"),
        (Type::Float, "1e39", "out of range"),
        (Type::Double, "1e309", "out of range"),
        (Type::Double, "1,5", "expected a number"),
        (Type::Blob, "0xabc", "pairs of hexadecimal digits"),
        (Type::Date, "20300704", "expected YYYY-MM-DD"),
        (Type::Date, "2100-02-29", "no such day"),
        (Type::Date, "2030-07-04 10:00", "expected YYYY-MM-DD"),
        (Type::Date, "+5881580-07-12", "out of range"),
        (Type::Timestamp, "2030-04-31 10:00", "no such day"),
        (Type::Timestamp, "2030-07-04 23:59:60", "no such time"),
        (Type::Timestamp, "2030-07-04 10:00 PST", "expected YYYY-MM-DD"),
        (Type::Timestamp, "30-07-04", "expected YYYY-MM-DD"),
        (Type::Uuid, "0123456789abcdef0123456789abcdef", "8-4-4-4-12"),
        (Type::TimeUuid, "01234567-89ab-4def-8123-456789abcdef", "version 1"),
    ] {
        let error = Value::parse(&of, text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn every_value_is_read_back_from_its_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let extremes = [i64::MIN, i64::MAX, i32::MIN.into(), i32::MAX.into(), 0];
    let spread = (0..20_000).map(|_| random.i64(..) >> random.u32(..64));
    for bits in extremes.into_iter().chain(spread) {
        for value in [
            Value::Timestamp(Timestamp(bits)),
            Value::Date(Date(bits as i32)),
            Value::Double(f64::from_bits(bits as u64)),
            Value::Float(f32::from_bits(bits as u32)),
            Value::Blob(bits.to_be_bytes().into()),
            Value::Uuid(Uuid::from_u128(bits as u128)),
        ] {
            let read =
                Value::parse(&value.as_ref().value_type().unwrap(), &value.to_string()).unwrap();
            // By `Debug`, under which NaN equals itself and the two zeros differ.
            assert_eq!(format!("{read:?}"), format!("{value:?}"));
        }
    }
}

#[test]
fn a_value_is_padded_but_never_cut() {
    let value = Value::Double(123.5);
    assert_eq!(format!("{value:*>7}|{value:>7.2}|{value:6.1}|"), "**123.5|  123.5|123.5 |");
}

#[test]
fn instants_and_days_print_and_parse() {
    let instant: widerow::Timestamp = "2026-03-01 10:00".parse().unwrap();
    assert_eq!(format!("{instant} {}", instant.date()), "2026-03-01 10:00:00.000Z 2026-03-01");
    assert_eq!("2026-03-01".parse::<widerow::Date>().unwrap(), instant.date());
    assert!("Sunday".parse::<widerow::Date>().unwrap_err().to_string().contains("Sunday"));
}
