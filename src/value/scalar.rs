//! The Rust types that stand for one column.

use uuid::Uuid;

use super::{Date, Timestamp, Type, Value, ValueRef};

/// A Rust type that is one column of a key. Implement it to use a newtype as a key.
///
/// ```
/// use widerow::{Scalar, Type, ValueRef};
///
/// struct UserId(i64);
///
/// impl Scalar for UserId {
///     const TYPE: Type = Type::BigInt;
///
///     fn to_value(&self) -> ValueRef<'_> {
///         self.0.to_value()
///     }
///
///     fn from_value(value: ValueRef<'_>) -> Option<Self> {
///         i64::from_value(value).map(Self)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    note = "for an enum or a nested value, use `set_serialized`; for a newtype in a key, implement `Scalar`"
)]
pub trait Scalar: Sized {
    /// The type of the column.
    const TYPE: Type;

    /// The value to store.
    fn to_value(&self) -> ValueRef<'_>;

    /// The stored value as this type, or `None` if it does not fit.
    fn from_value(value: ValueRef<'_>) -> Option<Self>;
}

macro_rules! integers {
    ($($rust:ty => $variant:ident),*) => {$(
        impl Scalar for $rust {
            const TYPE: Type = Type::$variant;

            #[inline]
            fn to_value(&self) -> ValueRef<'_> {
                ValueRef::$variant((*self).into())
            }

            #[inline]
            fn from_value(value: ValueRef<'_>) -> Option<Self> {
                value.as_integer()?.try_into().ok()
            }
        }
    )*};
}

// CQL has no unsigned types, so each takes the next signed one that holds it.
integers!(i8 => TinyInt, i16 => SmallInt, i32 => Int, i64 => BigInt, i128 => Varint);
integers!(u8 => SmallInt, u16 => Int, u32 => BigInt, u64 => Varint);

macro_rules! others {
    ($($rust:ty => $variant:ident, $lend:expr;)*) => {$(
        impl Scalar for $rust {
            const TYPE: Type = Type::$variant;

            #[inline]
            fn to_value(&self) -> ValueRef<'_> {
                ValueRef::$variant($lend(self))
            }

            #[inline]
            fn from_value(value: ValueRef<'_>) -> Option<Self> {
                match value {
                    ValueRef::$variant(value) => Some(value.to_owned()),
                    _ => None,
                }
            }
        }
    )*};
}

others! {
    bool => Boolean, Clone::clone;
    f32 => Float, Clone::clone;
    f64 => Double, Clone::clone;
    String => Text, String::as_str;
    Vec<u8> => Blob, Vec::as_slice;
    Timestamp => Timestamp, Clone::clone;
    Date => Date, Clone::clone;
    Uuid => Uuid, Clone::clone;
}

impl<const N: usize> Scalar for [u8; N] {
    const TYPE: Type = Type::Blob;

    #[inline]
    fn to_value(&self) -> ValueRef<'_> {
        ValueRef::Blob(self)
    }

    #[inline]
    fn from_value(value: ValueRef<'_>) -> Option<Self> {
        match value {
            ValueRef::Blob(bytes) => bytes.try_into().ok(),
            _ => None,
        }
    }
}

impl<T: Scalar> From<T> for Value {
    fn from(value: T) -> Self {
        value.to_value().into()
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<&[u8]> for Value {
    fn from(bytes: &[u8]) -> Self {
        Self::Blob(bytes.to_owned())
    }
}

/// What may be passed where a column of type `T` is wanted: a `T`, a reference to one, a `&str` for
/// a `String`, a `&[u8]` for a `Vec<u8>`, and any of them for a [`Value`].
#[diagnostic::on_unimplemented(
    note = "for an enum or a nested value, use `set_serialized`; for a newtype in a key, implement `Scalar`"
)]
pub trait AsValue<T = Value> {
    /// Borrows the value.
    fn as_value(&self) -> ValueRef<'_>;
}

macro_rules! as_value {
    ($([$($generics:tt)*] $given:ty => $wanted:ty, |$this:ident| $value:expr;)*) => {$(
        impl<$($generics)*> AsValue<$wanted> for $given {
            #[inline]
            fn as_value(&self) -> ValueRef<'_> {
                let $this = self;
                $value
            }
        }
    )*};
}

as_value! {
    [T: Scalar] T => T, |value| value.to_value();
    [T: Scalar] &T => T, |value| (**value).to_value();
    [] &str => String, |text| ValueRef::Text(text);
    [] &[u8] => Vec<u8>, |bytes| ValueRef::Blob(bytes);
    [const N: usize] &[u8; N] => Vec<u8>, |bytes| ValueRef::Blob(*bytes);
    [T: Scalar] T => Value, |value| value.to_value();
    [] &str => Value, |text| ValueRef::Text(text);
    [] &String => Value, |text| ValueRef::Text(text);
    [] &[u8] => Value, |bytes| ValueRef::Blob(bytes);
    [] &Vec<u8> => Value, |bytes| ValueRef::Blob(bytes);
    [const N: usize] &[u8; N] => Value, |bytes| ValueRef::Blob(*bytes);
    [] Value => Value, |value| value.as_ref();
    [] &Value => Value, |value| Value::as_ref(value);
    [] ValueRef<'_> => Value, |value| *value;
}
