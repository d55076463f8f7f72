//! Gathers one column of a batch, in Arrow's layout.

use std::io::Write;

use arrow_buffer::{BooleanBufferBuilder, Buffer, MutableBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use widerow::{ColumnValues, Date, Period, Time, Timestamp, Value, ValueRef};

use super::decimals::{PRECISION, unscaled};
use crate::errors::{invalid, mismatch};

pub struct Builder {
    data_type: DataType,
    len: usize,
    nulls: NullBufferBuilder,
    values: Values,
}

enum Values {
    Bits(BooleanBufferBuilder),
    /// Each of so many bytes.
    Fixed(MutableBuffer, usize),
    /// Of one scale. The first number that does not fit is kept for the error.
    Decimals(Vec<i128>, i8, Option<Value>),
    /// Where each ends, after a zero. A length that does not fit is refused when the array is checked.
    Bytes(Vec<i32>, Vec<u8>),
    Lists(Vec<i32>, Box<Builder>),
    /// Each of so many items.
    Vectors(Box<Builder>, usize),
    Structs(Vec<Builder>),
}

impl Builder {
    /// For a type of [`schema_of`](super::schema_of).
    pub fn new(data_type: &DataType) -> Self {
        let fixed = |width| Values::Fixed(MutableBuffer::new(0), width);
        let values = match data_type {
            DataType::Boolean => Values::Bits(BooleanBufferBuilder::new(0)),
            DataType::List(item) | DataType::Map(item, _) => {
                Values::Lists(vec![0], Self::new(item.data_type()).into())
            }
            DataType::FixedSizeList(item, len) => {
                Values::Vectors(Self::new(item.data_type()).into(), *len as usize)
            }
            DataType::Struct(fields) => {
                Values::Structs(fields.iter().map(|one| Self::new(one.data_type())).collect())
            }
            DataType::Decimal128(_, scale) => Values::Decimals(Vec::new(), *scale, None),
            DataType::FixedSizeBinary(width) => fixed(*width as usize),
            other => other.primitive_width().map_or(Values::Bytes(vec![0], Vec::new()), fixed),
        };
        Self { data_type: data_type.clone(), len: 0, nulls: NullBufferBuilder::new(0), values }
    }

    /// Adds nulls until it has so many entries.
    #[inline]
    pub fn pad_to(&mut self, len: usize) {
        if self.len < len {
            self.add_nulls(len - self.len);
        }
    }

    fn add_nulls(&mut self, count: usize) {
        self.len += count;
        self.nulls.append_n_nulls(count);
        match &mut self.values {
            Values::Bits(bits) => bits.append_n(count, false),
            Values::Fixed(bytes, width) => bytes.extend_zeros(count * *width),
            Values::Decimals(numbers, ..) => numbers.resize(numbers.len() + count, 0),
            Values::Bytes(ends, _) | Values::Lists(ends, _) => {
                ends.resize(ends.len() + count, ends[ends.len() - 1])
            }
            Values::Vectors(items, len) => items.add_nulls(count * *len),
            Values::Structs(fields) => fields.iter_mut().for_each(|field| field.add_nulls(count)),
        }
    }

    #[inline]
    fn begin_entry(&mut self) {
        self.len += 1;
        self.nulls.append_non_null();
    }

    /// Gives about how many bytes it adds, beyond [`least_bytes`](Self::least_bytes).
    #[inline(always)]
    pub fn push(&mut self, value: ValueRef<'_>) -> usize {
        self.begin_entry();
        match (&mut self.values, value) {
            (Values::Fixed(bytes, _), ValueRef::BigInt(number)) => bytes.push(number),
            (Values::Fixed(bytes, _), ValueRef::Double(number)) => bytes.push(number),
            _ => return self.push_rarer(value),
        }
        0
    }

    /// As [`push`](Self::push) for each value, with the nulls.
    pub fn extend(&mut self, values: &ColumnValues) -> usize {
        let (len, mut added) = (values.iter().len(), 0);
        match (&mut self.values, values.doubles(), values.integers()) {
            (Values::Fixed(bytes, _), Some(doubles), _) => bytes.extend_from_slice(doubles),
            (Values::Fixed(bytes, 8), _, Some(integers)) => bytes.extend_from_slice(integers),
            (Values::Fixed(bytes, 4), _, Some(integers)) => {
                bytes.extend(integers.iter().map(|&number| number as i32))
            }
            (Values::Bytes(ends, bytes), ..) if let Some(texts) = values.texts() => {
                let (start, first) = (bytes.len(), ends.len());
                ends.resize(first + len, 0);
                for (end, text) in ends[first..].iter_mut().zip(texts) {
                    bytes.extend_from_slice(text.as_bytes());
                    *end = bytes.len().try_into().unwrap_or(-1);
                }
                added = bytes.len() - start;
            }
            _ => {
                for value in values.iter() {
                    match value {
                        Some(value) => added += self.push(value),
                        None => self.add_nulls(1),
                    }
                }
                return added;
            }
        }
        self.len += len;
        match values.nulls() {
            Some(nulls) => nulls.iter().for_each(|is_null| self.nulls.append(!is_null)),
            None => self.nulls.append_n_non_nulls(len),
        }
        added
    }

    #[inline(never)]
    fn push_rarer(&mut self, value: ValueRef<'_>) -> usize {
        match (&mut self.values, value) {
            (Values::Fixed(bytes, _), ValueRef::TinyInt(number)) => bytes.push(number),
            (Values::Fixed(bytes, _), ValueRef::SmallInt(number)) => bytes.push(number),
            (Values::Fixed(bytes, _), ValueRef::Int(number) | ValueRef::Date(Date(number))) => {
                bytes.push(number)
            }
            (
                Values::Fixed(bytes, _),
                ValueRef::Timestamp(Timestamp(number))
                | ValueRef::Other(&Value::Time(Time(number))),
            ) => bytes.push(number),
            (Values::Fixed(bytes, _), ValueRef::Float(number)) => bytes.push(number),
            (Values::Fixed(bytes, _), ValueRef::Uuid(uuid)) => {
                bytes.extend_from_slice(uuid.as_bytes())
            }
            (Values::Bits(bits), ValueRef::Boolean(truth)) => bits.append(truth),
            (Values::Decimals(numbers, scale, misfit), _) => match unscaled(value, *scale) {
                Some(number) => numbers.push(number),
                None => _ = misfit.get_or_insert_with(|| value.into()),
            },
            (Values::Bytes(ends, bytes), _) => {
                let start = bytes.len();
                match value {
                    ValueRef::Text(text) => bytes.extend_from_slice(text.as_bytes()),
                    ValueRef::Blob(blob) => bytes.extend_from_slice(blob),
                    other => _ = write!(bytes, "{}", Value::from(other)),
                }
                ends.push(bytes.len().try_into().unwrap_or(-1));
                return bytes.len() - start;
            }
            (_, ValueRef::Other(compound)) => return self.push_parts(compound),
            // It would leave the array too short, which its check finds.
            _ => {}
        }
        0
    }

    fn push_parts(&mut self, value: &Value) -> usize {
        match (&mut self.values, value) {
            (Values::Lists(ends, entries), Value::List(items) | Value::Set(items)) => {
                let bytes: usize = items.iter().map(|item| entries.push(item.as_ref())).sum();
                ends.push(entries.len.try_into().unwrap_or(-1));
                bytes + items.len() * entries.least_bytes()
            }
            (Values::Lists(ends, entries), Value::Map(pairs)) => {
                let push = |(key, value): &(Value, Value)| {
                    entries.begin_entry();
                    entries.push_fields([Some(key), Some(value)].into_iter())
                };
                let bytes: usize = pairs.iter().map(push).sum();
                ends.push(entries.len.try_into().unwrap_or(-1));
                bytes + pairs.len() * entries.least_bytes()
            }
            (Values::Vectors(entries, _), Value::Vector(items)) => {
                items.iter().map(|item| entries.push(item.as_ref())).sum()
            }
            (_, Value::Tuple(parts)) => self.push_fields(parts.iter().map(Option::as_ref)),
            (_, Value::User(parts)) => {
                self.push_fields(parts.iter().map(|(_, part)| part.as_ref()))
            }
            (_, &Value::Duration(Period { months, days, nanoseconds })) => {
                let parts = [Value::Int(months), Value::Int(days), Value::BigInt(nanoseconds)];
                self.push_fields(parts.iter().map(Some))
            }
            _ => 0,
        }
    }

    fn push_fields<'v>(&mut self, parts: impl Iterator<Item = Option<&'v Value>>) -> usize {
        let Values::Structs(fields) = &mut self.values else { return 0 };
        let given = fields
            .iter_mut()
            .zip(parts)
            .filter_map(|(field, part)| Some(field.push(part?.as_ref())));
        let bytes = given.sum();
        fields.iter_mut().for_each(|field| field.pad_to(self.len));
        bytes
    }

    /// What any entry takes, even a null.
    pub fn least_bytes(&self) -> usize {
        match &self.values {
            Values::Bits(_) => 1,
            Values::Fixed(_, width) => *width,
            Values::Decimals(..) => size_of::<i128>(),
            Values::Bytes(..) | Values::Lists(..) => size_of::<i32>(),
            Values::Vectors(items, len) => items.least_bytes().saturating_mul(*len),
            Values::Structs(fields) => {
                fields.iter().map(Self::least_bytes).fold(0, usize::saturating_add)
            }
        }
    }

    /// `remedy` is what to select in place of a column with a number that does not fit.
    pub fn finish(mut self, remedy: &str) -> widerow::Result<ArrayData> {
        let (buffers, children) = match self.values {
            Values::Bits(mut bits) => (vec![bits.finish().into_inner()], Vec::new()),
            Values::Fixed(bytes, _) => (vec![bytes.into()], Vec::new()),
            Values::Decimals(numbers, _, None) => (vec![Buffer::from_vec(numbers)], Vec::new()),
            Values::Decimals(_, scale, Some(number)) => {
                let number = number.to_string();
                let more = if number.len() > 60 { "..." } else { "" };
                return Err(mismatch(format_args!(
                    "Arrow's decimal({PRECISION}, {scale}) cannot hold {number:.60}{more}: select {remedy}"
                )));
            }
            Values::Bytes(ends, bytes) => {
                (vec![Buffer::from_vec(ends), Buffer::from_vec(bytes)], Vec::new())
            }
            Values::Lists(ends, items) => (vec![Buffer::from_vec(ends)], vec![*items]),
            Values::Vectors(items, _) => (Vec::new(), vec![*items]),
            Values::Structs(fields) => (Vec::new(), fields),
        };
        let children =
            children.into_iter().map(|child| child.finish(remedy)).collect::<Result<_, _>>()?;
        let data = ArrayData::builder(self.data_type).len(self.len).nulls(self.nulls.finish());
        data.buffers(buffers).child_data(children).build().map_err(unfit)
    }
}

pub fn unfit(cause: ArrowError) -> widerow::Error {
    invalid(format_args!("the rows do not fit Arrow: {cause}"))
}
