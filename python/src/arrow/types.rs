//! Which of Arrow's types stands for which of CQL's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, TimeUnit};
use widerow::{Result, Type, quote_name};

use super::decimals::PRECISION;
use crate::errors::{at, mismatch};
use crate::fit::DURATION_FIELDS;

const EXTENSION: &str = "ARROW:extension:name";
const UUID: &str = "arrow.uuid";
const BOOL8: &str = "arrow.bool8";

#[derive(Clone, Copy, PartialEq)]
pub enum Uuids {
    Native,
    /// For Spark, which has no such type.
    AsText,
}

/// `scales` has one for the decimals in each column.
pub fn schema_of(columns: &[widerow::Field], uuids: Uuids, scales: &[i8]) -> Result<Schema> {
    let field = |(column, &scale): (&widerow::Field, _)| {
        field_of(column.name(), column.value_type(), uuids, scale).map_err(at(column.name()))
    };
    columns.iter().zip(scales).map(field).collect::<Result<Fields>>().map(Schema::new)
}

fn field_of(name: &str, of: &Type, uuids: Uuids, scale: i8) -> Result<Field> {
    // PyArrow cannot hand nested UUIDs on to pandas.
    let inner = |name: &str, of| field_of(name, of, Uuids::AsText, scale);
    let item = |of| inner("item", of).map(Arc::new);
    let data_type = match of {
        Type::Boolean => DataType::Boolean,
        Type::TinyInt => DataType::Int8,
        Type::SmallInt => DataType::Int16,
        Type::Int => DataType::Int32,
        Type::BigInt | Type::Counter => DataType::Int64,
        Type::Float => DataType::Float32,
        Type::Double => DataType::Float64,
        Type::Uuid | Type::TimeUuid if uuids == Uuids::Native => {
            let field = Field::new(name, DataType::FixedSizeBinary(16), true);
            return Ok(
                field.with_metadata(HashMap::from([(EXTENSION.to_owned(), UUID.to_owned())]))
            );
        }
        Type::Varint => DataType::Decimal128(PRECISION, 0),
        Type::Decimal => DataType::Decimal128(PRECISION, scale),
        Type::Text | Type::Ascii | Type::Inet | Type::Uuid | Type::TimeUuid => DataType::Utf8,
        Type::Blob => DataType::Binary,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
        Type::Date => DataType::Date32,
        Type::Time => DataType::Time64(TimeUnit::Nanosecond),
        // Arrow's own interval does not get into Parquet or Spark.
        Type::Duration => DataType::Struct(duration_fields()),
        Type::List(of) | Type::Set(of) => DataType::List(item(of)?),
        Type::Vector(of, len) => {
            DataType::FixedSizeList(item(of)?, (*len).try_into().map_err(mismatch)?)
        }
        Type::Map(key, value) => {
            let pair = [inner("key", key)?.with_nullable(false), inner("value", value)?];
            DataType::Map(
                Field::new_struct("entries", Fields::from_iter(pair), false).into(),
                false,
            )
        }
        Type::Tuple(parts) => {
            let fields = (1..).zip(&**parts).map(|(place, of)| inner(&format!("_{place}"), of));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        Type::User(user) => {
            let fields = user.fields.iter().map(|one| inner(one.name(), one.value_type()));
            DataType::Struct(fields.collect::<Result<_>>()?)
        }
        _ => {
            return Err(mismatch(
                "each of its values has its own type, and Arrow needs one: CAST it",
            ));
        }
    };
    Ok(Field::new(name, data_type, true))
}

fn duration_fields() -> Fields {
    let types = [DataType::Int32, DataType::Int32, DataType::Int64];
    DURATION_FIELDS.into_iter().zip(types).map(|(name, of)| Field::new(name, of, true)).collect()
}

/// The type of a field's values as they are read. `None` for those that are made of others.
pub fn scalar_type_of(field: &Field) -> Option<Type> {
    let is_uuid = is_extension(field, UUID);
    Some(match field.data_type() {
        DataType::Boolean => Type::Boolean,
        DataType::Int8 if is_extension(field, BOOL8) => Type::Boolean,
        DataType::Int8 => Type::TinyInt,
        DataType::Int16 | DataType::UInt8 => Type::SmallInt,
        DataType::Int32 | DataType::UInt16 => Type::Int,
        DataType::Int64 | DataType::UInt32 => Type::BigInt,
        DataType::UInt64 => Type::Varint,
        DataType::Float16 | DataType::Float32 => Type::Float,
        DataType::Float64 => Type::Double,
        DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Type::Text,
        DataType::FixedSizeBinary(16) if is_uuid => Type::Uuid,
        DataType::Binary
        | DataType::LargeBinary
        | DataType::BinaryView
        | DataType::FixedSizeBinary(_) => Type::Blob,
        DataType::Timestamp(..) => Type::Timestamp,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Duration(_) | DataType::Interval(_) => Type::Duration,
        DataType::Decimal32(..)
        | DataType::Decimal64(..)
        | DataType::Decimal128(..)
        | DataType::Decimal256(..) => Type::Decimal,
        DataType::Dictionary(_, values) => {
            return scalar_type_of(&field.clone().with_data_type((**values).clone()));
        }
        DataType::RunEndEncoded(_, values) => return scalar_type_of(values),
        _ => return None,
    })
}

/// As CQL declares a column for it. `name_type` is given the fields of a struct, and names a user type.
pub fn cql_type_of(
    field: &Field,
    name_type: &mut dyn FnMut(&str) -> Result<String>,
) -> Result<String> {
    if let Some(scalar) = scalar_type_of(field) {
        return Ok(scalar.to_string());
    }
    let mut inner = |field: &Field| cql_type_of(field, name_type);
    Ok(match field.data_type() {
        DataType::Dictionary(_, values) => {
            inner(&field.clone().with_data_type((**values).clone()))?
        }
        DataType::RunEndEncoded(_, values) => inner(values)?,
        DataType::FixedSizeList(item, len @ 1..) => format!("vector<{}, {len}>", inner(item)?),
        // Frozen, since an empty collection would otherwise be null.
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => {
            format!("frozen<list<{}>>", inner(item)?)
        }
        DataType::Map(entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            format!("frozen<map<{}, {}>>", inner(key)?, inner(value)?)
        }
        DataType::Struct(fields) if *fields == duration_fields() => Type::Duration.to_string(),
        DataType::Struct(fields) if !fields.is_empty() => {
            let declare =
                |one: &Arc<Field>| Ok(format!("{} {}", quote_name(one.name()), inner(one)?));
            let declared = fields.iter().map(declare).collect::<Result<Vec<_>>>()?;
            format!("frozen<{}>", name_type(&declared.join(", "))?)
        }
        other => return Err(unsupported(other)),
    })
}

pub fn unsupported(data_type: &DataType) -> widerow::Error {
    mismatch(format_args!("CQL has no type for Arrow's {data_type}"))
}

fn is_extension(field: &Field, wanted: &str) -> bool {
    field.metadata().get(EXTENSION).is_some_and(|name| name == wanted)
}

/// Refuses an extension type whose meaning would be lost. Any other loads as the type that stores it.
pub fn check_meaning(field: &Field) -> Result<()> {
    match is_extension(field, "pandas.period") {
        true => Err(mismatch("a pandas Period would become a bare number: use dt.to_timestamp()")),
        false => Ok(()),
    }
}
