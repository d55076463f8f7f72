//! Reads values from JSON, as Cassandra's `INSERT JSON` does.
//!
//! The type leads, and each number is read from its own digits, so none passes through a double.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::value::{Type, Value};

impl Value {
    /// Reads JSON as a value of the given type, or as `None` if it is `null`. Any value may also be
    /// a string that holds it.
    ///
    /// ```
    /// use widerow::{Type, Value};
    ///
    /// let tags = Value::from_json(&Type::Set(Type::Int.into()), "[3, 1, \"2\"]")?;
    /// assert_eq!(tags.unwrap().to_string(), "{1, 2, 3}");
    /// # Ok::<(), widerow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), saying what was expected.
    pub fn from_json(of: &Type, json: &str) -> Result<Option<Self>> {
        read(of, decode(json)?)
    }

    /// An object's members, under their names as CQL reads them: in lower case, unless they are quoted.
    pub(crate) fn json_members(json: &str) -> Result<BTreeMap<String, &str>> {
        let members = decode::<BTreeMap<String, &RawValue>>(json)?.into_iter();
        let named = members.map(|(key, value)| {
            let quoted = key.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
            (quoted.map_or_else(|| key.to_lowercase(), str::to_owned), value.get())
        });
        Ok(named.collect())
    }
}

fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(|cause| Error::invalid(cause).within("in the JSON"))
}

fn read(of: &Type, json: &RawValue) -> Result<Option<Value>> {
    let json = json.get();
    match json.as_bytes() {
        b"null" => Ok(None),
        [b'"', ..] => read_string(of, &decode::<String>(json)?).map(Some),
        _ if of.is_compound() => read_compound(of, json).map(Some),
        [b'[' | b'{', ..] => Err(Error::invalid(format_args!("the type {of} has no parts"))),
        _ => read_bare(of, json).map(Some),
    }
}

fn read_string(of: &Type, text: &str) -> Result<Value> {
    if of.is_compound() { read_compound(of, text) } else { Value::parse_native(of, text) }
}

/// A number or a boolean.
fn read_bare(of: &Type, json: &str) -> Result<Value> {
    use Type::*;
    match of {
        Any => {
            let types = [Boolean, BigInt, Varint].into_iter();
            let exact = types.filter_map(|of| Value::parse_native(&of, json).ok()).next();
            exact.map_or_else(|| Value::parse_native(&Double, json), Ok)
        }
        Text | Ascii | Blob | Date | Time | Duration | Inet | Uuid | TimeUuid => {
            Err(Error::invalid(format_args!("the type {of} is a string in JSON, not {json}")))
        }
        _ => Value::parse_native(of, json),
    }
}

fn read_compound(of: &Type, json: &str) -> Result<Value> {
    let refusal = |reason: &str| Error::invalid(format_args!("the type {of} {reason}"));
    let item = |of, json| read(of, json)?.ok_or_else(|| refusal("cannot hold null"));
    let items = |of| -> Result<Vec<_>> {
        decode::<Vec<&RawValue>>(json)?.into_iter().map(|json| item(of, json)).collect()
    };
    Ok(match of {
        Type::List(of) => Value::List(items(of)?),
        Type::Set(of) => Value::set(items(of)?, of),
        Type::Vector(of, len) => match items(of)? {
            items if items.len() == *len => Value::Vector(items),
            items => return Err(refusal(&format!("cannot hold {} values", items.len()))),
        },
        Type::Map(key, value) => {
            let entries = decode::<BTreeMap<String, &RawValue>>(json)?.into_iter();
            let entries = entries.map(|(k, v)| Ok((read_string(key, &k)?, item(value, v)?)));
            Value::map(entries.collect::<Result<_>>()?, key)
        }
        Type::User(user) => {
            let mut members = Value::json_members(json)?;
            let fields = user.fields.iter().map(|field| {
                members.remove(&*field.name).map_or(Ok(None), |m| Value::from_json(&field.of, m))
            });
            let value = Value::from_fields(of, fields.collect::<Result<_>>()?);
            match members.keys().next() {
                Some(name) => return Err(refusal(&format!("has no field {name}"))),
                None => value,
            }
        }
        _ => {
            let (types, given) = (of.parts(), decode::<Vec<&RawValue>>(json)?);
            if given.len() != types.len() {
                return Err(refusal(&format!("cannot hold {} values", given.len())));
            }
            let fields = types.into_iter().zip(given).map(|(of, json)| read(of, json));
            Value::Tuple(fields.collect::<Result<_>>()?)
        }
    })
}
