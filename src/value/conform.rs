//! Fits a value to a type, where nothing is lost on the way.

use super::decimal::is_within_limit;
use super::{Decimal, Type, Value, ValueRef};

impl ValueRef<'_> {
    /// Whether a column of this type holds it as it is.
    #[inline(always)]
    pub(crate) fn is_of(self, of: &Type) -> bool {
        matches!(
            (self, of),
            (Self::Boolean(_), Type::Boolean)
                | (Self::TinyInt(_), Type::TinyInt)
                | (Self::SmallInt(_), Type::SmallInt)
                | (Self::Int(_), Type::Int)
                | (Self::BigInt(_), Type::BigInt)
                | (Self::Varint(_), Type::Varint)
                | (Self::Float(_), Type::Float)
                | (Self::Double(_), Type::Double)
                | (Self::Text(_), Type::Text)
                | (Self::Blob(_), Type::Blob)
                | (Self::Timestamp(_), Type::Timestamp)
                | (Self::Date(_), Type::Date)
                | (Self::Uuid(_), Type::Uuid)
        )
    }

    /// As [`Value::conform`], for the types that need no allocation.
    #[inline]
    pub(crate) fn convert(self, to: &Type) -> Option<Self> {
        if self.is_of(to) { Some(self) } else { self.convert_between_types(to) }
    }

    fn convert_between_types(self, to: &Type) -> Option<Self> {
        match (self, to) {
            (Self::Uuid(uuid), Type::TimeUuid) => (uuid.get_version_num() == 1).then_some(self),
            (Self::Text(text), Type::Ascii) => text.is_ascii().then_some(self),
            (Self::Float(value), Type::Double) => Some(Self::Double(value.into())),
            (_, Type::TinyInt) => self.as_integer()?.try_into().ok().map(Self::TinyInt),
            (_, Type::SmallInt) => self.as_integer()?.try_into().ok().map(Self::SmallInt),
            (_, Type::Int) => self.as_integer()?.try_into().ok().map(Self::Int),
            (_, Type::BigInt | Type::Counter) => {
                self.as_integer()?.try_into().ok().map(Self::BigInt)
            }
            (_, Type::Varint) => self.as_integer().map(Self::Varint),
            (_, Type::Double) => {
                i32::try_from(self.as_integer()?).ok().map(|n| Self::Double(n.into()))
            }
            _ => None,
        }
    }
}

impl Value {
    /// This value as a column of type `to` holds it: sets and maps in order, and every field in its
    /// place. A list will do for a set or a vector.
    pub(crate) fn conform(&self, to: &Type) -> Option<Self> {
        let each = |items: &[Self], of| -> Option<Vec<_>> {
            items.iter().map(|item| item.conform(of)).collect()
        };
        let or_null = |field: Option<&Self>, of| match field {
            Some(field) => field.conform(of).map(Some),
            None => Some(None),
        };
        Some(match (self, to) {
            (_, Type::Any) => self.conform(&self.as_ref().value_type()?)?,
            (Self::List(items), Type::List(of)) => Self::List(each(items, of)?),
            (Self::List(items) | Self::Set(items), Type::Set(of)) => {
                Self::set(each(items, of)?, of)
            }
            (Self::List(items) | Self::Vector(items), Type::Vector(of, len)) => {
                Self::Vector(each(items, of).filter(|items| items.len() == *len)?)
            }
            (Self::Map(entries), Type::Map(key, value)) => {
                let entries =
                    entries.iter().map(|(k, v)| Some((k.conform(key)?, v.conform(value)?)));
                Self::map(entries.collect::<Option<_>>()?, key)
            }
            (Self::Tuple(given), Type::Tuple(fields)) if given.len() <= fields.len() => {
                let fields = fields.iter().enumerate().map(|(at, of)| or_null(self.field(at), of));
                Self::Tuple(fields.collect::<Option<_>>()?)
            }
            (Self::User(given), Type::User(user)) => {
                let mut fields = vec![None; user.fields.len()];
                for (name, value) in given {
                    let at = user.fields.iter().position(|field| field.name == *name)?;
                    fields[at] = or_null(value.as_ref(), &user.fields[at].of)?;
                }
                Self::from_fields(to, fields)
            }
            (Self::Time(time), Type::Time) if time.is_valid() => self.clone(),
            (Self::Duration(period), Type::Duration) if period.is_valid() => self.clone(),
            (Self::Inet(address), Type::Inet) => Self::Inet(address.to_canonical()),
            (Self::Decimal(number), Type::Decimal) if is_within_limit(&number.unscaled) => {
                self.clone()
            }
            (Self::BigVarint(number), Type::Varint) if is_within_limit(number) => {
                Self::from(num_bigint::BigInt::clone(number))
            }
            (_, Type::Decimal) => Decimal::from(self.to_integer().filter(is_within_limit)?).into(),
            _ => self.as_ref().convert(to)?.into(),
        })
    }

    /// A set of values that have the type `of`.
    pub(crate) fn set(mut items: Vec<Self>, of: &Type) -> Self {
        items.sort_by(|a, b| of.compare(a, b));
        items.dedup_by(|a, b| of.compare(a, b).is_eq());
        Self::Set(items)
    }

    /// A map whose keys have the type `key`. A key's last entry counts.
    pub(crate) fn map(mut entries: Vec<(Self, Self)>, key: &Type) -> Self {
        entries.reverse();
        entries.sort_by(|(a, _), (b, _)| key.compare(a, b));
        entries.dedup_by(|(a, _), (b, _)| key.compare(a, b).is_eq());
        Self::Map(entries)
    }

    /// A tuple or a value of a user type. The fields past those given are null.
    pub(crate) fn from_fields(of: &Type, mut fields: Vec<Option<Self>>) -> Self {
        fields.resize(of.parts().len(), None);
        match of {
            Type::User(user) => {
                Self::User(user.fields.iter().map(|field| field.name.clone()).zip(fields).collect())
            }
            _ => Self::Tuple(fields),
        }
    }

    /// The field of a tuple or of a user type's value, unless it is null.
    pub(crate) fn field(&self, position: usize) -> Option<&Self> {
        match self {
            Self::Tuple(fields) => fields.get(position)?.as_ref(),
            Self::User(fields) => fields.get(position)?.1.as_ref(),
            _ => None,
        }
    }
}
