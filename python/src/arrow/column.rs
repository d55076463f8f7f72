//! Reads one of Arrow's arrays, of any type, as values.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, OffsetSizeTrait};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, Field, IntervalUnit, TimeUnit};
use widerow::{
    BigInt, Date, Decimal, Period, Result, Time, Timestamp, Type, Uuid, Value, ValueRef,
};

use super::types::{check_meaning, scalar_type_of, unsupported};
use crate::fit::{fit, period_of_nanoseconds};

/// Writes a row's value in its place, unless it is null.
pub type Lend<'a> = Box<dyn Fn(usize, &mut Option<ValueRef<'a>>) + 'a>;
/// Gives a row's value, or `None` for null.
pub type Make<'a> = Box<dyn Fn(usize) -> Result<Option<Value>> + 'a>;

pub enum Column<'a> {
    /// Its values are borrowed from the array as they lie, which cannot fail.
    Lent(Lend<'a>),
    Made(Make<'a>),
}

impl<'a> Column<'a> {
    pub fn value(&self, row: usize) -> Result<Option<Value>> {
        match self {
            Self::Lent(lend) => {
                let mut value = None;
                lend(row, &mut value);
                Ok(value.map(Value::from))
            }
            Self::Made(make) => make(row),
        }
    }

    fn lent(array: &'a dyn Array, value: impl Fn(usize) -> ValueRef<'a> + 'a) -> Self {
        let nulls = array.nulls();
        Self::Lent(Box::new(move |row, place| {
            if nulls.is_none_or(|nulls| nulls.is_valid(row)) {
                *place = Some(value(row));
            }
        }))
    }

    fn made(array: &'a dyn Array, value: impl Fn(usize) -> Result<Value> + 'a) -> Self {
        Self::Made(Box::new(move |row| array.is_valid(row).then(|| value(row)).transpose()))
    }

    fn lent_number<T: ArrowPrimitiveType>(
        array: &'a dyn Array,
        value: impl Fn(T::Native) -> ValueRef<'a> + 'a,
    ) -> Self {
        let numbers = array.as_primitive::<T>().values();
        Self::lent(array, move |row| value(numbers[row]))
    }

    fn made_number<T: ArrowPrimitiveType>(
        array: &'a dyn Array,
        value: impl Fn(T::Native) -> Result<Value> + 'a,
    ) -> Self {
        let numbers = array.as_primitive::<T>().values();
        Self::made(array, move |row| value(numbers[row]))
    }

    pub fn of(field: &Field, array: &'a dyn Array) -> Result<Self> {
        macro_rules! lent {
            ($array:expr, $variant:expr) => {{
                let typed = $array;
                Self::lent(array, move |row| $variant(typed.value(row)))
            }};
        }
        check_meaning(field)?;
        Ok(match array.data_type() {
            DataType::Null => Self::Lent(Box::new(|_, _| ())),
            DataType::Boolean => lent!(array.as_boolean(), ValueRef::Boolean),
            DataType::Int8 if scalar_type_of(field) == Some(Type::Boolean) => {
                Self::lent_number::<Int8Type>(array, |byte| ValueRef::Boolean(byte != 0))
            }
            DataType::Int8 => Self::lent_number::<Int8Type>(array, ValueRef::TinyInt),
            DataType::Int16 => Self::lent_number::<Int16Type>(array, ValueRef::SmallInt),
            DataType::Int32 => Self::lent_number::<Int32Type>(array, ValueRef::Int),
            DataType::Int64 => Self::lent_number::<Int64Type>(array, ValueRef::BigInt),
            DataType::UInt8 => {
                Self::lent_number::<UInt8Type>(array, |n| ValueRef::SmallInt(n.into()))
            }
            DataType::UInt16 => Self::lent_number::<UInt16Type>(array, |n| ValueRef::Int(n.into())),
            DataType::UInt32 => {
                Self::lent_number::<UInt32Type>(array, |n| ValueRef::BigInt(n.into()))
            }
            DataType::UInt64 => {
                Self::lent_number::<UInt64Type>(array, |n| ValueRef::Varint(n.into()))
            }
            DataType::Float16 => {
                Self::lent_number::<Float16Type>(array, |n| ValueRef::Float(n.into()))
            }
            DataType::Float32 => Self::lent_number::<Float32Type>(array, ValueRef::Float),
            DataType::Float64 => Self::lent_number::<Float64Type>(array, ValueRef::Double),
            DataType::Utf8 => lent!(array.as_string::<i32>(), text_or_blob),
            DataType::LargeUtf8 => lent!(array.as_string::<i64>(), text_or_blob),
            DataType::Utf8View => lent!(array.as_string_view(), text_or_blob),
            DataType::Binary => lent!(array.as_binary::<i32>(), ValueRef::Blob),
            DataType::LargeBinary => lent!(array.as_binary::<i64>(), ValueRef::Blob),
            DataType::BinaryView => lent!(array.as_binary_view(), ValueRef::Blob),
            DataType::FixedSizeBinary(_) if scalar_type_of(field) == Some(Type::Uuid) => {
                lent!(array.as_fixed_size_binary(), |bytes| ValueRef::Uuid(
                    Uuid::from_slice(bytes).unwrap_or_default()
                ))
            }
            DataType::FixedSizeBinary(_) => lent!(array.as_fixed_size_binary(), ValueRef::Blob),
            DataType::Decimal32(_, scale) => {
                Self::made_number::<Decimal32Type>(array, |n| decimal(n.into(), *scale))
            }
            DataType::Decimal64(_, scale) => {
                Self::made_number::<Decimal64Type>(array, |n| decimal(n.into(), *scale))
            }
            DataType::Decimal128(_, scale) => {
                Self::made_number::<Decimal128Type>(array, |n| decimal(n.into(), *scale))
            }
            DataType::Decimal256(_, scale) => Self::made_number::<Decimal256Type>(array, |n| {
                decimal(BigInt::from_signed_bytes_le(&n.to_le_bytes()), *scale)
            }),
            other if other.is_temporal() => Self::of_times(array)?,
            _ => Self::of_nested(field, array)?,
        })
    }

    fn of_times(array: &'a dyn Array) -> Result<Self> {
        use TimeUnit::*;
        let instant = |millis| ValueRef::Timestamp(Timestamp(millis));
        let time = |count: i64, each: i64| Ok(Value::Time(Time(count.saturating_mul(each))));
        let span = |count: i64, each: i128| period_of_nanoseconds(i128::from(count) * each);
        let period =
            |months, days, nanoseconds| Ok(Value::Duration(Period { months, days, nanoseconds }));
        Ok(match array.data_type() {
            DataType::Timestamp(Second, _) => {
                Self::lent_number::<TimestampSecondType>(array, move |n| {
                    instant(n.saturating_mul(1000))
                })
            }
            DataType::Timestamp(Millisecond, _) => {
                Self::lent_number::<TimestampMillisecondType>(array, instant)
            }
            DataType::Timestamp(Microsecond, _) => {
                Self::lent_number::<TimestampMicrosecondType>(array, move |n| {
                    instant(n.div_euclid(1000))
                })
            }
            DataType::Timestamp(Nanosecond, _) => {
                Self::lent_number::<TimestampNanosecondType>(array, move |n| {
                    instant(n.div_euclid(1_000_000))
                })
            }
            DataType::Date32 => {
                Self::lent_number::<Date32Type>(array, |days| ValueRef::Date(Date(days)))
            }
            DataType::Date64 => Self::made_number::<Date64Type>(array, |millis| {
                fit(Timestamp(millis).into(), &Type::Date)
            }),
            DataType::Time32(Second) => {
                Self::made_number::<Time32SecondType>(array, move |n| time(n.into(), 1_000_000_000))
            }
            DataType::Time32(Millisecond) => {
                Self::made_number::<Time32MillisecondType>(array, move |n| {
                    time(n.into(), 1_000_000)
                })
            }
            DataType::Time64(Microsecond) => {
                Self::made_number::<Time64MicrosecondType>(array, move |n| time(n, 1000))
            }
            DataType::Time64(Nanosecond) => {
                Self::made_number::<Time64NanosecondType>(array, move |n| time(n, 1))
            }
            DataType::Duration(Second) => {
                Self::made_number::<DurationSecondType>(array, move |n| span(n, 1_000_000_000))
            }
            DataType::Duration(Millisecond) => {
                Self::made_number::<DurationMillisecondType>(array, move |n| span(n, 1_000_000))
            }
            DataType::Duration(Microsecond) => {
                Self::made_number::<DurationMicrosecondType>(array, move |n| span(n, 1000))
            }
            DataType::Duration(Nanosecond) => {
                Self::made_number::<DurationNanosecondType>(array, move |n| span(n, 1))
            }
            DataType::Interval(IntervalUnit::YearMonth) => {
                Self::made_number::<IntervalYearMonthType>(array, move |months| {
                    period(months, 0, 0)
                })
            }
            DataType::Interval(IntervalUnit::DayTime) => {
                Self::made_number::<IntervalDayTimeType>(array, move |n| {
                    period(0, n.days, i64::from(n.milliseconds) * 1_000_000)
                })
            }
            DataType::Interval(IntervalUnit::MonthDayNano) => {
                Self::made_number::<IntervalMonthDayNanoType>(array, move |n| {
                    period(n.months, n.days, n.nanoseconds)
                })
            }
            other => return Err(unsupported(other)),
        })
    }

    fn of_nested(field: &Field, array: &'a dyn Array) -> Result<Self> {
        let list = |item: &Field,
                    items: &'a dyn Array,
                    extent: Box<dyn Fn(usize) -> Range<usize> + 'a>| {
            let items = Self::of(item, items)?;
            Ok(Self::made(array, move |row| {
                extent(row).map(|at| items.value(at)).collect::<Result<_>>().map(Value::Tuple)
            }))
        };
        macro_rules! list {
            ($item:expr, $typed:expr, $extents:ident($($part:ident),*)) => {{
                let typed = $typed;
                list($item, typed.values(), $extents($(typed.$part()),*))
            }};
        }
        match array.data_type() {
            DataType::List(item) => list!(item, array.as_list::<i32>(), between(value_offsets)),
            DataType::LargeList(item) => {
                list!(item, array.as_list::<i64>(), between(value_offsets))
            }
            DataType::ListView(item) => {
                list!(item, array.as_list_view::<i32>(), sized(value_offsets, value_sizes))
            }
            DataType::LargeListView(item) => {
                list!(item, array.as_list_view::<i64>(), sized(value_offsets, value_sizes))
            }
            DataType::Map(entries, _) => {
                list(entries, array.as_map().entries(), between(array.as_map().value_offsets()))
            }
            DataType::FixedSizeList(item, len) => {
                let len = len.as_usize();
                list(
                    item,
                    array.as_fixed_size_list().values(),
                    Box::new(move |row| row * len..(row + 1) * len),
                )
            }
            DataType::Struct(fields) => {
                let parts = fields.iter().zip(array.as_struct().columns());
                let parts = parts.map(|(field, part)| {
                    Ok((Arc::<str>::from(field.name().as_str()), Self::of(field, part)?))
                });
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(Self::made(array, move |row| {
                    let fields =
                        parts.iter().map(|(name, part)| Ok((name.clone(), part.value(row)?)));
                    fields.collect::<Result<_>>().map(Value::User)
                }))
            }
            DataType::Dictionary(_, of_values) => {
                let (dictionary, nulls) = (array.as_any_dictionary(), array.nulls());
                let keys = if dictionary.values().is_empty() {
                    Vec::new()
                } else {
                    dictionary.normalized_keys()
                };
                let values = Self::of(
                    &field.clone().with_data_type((**of_values).clone()),
                    dictionary.values(),
                )?;
                Ok(values.through(move |row| {
                    keys.get(row).copied().filter(|_| nulls.is_none_or(|nulls| nulls.is_valid(row)))
                }))
            }
            DataType::RunEndEncoded(ends, values) => match ends.data_type() {
                DataType::Int16 => Self::of_runs::<Int16Type>(values, array),
                DataType::Int32 => Self::of_runs::<Int32Type>(values, array),
                _ => Self::of_runs::<Int64Type>(values, array),
            },
            other => Err(unsupported(other)),
        }
    }

    fn of_runs<T: RunEndIndexType>(values: &Field, array: &'a dyn Array) -> Result<Self> {
        let runs = array.as_run::<T>();
        Ok(Self::of(values, runs.values())?.through(|row| Some(runs.get_physical_index(row))))
    }

    /// The column whose rows are those of this one that `place` picks.
    fn through(self, place: impl Fn(usize) -> Option<usize> + 'a) -> Self {
        match self {
            Self::Lent(lend) => Self::Lent(Box::new(move |row, to| {
                place(row).into_iter().for_each(|row| lend(row, to))
            })),
            Self::Made(make) => Self::Made(Box::new(move |row| place(row).map_or(Ok(None), &make))),
        }
    }
}

/// Nothing checks an imported array. What is not UTF-8 becomes a blob, which a column of text refuses.
fn text_or_blob(text: &str) -> ValueRef<'_> {
    str::from_utf8(text.as_bytes()).map_or(ValueRef::Blob(text.as_bytes()), ValueRef::Text)
}

fn decimal(unscaled: BigInt, scale: i8) -> Result<Value> {
    Ok(Decimal { unscaled, scale: scale.into() }.into())
}

fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Box<dyn Fn(usize) -> Range<usize> + '_> {
    Box::new(|row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn sized<'a, O: OffsetSizeTrait>(
    starts: &'a [O],
    sizes: &'a [O],
) -> Box<dyn Fn(usize) -> Range<usize> + 'a> {
    Box::new(|row| starts[row].as_usize()..(starts[row] + sizes[row]).as_usize())
}
