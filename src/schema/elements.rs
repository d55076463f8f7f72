//! A collection or a user type that is not frozen: one cell for each element, told apart by its path.
//!
//! | Type | Path | Value |
//! |---|---|---|
//! | Set | the item, sortable | empty |
//! | Map | the key, sortable | the value |
//! | List | a [`ListPlace`] | the item |
//! | User type | the field's position, u32 big-endian | the field |
//!
//! So the cells lie in the order of the elements.

use super::keys::{KeyBuffer, put_sortable, take_sortable};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::row::{Cell, ColumnId, RowBuilder, Slot};
use crate::value::{Type, Value};

/// Where a list's item lies. No two that are handed out are the same, and later ones are higher.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ListPlace(pub i128);

impl ListPlace {
    /// The first of `len` places that lie before all that were handed out until this one.
    #[cfg(feature = "cql")]
    pub fn in_front(self, len: usize) -> Self {
        Self(-self.0 - len as i128)
    }
}

/// The path of a set's item or a map's key.
pub(crate) fn key_path(of: &Type, key: &Value) -> KeyBuffer {
    let mut path = KeyBuffer::new();
    put_sortable(of, key, &mut path);
    path
}

pub(crate) fn field_path(position: usize) -> [u8; 4] {
    (position as u32).to_be_bytes()
}

/// Writes each element of `value`, which has the type `of`. A list's items lie from `first` on.
pub(crate) fn write_elements(
    (column, of): (ColumnId, &Type),
    value: &Value,
    first: ListPlace,
    out: &mut RowBuilder<'_>,
) {
    let mut set =
        |path: &[u8], value: &[u8]| out.set(Slot { column, path: Some(path) }, Some(value));
    let mut write =
        |path: &[u8], value: &Value| value.as_ref().with_bytes(|bytes| set(path, bytes));
    match (of, value) {
        (Type::Set(of), Value::Set(items)) => {
            items.iter().for_each(|item| write(&key_path(of, item), &Value::Blob(Vec::new())));
        }
        (Type::Map(key, _), Value::Map(entries)) => {
            entries.iter().for_each(|(k, value)| write(&key_path(key, k), value));
        }
        (_, Value::List(items)) => (items.iter().zip(first.0..))
            .for_each(|(item, place)| write(&(place ^ i128::MIN).to_be_bytes(), item)),
        (_, Value::User(fields)) => fields.iter().enumerate().for_each(|(at, (_, field))| {
            field.iter().for_each(|field| write(&field_path(at), field));
        }),
        _ => {}
    }
}

/// Adds the element in a live cell to those before it.
pub(crate) fn add_element(
    of: &Type,
    whole: &mut Option<Value>,
    cell: &Cell<'_>,
) -> Result<(), Malformed> {
    let path = cell.slot.path.ok_or(Malformed)?;
    let key = |of| take_sortable(of, 0, &mut Decoder(path));
    let whole = whole.get_or_insert_with(|| match of {
        Type::List(_) => Value::List(Vec::new()),
        Type::Set(_) => Value::Set(Vec::new()),
        Type::Map(..) => Value::Map(Vec::new()),
        _ => Value::from_fields(of, Vec::new()),
    });
    match (of, whole) {
        (Type::List(of), Value::List(items)) => items.push(Value::decode(of, cell.value)?),
        (Type::Set(of), Value::Set(items)) => items.push(key(of)?),
        (Type::Map(k, value), Value::Map(entries)) => {
            entries.push((key(k)?, Value::decode(value, cell.value)?));
        }
        (Type::User(user), Value::User(fields)) => {
            let at = field_position(path)?;
            let of = &user.fields.get(at).ok_or(Malformed)?.of;
            fields[at].1 = Some(Value::decode(of, cell.value)?);
        }
        _ => return Err(Malformed),
    }
    Ok(())
}

pub(crate) fn field_position(path: &[u8]) -> Result<usize, Malformed> {
    Ok(u32::from_be_bytes(path.try_into().map_err(|_| Malformed)?) as usize)
}
