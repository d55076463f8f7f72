//! Makes values of Python's objects.

use std::cell::Cell;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    IntoPyDict, PyBool, PyByteArray, PyBytes, PyFloat, PyFrozenSet, PyInt, PyList, PyMapping,
    PyMemoryView, PySet, PyString, PyTuple,
};
use widerow::cql::Param;
use widerow::{BigInt, Date, Field, Period, Time, Timestamp, Type, Uuid, Value};

use super::classes;
use crate::errors::{Failure, Result, at, invalid, mismatch};
use crate::fit::{fit, is_rounded, period_of_nanoseconds};

/// No type is nested deeper, so this only stops an object that holds itself.
const MAX_DEPTH: usize = 80;

/// `values` is a list or a tuple in the order of the markers, or a mapping from their names.
/// `allow_rounding` gets the place of each value that its type does not hold exactly.
pub fn params_of(
    values: &Bound<'_, PyAny>,
    markers: &[Field],
    allow_rounding: impl Fn(usize) -> widerow::Result<()>,
) -> Result<Vec<Param>> {
    let given: Vec<_> = match values {
        list if list.is_instance_of::<PyTuple>() || list.is_instance_of::<PyList>() => {
            list.extract()?
        }
        named if let Ok(named) = named.cast::<PyMapping>() => {
            let find = |name: &str| {
                if named.contains(name)? {
                    return Ok(named.get_item(name)?);
                }
                // CQL has folded `:userId` to lower case.
                let is_alike = |key: &Bound<'_, PyAny>| {
                    key.extract::<String>().is_ok_and(|key| key.to_lowercase() == name)
                };
                let key = named.keys()?.into_iter().find(is_alike);
                let key = key.ok_or_else(|| {
                    invalid(format_args!("there is no value for the marker {name}"))
                })?;
                Ok(named.get_item(key)?)
            };
            markers.iter().map(|marker| find(marker.name())).collect::<Result<_>>()?
        }
        other => {
            let class = other.get_type().name()?;
            return Err(mismatch(format_args!(
                "values come in a tuple, a list or a dict, not in a {class}"
            ))
            .into());
        }
    };
    if given.len() != markers.len() {
        // The engine refuses that.
        return Ok(vec![Param::Null; given.len()]);
    }
    let each = given.iter().zip(markers).enumerate().map(|(at, (object, marker))| {
        let rounded = Cell::new(false);
        let value = value_of(object, marker.name(), marker.value_type(), &rounded)?;
        if rounded.get() {
            allow_rounding(at)?;
        }
        Ok(value.into())
    });
    each.collect()
}

/// For the column or marker `name`. It sets `rounded` if the type does not hold the value exactly.
pub fn value_of(
    object: &Bound<'_, PyAny>,
    name: &str,
    of: &Type,
    rounded: &Cell<bool>,
) -> Result<Option<Value>> {
    let fitted = read(object, 0, rounded).and_then(|value| {
        let Some(value) = value else { return Ok(None) };
        rounded.update(|already| already || is_rounded(&value, of));
        Ok(Some(fit(value, of)?))
    });
    fitted.map_err(|failure| match failure {
        Failure::Engine(error) => at(name)(error).into(),
        python => python,
    })
}

fn read(object: &Bound<'_, PyAny>, depth: usize, rounded: &Cell<bool>) -> Result<Option<Value>> {
    if object.is_none() {
        return Ok(None);
    }
    if depth > MAX_DEPTH {
        return Err(invalid(format_args!("it is nested more than {MAX_DEPTH} deep")).into());
    }
    // pandas' own nulls, of which one is a `datetime`.
    let is_builtin = object.is_exact_instance_of::<PyString>()
        || object.is_exact_instance_of::<PyInt>()
        || object.is_exact_instance_of::<PyFloat>();
    if !is_builtin && matches!(&*object.get_type().name()?.to_cow()?, "NAType" | "NaTType") {
        return Ok(None);
    }
    if let Some(value) = read_scalar(object, rounded)? {
        return Ok(Some(value));
    }
    let is_sequence = object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.is_instance_of::<PySet>()
        || object.is_instance_of::<PyFrozenSet>();
    if is_sequence {
        let items = object.try_iter()?.map(|item| read(&item?, depth + 1, rounded));
        return Ok(Some(Value::Tuple(items.collect::<Result<_>>()?)));
    }
    if let Ok(mapping) = object.cast::<PyMapping>() {
        let items = mapping.items()?;
        let Ok(named) = items.extract::<Vec<(String, Bound<'_, PyAny>)>>() else {
            return read(&items, depth, rounded);
        };
        let fields = named
            .iter()
            .map(|(name, part)| Ok((name.as_str().into(), read(part, depth + 1, rounded)?)));
        return Ok(Some(Value::User(fields.collect::<Result<_>>()?)));
    }
    // NumPy's numbers and arrays. Its times are left out, since they would become bare numbers.
    let kind = object.getattr("dtype").and_then(|dtype| dtype.getattr("kind")?.extract::<char>());
    if kind.is_ok_and(|kind| "biufSUO".contains(kind)) {
        return read(&object.call_method0("tolist")?, depth + 1, rounded);
    }
    Err(mismatch(format_args!("CQL has no type for a {}", object.get_type().name()?)).into())
}

