//! Makes Python's objects of values.

use std::ops::RangeInclusive;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyList, PySet, PyTuple};
use widerow::cql::ResultRow;
use widerow::{Date, Field, Period, Time, Timestamp, Value};

use super::classes;
use crate::fit::MILLIS_PER_DAY;

/// Since 1970, those of Python's years 1 to 9999.
const DAYS: RangeInclusive<i64> = -719_162..=2_932_896;

type Object<'py> = PyResult<Bound<'py, PyAny>>;

#[derive(Clone, Copy)]
enum Form {
    Plain,
    /// For what lies in a set, or in the key of a map.
    Hashable,
}

/// A tuple, or where the result has no fixed `columns` a dict.
pub fn row_of<'py>(py: Python<'py>, row: &ResultRow, columns: Option<&[Field]>) -> Object<'py> {
    let cells = row.iter().map(|(name, value)| Ok((name, or_none(py, value, Form::Plain)?)));
    match columns {
        Some(_) => tuple_of(py, cells.map(|cell: PyResult<_>| Ok(cell?.1))),
        None => dict_of(py, cells),
    }
}

fn or_none<'py>(py: Python<'py>, value: Option<&Value>, form: Form) -> Object<'py> {
    value.map_or_else(|| Ok(py.None().into_bound(py)), |value| object_of(py, value, form))
}

fn object_of<'py>(py: Python<'py>, value: &Value, form: Form) -> Object<'py> {
    let each = |items: &[Value], form| -> PyResult<Vec<_>> {
        items.iter().map(|item| object_of(py, item, form)).collect()
    };
    match (value, form) {
        (Value::List(items) | Value::Vector(items), Form::Plain) => {
            PyList::new(py, each(items, form)?).map(Bound::into_any)
        }
        (Value::List(items) | Value::Vector(items), Form::Hashable) => {
            PyTuple::new(py, each(items, form)?).map(Bound::into_any)
        }
        (Value::Set(items), Form::Plain) => {
            PySet::new(py, each(items, Form::Hashable)?).map(Bound::into_any)
        }
        (Value::Set(items), Form::Hashable) => {
            PyFrozenSet::new(py, each(items, form)?).map(Bound::into_any)
        }
        (Value::Map(entries), _) => {
            let pairs = entries.iter().map(|(key, value)| {
                Ok((object_of(py, key, Form::Hashable)?, object_of(py, value, form)?))
            });
            match form {
                Form::Plain => dict_of(py, pairs),
                Form::Hashable => {
                    tuple_of(py, pairs.map(|pair: PyResult<_>| pair?.into_bound_py_any(py)))
                }
            }
        }
        (Value::Tuple(parts), _) => {
            tuple_of(py, parts.iter().map(|part| or_none(py, part.as_ref(), form)))
        }
        (Value::User(fields), Form::Plain) => dict_of(
            py,
            fields.iter().map(|(name, part)| Ok((&**name, or_none(py, part.as_ref(), form)?))),
        ),
        (Value::User(fields), Form::Hashable) => {
            tuple_of(py, fields.iter().map(|(_, part)| or_none(py, part.as_ref(), form)))
        }
        _ => scalar_of(py, value),
    }
}

/// A time that Python's classes cannot hold comes as its number, which its column takes back.
fn scalar_of<'py>(py: Python<'py>, value: &Value) -> Object<'py> {
    let classes = classes(py)?;
    match *value {
        Value::Boolean(truth) => truth.into_bound_py_any(py),
        Value::TinyInt(number) => number.into_bound_py_any(py),
        Value::SmallInt(number) => number.into_bound_py_any(py),
        Value::Int(number) => number.into_bound_py_any(py),
        Value::BigInt(number) => number.into_bound_py_any(py),
        Value::Varint(number) => number.into_bound_py_any(py),
        Value::BigVarint(ref number) => (&**number).into_bound_py_any(py),
        Value::Float(number) => number.into_bound_py_any(py),
        Value::Double(number) => number.into_bound_py_any(py),
        Value::Text(ref text) => text.into_bound_py_any(py),
        Value::Blob(ref bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Timestamp(Timestamp(millis))
            if DAYS.contains(&millis.div_euclid(MILLIS_PER_DAY)) =>
        {
            classes.epoch.bind(py).add(classes.timedelta.call1(py, (0, 0, 0, millis))?)
        }
        Value::Date(Date(days)) if DAYS.contains(&days.into()) => {
            classes.first_day.bind(py).add(classes.timedelta.call1(py, (days,))?)
        }
        Value::Time(Time(nanoseconds)) if nanoseconds % 1000 == 0 => {
            let (seconds, micros) = (nanoseconds / 1_000_000_000, nanoseconds / 1000 % 1_000_000);
            classes.time.bind(py).call1((seconds / 3600, seconds / 60 % 60, seconds % 60, micros))
        }
        Value::Timestamp(Timestamp(count)) | Value::Time(Time(count)) => {
            count.into_bound_py_any(py)
        }
        Value::Date(Date(days)) => days.into_bound_py_any(py),
        Value::Uuid(uuid) => {
            classes.uuid.bind(py).call1((py.None(), PyBytes::new(py, uuid.as_bytes())))
        }
        Value::Inet(address) => address.into_bound_py_any(py),
        Value::Decimal(ref number) => classes.decimal.bind(py).call1((number.to_string(),)),
        Value::Duration(Period { months, days, nanoseconds }) => {
            classes.duration.bind(py).call1((months, days, nanoseconds))
        }
        _ => value.to_string().into_bound_py_any(py),
    }
}

fn tuple_of<'py>(py: Python<'py>, items: impl Iterator<Item = Object<'py>>) -> Object<'py> {
    PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
}

fn dict_of<'py, K: IntoPyObject<'py>>(
    py: Python<'py>,
    mut entries: impl Iterator<Item = PyResult<(K, Bound<'py, PyAny>)>>,
) -> Object<'py> {
    let dict = PyDict::new(py);
    entries.try_for_each(|entry| entry.and_then(|(key, value)| dict.set_item(key, value)))?;
    Ok(dict.into_any())
}
