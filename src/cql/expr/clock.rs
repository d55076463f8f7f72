//! Instants in expressions: the present one, those in UUIDs, and sums with durations.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use uuid::Uuid;

use crate::error::{Error, Result};
use crate::schema::elements::ListPlace;
use crate::table::Registry;
use crate::value::{
    Date, MILLIS_PER_DAY, Period, Time, Timestamp, Type, Value, add_months, month_of,
};

/// A UUID counts tenths of a microsecond from 1582-10-15.
const TICKS_PER_MILLI: i64 = 10_000;
const MILLIS_BEFORE_1970: i64 = 12_219_292_800_000;
const NANOS_PER_MILLI: i64 = 1_000_000;

/// Tells this process from others that had the same time.
static SALT: LazyLock<u64> = LazyLock::new(|| Uuid::new_v4().as_u64_pair().1);

/// Reserves the places of `len` new items of a list.
pub(crate) fn next_list_place(registry: &Registry, len: usize) -> ListPlace {
    let serial = registry.list_items.fetch_add(len as u64, Relaxed);
    ListPlace(i128::from(registry.store.monotonic_stamp().0) << 64 | i128::from(serial))
}

/// The present, as a value of type `of`. Each `timeuuid` is later than the one before.
pub(crate) fn present(registry: &Registry, of: &Type) -> Result<Value> {
    let micros = registry.store.clock().now_with_stamp().1.parts().0;
    match of {
        Type::TimeUuid => {
            let now = (micros * 10 + MILLIS_BEFORE_1970 * TICKS_PER_MILLI).cast_unsigned();
            registry.last_uuid_time.fetch_max(now, Relaxed);
            let ticks = registry.last_uuid_time.fetch_add(1, Relaxed);
            // The multicast bit says that the node is no real address.
            Ok(time_uuid(ticks.cast_signed(), *SALT | 1 << 40))
        }
        Type::Time => Ok(Value::Time(Time(micros / 1000 % MILLIS_PER_DAY * NANOS_PER_MILLI))),
        _ => at_millis(micros / 1000, of),
    }
}

fn time_uuid(ticks: i64, low: u64) -> Value {
    let ticks = ticks.cast_unsigned();
    let high = ticks << 32 | (ticks >> 16 & 0xffff_0000) | 0x1000 | (ticks >> 48 & 0xfff);
    Value::Uuid(Uuid::from_u64_pair(high, low))
}

/// The lowest `timeuuid` of a millisecond. Its low bytes compare as signed.
pub(super) fn first_uuid(instant: &Value) -> Result<Value> {
    Ok(time_uuid(ticks_of(instant)?, 0x8080_8080_8080_8080))
}

pub(super) fn last_uuid(instant: &Value) -> Result<Value> {
    Ok(time_uuid(ticks_of(instant)? + TICKS_PER_MILLI - 1, 0x7f7f_7f7f_7f7f_7f7f))
}

/// The first tick of a millisecond whose ticks all fit the 60 bits of a UUID.
fn ticks_of(instant: &Value) -> Result<i64> {
    let millis = millis_of(instant).saturating_add(MILLIS_BEFORE_1970);
    match (0..(1 << 60) / TICKS_PER_MILLI).contains(&millis) {
        true => Ok(millis * TICKS_PER_MILLI),
        false => Err(super::failure(format_args!(
            "a timeuuid holds the times from 1582-10-15 to 5236-03-31, and not {instant}"
        ))),
    }
}

fn millis_of(instant: &Value) -> i64 {
    match *instant {
        Value::Timestamp(Timestamp(millis)) | Value::BigInt(millis) => millis,
        Value::Date(Date(days)) => i64::from(days) * MILLIS_PER_DAY,
        Value::Uuid(uuid) => {
            let ticks = (Type::TimeUuid.order_uuid(uuid) >> 64) as i64 & ((1 << 60) - 1);
            ticks / TICKS_PER_MILLI - MILLIS_BEFORE_1970
        }
        _ => 0,
    }
}

