//! A table's options: which exist, which values they take, and which take effect.
//!
//! A schema from Cassandra must load, so an option that only tunes Cassandra's own storage is taken and
//! forgotten. One that promises something which is not done is refused.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::str::FromStr;
use std::time::Duration;

use super::storage;
use crate::cql::catalog::MAX_TTL_SECONDS;
use crate::cql::syntax::ast::Property;
use crate::error::Result;
use crate::schema::{Codec, Schema, Setting};
use crate::storage::Definition;
use crate::value::Type;

pub(in crate::cql) const DEFAULT_GRACE: Duration = Duration::from_hours(10 * 24);

/// The values that an option takes, with Cassandra's default.
#[derive(Clone, Copy)]
pub(in crate::cql) enum Takes {
    Text(&'static str),
    Flag(bool),
    Count(i32),
    Chance(f64),
    Map(&'static [(&'static str, &'static str)]),
}

/// In the order in which `DESCRIBE` lists them.
pub(in crate::cql) const OPTIONS: [(&str, Takes); 19] = [
    ("additional_write_policy", Takes::Text("99p")),
    ("allow_auto_snapshot", Takes::Flag(true)),
    ("bloom_filter_fp_chance", Takes::Chance(0.01)),
    ("caching", Takes::Map(&[("keys", "ALL"), ("rows_per_partition", "NONE")])),
    ("cdc", Takes::Flag(false)),
    ("comment", Takes::Text("")),
    ("compaction", Takes::Map(&[])),
    ("compression", Takes::Map(&[("chunk_length_in_kb", "16"), ("class", storage::LZ4)])),
    ("memtable", Takes::Text("default")),
    ("crc_check_chance", Takes::Chance(1.0)),
    ("default_time_to_live", Takes::Count(0)),
    ("extensions", Takes::Map(&[])),
    ("gc_grace_seconds", Takes::Count(DEFAULT_GRACE.as_secs() as i32)),
    ("incremental_backups", Takes::Flag(true)),
    ("max_index_interval", Takes::Count(2048)),
    ("memtable_flush_period_in_ms", Takes::Count(0)),
    ("min_index_interval", Takes::Count(128)),
    ("read_repair", Takes::Text("BLOCKING")),
    ("speculative_retry", Takes::Text("99p")),
];

/// The options that `DESCRIBE` shows as they were given. Some concern only a cluster, to which a dump
/// carries them. For any other it shows what is done, or else Cassandra's default.
pub(in crate::cql) const KEPT: [&str; 8] = [
    "additional_write_policy",
    "allow_auto_snapshot",
    "bloom_filter_fp_chance",
    "comment",
    "gc_grace_seconds",
    "incremental_backups",
    "read_repair",
    "speculative_retry",
];

/// Schemas from other versions of Cassandra have these. They are neither used nor shown.
const PASSED_OVER: [&str; 4] =
    ["auto_repair", "dclocal_read_repair_chance", "id", "read_repair_chance"];

fn single(Property { name, value }: &Property) -> Result<&str> {
    match value {
        Setting::Single(text) => Ok(text),
        Setting::Map(_) => Err(name.at.syntax(format_args!("{name} takes one value, not a map"))),
    }
}

pub(super) fn map(Property { name, value }: &Property) -> Result<&BTreeMap<String, String>> {
    match value {
        Setting::Map(entries) => Ok(entries),
        Setting::Single(_) => {
            Err(name.at.syntax(format_args!("{name} takes a map: {{'key': 'value'}}")))
        }
    }
}

pub(super) fn flag(property: &Property) -> Result<bool> {
    let name = &property.name;
    match single(property)?.to_lowercase().as_str() {
        "true" | "yes" | "1" => Ok(true),
        "false" | "no" | "0" => Ok(false),
        _ => Err(name.at.syntax(format_args!("{name} is true or false"))),
    }
}

fn number<T>(property: &Property, range: impl RangeBounds<T>, in_words: &str) -> Result<T>
where
    T: FromStr + PartialOrd,
{
    let (name, at) = (&property.name, property.name.at);
    let expected = format!("{name} is {in_words}");
    let number = single(property)?.parse().map_err(|_| at.syntax(&expected))?;
    if range.contains(&number) { Ok(number) } else { Err(at.configuration(expected)) }
}

/// CQL has no type for nested Rust values, so `extensions`, which Cassandra ignores, names the blobs that hold them.
pub(in crate::cql) const NESTED: &str = "nested";

fn mark_nested(extensions: &BTreeMap<String, String>, schema: &mut Schema) {
    for column in
        schema.columns.iter_mut().filter(|column| column.codec == Codec::Plain(Type::Blob))
    {
        if extensions.get(&column.name).is_some_and(|kind| kind == NESTED) {
            column.codec = Codec::Nested;
        }
    }
}

pub(super) fn apply(
    all: &[Property],
    schema: &mut Schema,
    definition: &mut Definition,
) -> Result<()> {
    for property in all.iter().filter(|one| !PASSED_OVER.contains(&one.name.text.as_str())) {
        let name = &property.name;
        let Some(&(option, takes)) = OPTIONS.iter().find(|(known, _)| *known == name.text) else {
            return Err(name.at.syntax(format_args!("there is no table option {name}")));
        };
        let seconds = |most: i32| {
            let seconds = number(property, 0..=most, &format!("from 0 to {most} seconds"))?;
            Ok::<_, crate::Error>(Duration::from_secs(seconds.unsigned_abs().into()))
        };
        match option {
            "cdc" if flag(property)? => {
                return Err(name
                    .at
                    .configuration("cdc is not supported: no change would be captured"));
            }
            "compaction" => storage::set_strategy(definition, map(property)?, name.at)?,
            "compression" => {
                definition.settings.compression = storage::compression(map(property)?, name.at)?
            }
            "extensions" => mark_nested(map(property)?, schema),
            "bloom_filter_fp_chance" => {
                let chance = number(property, storage::LEAST_CHANCE..=1.0, "from 0.000067 to 1")?;
                definition.settings.filter = storage::filter(chance);
            }
            "default_time_to_live" => {
                schema.default_ttl = Some(seconds(MAX_TTL_SECONDS)?).filter(|ttl| !ttl.is_zero());
            }
            // The engine alone writes to a view, so nothing there arrives late.
            "gc_grace_seconds" if schema.derivation.is_none() => {
                definition.settings.grace = Some(seconds(i32::MAX)?);
                schema.takes_timestamps = true;
            }
            _ => {}
        }
        let given = match takes {
            Takes::Text(_) => Setting::Single(single(property)?.to_owned()),
            Takes::Flag(_) => Setting::Single(flag(property)?.to_string()),
            Takes::Count(_) => {
                Setting::Single(number(property, 0..=i32::MAX, "a count")?.to_string())
            }
            Takes::Chance(_) => {
                Setting::Single(number(property, 0.0..=1.0, "from 0 to 1")?.to_string())
            }
            Takes::Map(_) => Setting::Map(map(property)?.clone()),
        };
        if KEPT.contains(&option) {
            schema.options.insert(option.to_owned(), given);
        }
    }
    Ok(())
}
