//! Types as the protocol spells them.
//!
//! The cells of a dynamic table have no type until they are read. They are bound as text, and come
//! back as JSON.

use std::borrow::Cow;

use super::notation::Put;
use crate::value::Type;

const CUSTOM: usize = 0x00;
const MARSHAL: &str = "org.apache.cassandra.db.marshal.";

pub(super) fn is_dynamic(of: &Type) -> bool {
    of.holds(&|part| *part == Type::Any)
}

/// The type in which a client binds a marker of type `of`.
#[inline]
pub(super) fn marker_type(of: &Type) -> Cow<'_, Type> {
    match of {
        Type::Any => Cow::Owned(Type::Text),
        Type::List(item) if **item == Type::Any => Cow::Owned(Type::List(Type::Text.into())),
        _ => Cow::Borrowed(of),
    }
}

/// The id, and the name of Cassandra's class without its `Type`.
fn names_of(of: &Type) -> (usize, &'static str) {
    match of {
        Type::Ascii => (0x01, "Ascii"),
        Type::BigInt => (0x02, "Long"),
        Type::Blob => (0x03, "Bytes"),
        Type::Boolean => (0x04, "Boolean"),
        Type::Counter => (0x05, "CounterColumn"),
        Type::Decimal => (0x06, "Decimal"),
        Type::Double => (0x07, "Double"),
        Type::Float => (0x08, "Float"),
        Type::Int => (0x09, "Int32"),
        Type::Timestamp => (0x0b, "Timestamp"),
        Type::Uuid => (0x0c, "UUID"),
        Type::Text | Type::Any => (0x0d, "UTF8"),
        Type::Varint => (0x0e, "Integer"),
        Type::TimeUuid => (0x0f, "TimeUUID"),
        Type::Inet => (0x10, "InetAddress"),
        Type::Date => (0x11, "SimpleDate"),
        Type::Time => (0x12, "Time"),
        Type::SmallInt => (0x13, "Short"),
        Type::TinyInt => (0x14, "Byte"),
        Type::List(_) => (0x20, "List"),
        Type::Map(..) => (0x21, "Map"),
        Type::Set(_) => (0x22, "Set"),
        Type::User(_) => (0x30, "User"),
        Type::Tuple(_) => (0x31, "Tuple"),
        // These are younger than version 4.
        Type::Duration => (CUSTOM, "Duration"),
        Type::Vector(..) => (CUSTOM, "Vector"),
    }
}

pub(super) fn put_type(of: &Type, out: &mut Vec<u8>) {
    let id = names_of(of).0;
    out.short(id);
    match of {
        _ if id == CUSTOM => out.string(&class_of(of)),
        Type::User(user) => {
            out.string(&user.keyspace);
            out.string(&user.name);
            out.short(user.fields.len());
            for field in &user.fields {
                out.string(field.name());
                put_type(field.value_type(), out);
            }
        }
        Type::Tuple(fields) => {
            out.short(fields.len());
            fields.iter().for_each(|field| put_type(field, out));
        }
        _ => of.parts().into_iter().for_each(|part| put_type(part, out)),
    }
}

fn class_of(of: &Type) -> String {
    let parameters = match of {
        Type::Vector(item, len) => vec![format!("{} , {len}", class_of(item))],
        Type::User(user) => {
            let fields = user.fields.iter();
            let fields =
                fields.map(|one| format!("{}:{}", hex::encode(one.name()), class_of(&one.of)));
            [user.keyspace.clone(), hex::encode(&user.name)].into_iter().chain(fields).collect()
        }
        _ => of.parts().into_iter().map(class_of).collect(),
    };
    match (names_of(of).1, parameters.join(",")) {
        (name, none) if none.is_empty() => format!("{MARSHAL}{name}Type"),
        (name, parameters) => format!("{MARSHAL}{name}Type({parameters})"),
    }
}