fn read_scalar(object: &Bound<'_, PyAny>, rounded: &Cell<bool>) -> Result<Option<Value>> {
    let (py, classes) = (object.py(), classes(object.py())?);
    let is = |class: &Py<PyAny>| object.is_instance(class.bind(py));
    let number = |of: &Bound<'_, PyAny>, name| of.getattr(name)?.extract::<i64>();
    let nanoseconds_in = |span: &Bound<'_, PyAny>| -> PyResult<i128> {
        let seconds = number(span, "days")? * 86_400 + number(span, "seconds")?;
        let micros = i128::from(seconds) * 1_000_000 + i128::from(number(span, "microseconds")?);
        // Only pandas' subclass has them.
        let is_plain = span.get_type().is(&classes.timedelta);
        let finer = if is_plain { 0 } else { number(span, "nanoseconds").unwrap_or(0) };
        Ok(micros * 1000 + i128::from(finer))
    };
    Ok(Some(if object.is_instance_of::<PyString>() {
        Value::Text(object.extract()?)
    } else if object.is_instance_of::<PyBool>() {
        Value::Boolean(object.extract()?)
    } else if object.is_instance_of::<PyInt>() {
        object
            .extract()
            .map(Value::BigInt)
            .or_else(|_| object.extract::<BigInt>().map(Value::from))?
    } else if object.is_instance_of::<PyFloat>() {
        Value::Double(object.extract()?)
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        bytes.as_bytes().into()
    } else if object.is_instance_of::<PyByteArray>() || object.is_instance_of::<PyMemoryView>() {
        return read_scalar(&py.get_type::<PyBytes>().call1((object,))?, rounded);
    } else if is(&classes.datetime)? {
        let is_naive = object.call_method0(intern!(py, "utcoffset"))?.is_none();
        let instant = if is_naive {
            let zone = [("tzinfo", &classes.utc)].into_py_dict(py)?;
            &object.call_method("replace", (), Some(&zone))?
        } else {
            object
        };
        let nanoseconds = nanoseconds_in(&instant.sub(&classes.epoch)?)?;
        rounded.update(|already| already || nanoseconds % 1_000_000 != 0);
        Timestamp(nanoseconds.div_euclid(1_000_000) as i64).into()
    } else if is(&classes.date)? {
        Date(number(&object.sub(&classes.first_day)?, "days")? as i32).into()
    } else if is(&classes.time)? {
        if !object.getattr("tzinfo")?.is_none() {
            return Err(invalid("a time of day has no zone in CQL").into());
        }
        let minutes = number(object, "hour")? * 60 + number(object, "minute")?;
        let seconds = minutes * 60 + number(object, "second")?;
        Value::Time(Time((seconds * 1_000_000 + number(object, "microsecond")?) * 1000))
    } else if is(&classes.timedelta)? {
        period_of_nanoseconds(nanoseconds_in(object)?)?
    } else if is(&classes.uuid)? {
        Uuid::from_u128(object.getattr(intern!(py, "int"))?.extract()?).into()
    } else if is(&classes.decimal)? {
        Value::parse(&Type::Decimal, &object.str()?.to_cow()?)?
    } else if is(&classes.addresses[0])? || is(&classes.addresses[1])? {
        Value::parse(&Type::Inet, &object.str()?.to_cow()?)?
    } else if is(&classes.duration)? {
        let (months, days, nanoseconds) = object.extract()?;
        Value::Duration(Period { months, days, nanoseconds })
    } else {
        return Ok(None);
    }))
}