fn at_millis(millis: i64, of: &Type) -> Result<Value> {
    Ok(match of {
        Type::Date => Value::Date(Date(
            millis.div_euclid(MILLIS_PER_DAY).try_into().map_err(|_| out_of_range())?,
        )),
        Type::BigInt => Value::BigInt(millis),
        _ => Value::Timestamp(Timestamp(millis)),
    })
}

fn out_of_range() -> Error {
    super::failure("the time is out of range")
}

/// A timestamp, a date or a `timeuuid` as a timestamp, a date or a `bigint`.
pub(super) fn convert_instant(instant: &Value, to: &Type) -> Result<Value> {
    at_millis(millis_of(instant), to)
}

fn plus(millis: i64, [months, days, nanoseconds]: [i64; 3]) -> Result<i64> {
    let day = add_months(millis.div_euclid(MILLIS_PER_DAY), months) + days;
    let within = millis.rem_euclid(MILLIS_PER_DAY) + nanoseconds / NANOS_PER_MILLI;
    let sum = i128::from(day) * i128::from(MILLIS_PER_DAY) + i128::from(within);
    sum.try_into().map_err(|_| out_of_range())
}

/// The type of a result, if the period is no finer than that.
fn check_precision(instant: &Value, period: Period) -> Result<Type> {
    let (of, is_finer) = match instant {
        Value::Date(_) => (Type::Date, period.nanoseconds != 0),
        _ => (Type::Timestamp, period.nanoseconds % NANOS_PER_MILLI != 0),
    };
    match is_finer {
        true => Err(super::failure(format_args!("{period} is finer than a {of}"))),
        false => Ok(of),
    }
}

pub(super) fn shift(instant: &Value, period: Period, symbol: char) -> Result<Value> {
    let of = check_precision(instant, period)?;
    let parts = period.parts().map(|part| if symbol == '-' { part.saturating_neg() } else { part });
    at_millis(plus(millis_of(instant), parts)?, &of)
}

/// The last instant up to `instant` that lies a whole number of periods after `start`.
pub(super) fn floor(instant: &Value, period: Period, start: Option<&Value>) -> Result<Value> {
    if period.is_negative() {
        return Err(Error::invalid("floor takes no negative duration"));
    }
    if let Value::Time(Time(nanoseconds)) = *instant {
        return match period.parts() {
            [0, 0, 0] => Ok(instant.clone()),
            [0, 0, step] if step <= MILLIS_PER_DAY * NANOS_PER_MILLI => {
                Ok(Value::Time(Time(nanoseconds / step * step)))
            }
            _ => Err(Error::invalid("the floor of a time takes at most 24h")),
        };
    }
    let (of, millis) = (check_precision(instant, period)?, millis_of(instant));
    let start = start.map_or(0, millis_of);
    if start > millis {
        return Err(Error::invalid("floor starts after the time that it is given"));
    }
    let [months, days, nanoseconds] = period.parts();
    let step = days * MILLIS_PER_DAY + nanoseconds / NANOS_PER_MILLI;
    if months == 0 {
        let past = millis.abs_diff(start).checked_rem(step.cast_unsigned()).unwrap_or(0);
        return at_millis(millis - past.cast_signed(), &of);
    }
    // Months differ in length, so the count of periods is searched for.
    let after = |count: i64| {
        let rest = i128::from(step) * i128::from(count);
        plus(start, [months * count, 0, 0]).map_or(i128::MAX, |sum| i128::from(sum) + rest)
    };
    let [first, last] = [start, millis].map(|millis| month_of(millis.div_euclid(MILLIS_PER_DAY)));
    let (mut low, mut high) = (0, (last - first) / months);
    while low < high {
        let middle = high - (high - low) / 2;
        if after(middle) <= millis.into() { low = middle } else { high = middle - 1 }
    }
    at_millis(after(low) as i64, &of)
}
