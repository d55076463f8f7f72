//! What a value looks like to serde, for comparing two where `PartialEq` is missing or fails on NaN.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize};

/// A value in MessagePack.
pub(super) struct Packed(Vec<u8>);

impl Packed {
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, rmp_serde::encode::Error> {
        let mut bytes = Vec::new();
        value.serialize(
            &mut rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable(),
        )?;
        Ok(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn form(&self) -> Option<Form<'_>> {
        rmp_serde::from_slice(&self.0).ok()
    }

    /// Of a struct or a map, by their names.
    pub fn entries(&self) -> BTreeMap<&str, Form<'_>> {
        rmp_serde::from_slice(&self.0).unwrap_or_default()
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.0 == other.0 || self.form().is_some_and(|form| Some(form) == other.form())
    }
}

/// All NaNs are equal in it, and the order of a map's entries does not count.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(untagged)]
pub(super) enum Form<'a> {
    Nil,
    Boolean(bool),
    Signed(i64),
    Unsigned(u64),
    Float(#[serde(deserialize_with = "bits")] u64),
    Bytes(&'a [u8]),
    List(Vec<Self>),
    Map(BTreeMap<Self, Self>),
}

fn bits<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    f64::deserialize(input).map(|number| if number.is_nan() { f64::NAN } else { number }.to_bits())
}
