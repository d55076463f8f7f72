//! Learns from samples what a serde type's attributes do, and whether its values read back as they were put.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::form::Packed;
use super::sample::{FULL_LEVELS, Recipe, Samples};
use super::shape::{Kind, Shape, Struct, WhenAbsent};
use super::{read, write};
use crate::error::{Error, Result};
use crate::row::{RowBuilder, WriteKind, WriteTime};
use crate::schema::keys::KeyLayout;
use crate::schema::{Codec, Role, Schema};

/// Later variants are checked as they are written.
const MAX_VARIANTS: usize = 8;

pub(super) fn study<T: Serialize + DeserializeOwned>(shape: &mut Shape) {
    let mut samples = Samples::new(!matches!(shape.kind, Kind::Single { .. }));
    let (mut made, mut has_all) = (Vec::new(), true);
    let mut add = |samples: &mut Samples, full_levels, variant| {
        let sample = samples.make::<T>(Recipe { full_levels, variant, without: &[] });
        has_all &= sample.is_some();
        made.extend(sample.and_then(|sample| Some((packed(&sample)?, sample))));
    };
    let mut variant = 0;
    while variant < samples.variants().clamp(1, MAX_VARIANTS) {
        [0, FULL_LEVELS].into_iter().for_each(|levels| add(&mut samples, levels, variant));
        variant += 1;
    }
    // These have empty values within full ones.
    (2..=samples.depth().min(FULL_LEVELS - 1)).for_each(|levels| add(&mut samples, levels, 0));
    if let Kind::Struct(of) = &mut shape.kind {
        let written: BTreeSet<&str> =
            made.iter().flat_map(|(sample, _)| sample.entries().into_keys()).collect();
        let unread = written.iter().filter(|name| of.position_of(name).is_none());
        shape.unread = unread.map(ToString::to_string).collect();
        if !made.is_empty() {
            learn_names(of, &written);
        }
        learn_defaults::<T>(of, &mut samples);
    }
    // A type that contains itself can outgrow the depth that MessagePack reads.
    let is_deep = samples.depth() >= FULL_LEVELS;
    let findings = samples.into_findings();
    shape.reads_back = !has_all || is_deep;
    match &mut shape.kind {
        Kind::Struct(of) => of.fields.iter_mut().for_each(|field| {
            let has_enum = field.names.iter().any(|name| findings.with_enums.contains(name));
            field.reads_back = has_enum && field.codec != Codec::Nested;
            shape.reads_back |= has_enum && field.codec == Codec::Nested;
        }),
        _ => shape.reads_back |= !findings.with_enums.is_empty(),
    }
    shape.flaw = match findings.with_lost_some {
        Some(field) => Some(format!(
            "{} nests an Option or a unit directly in an Option, so Some(None) would read back as None",
            if field.is_empty() { "it" } else { field }
        )),
        None => made.iter().find_map(|(packed, sample)| flaw_of(shape, packed, sample)),
    };
}

/// `None` if the type does not write this value, or never writes it the same way twice.
fn packed(sample: &impl Serialize) -> Option<Packed> {
    let pack = || catch_unwind(AssertUnwindSafe(|| Packed::of(sample).ok())).ok().flatten();
    pack().filter(|first| pack().is_some_and(|second| first.is_same(&second)))
}

fn learn_names(of: &mut Struct, written: &BTreeSet<&str>) {
    // An adjacently tagged enum is such a pair, and may have content only in a variant that was not tried.
    let may_be_tagged = of.fields.len() == 2;
    for (at, field) in of.fields.iter_mut().enumerate() {
        field.names.sort_by_key(|name| !written.contains(name));
        field.column = field.names[0];
        field.is_written =
            written.contains(field.column) || may_be_tagged && at == 1 && field.takes_any;
    }
}

/// Compares the empty sample with one that lacks a field, for each field.
fn learn_defaults<T: Serialize + DeserializeOwned>(of: &mut Struct, samples: &mut Samples) {
    let empty = samples.attempt::<T>(Recipe::default()).and_then(|empty| packed(&empty));
    for field in &mut of.fields {
        if let Some(empty) = &empty {
            let without =
                samples.attempt::<T>(Recipe { without: &field.names, ..Recipe::default() });
            field.when_absent = match without.map(|without| packed(&without)) {
                None if samples.is_exhausted() => WhenAbsent::Unknown,
                None => WhenAbsent::Error,
                Some(Some(without))
                    if field.takes_none && !field.takes_any && without.is_same(empty) =>
                {
                    WhenAbsent::None
                }
                Some(_) => WhenAbsent::Default,
            };
        }
        of.picks_cells |= field.takes_none && field.when_absent != WhenAbsent::None;
    }
}

fn flaw_of<T: Serialize + DeserializeOwned>(
    shape: &Shape,
    put: &Packed,
    sample: &T,
) -> Option<String> {
    let read = match catch_unwind(AssertUnwindSafe(|| put_and_get(shape, sample))).ok()? {
        Ok(read) => packed(&read).filter(|read| !read.is_same(put))?,
        Err(error) => return Some(error.to_string()),
    };
    let (put, read) = (put.entries(), read.entries());
    let mut names = put.keys().chain(read.keys()).filter(|name| !shape.unread.contains(**name));
    match names.find(|name| put.get(*name) != read.get(*name)) {
        Some(name) => Some(format!("{name} reads back as another value than was put")),
        None if put.is_empty() => Some("it reads back as another value than was put".to_owned()),
        None => None,
    }
}

/// In a table of its own, since a column of the real one may refuse a sample, as a `timeuuid` does most UUIDs.
fn put_and_get<T: Serialize + DeserializeOwned>(shape: &Shape, sample: &T) -> Result<T> {
    let keys = KeyLayout { partition: Vec::new(), clustering: Vec::new(), token_order: false };
    let mut schema = Schema::new(keys).into_dynamic();
    let mut add = |name, codec: &_| schema.add_column(name, Clone::clone(codec), Role::Regular);
    match &shape.kind {
        Kind::Single { column, codec, .. } => add(column, codec)?,
        Kind::Struct(of) => {
            of.fields.iter().try_for_each(|field| add(field.column, &field.codec))?
        }
        _ => {}
    }
    let mut bytes = Vec::new();
    let mut out = RowBuilder::begin(&mut bytes, WriteKind::Replace, WriteTime::default());
    write::row(&schema, shape, sample, WriteKind::Replace, &mut out)?;
    read::row(&schema, shape, &out.written().map_err(Error::from)?)
}
