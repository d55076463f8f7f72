//! A table's options as they are in effect, in terms that Cassandra takes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Compression;
use crate::compaction::spec_of;
use crate::cql::catalog::Table;
use crate::cql::define::options::{OPTIONS, Takes};
use crate::cql::define::{COMPACTION_PACKAGE, COMPRESSION_PACKAGE, STRATEGIES, strategy_of};
use crate::cql::position::Position;
use crate::cql::write::MAX_TTL_SECONDS;
use crate::error::{ErrorKind, Result};
use crate::manifest::Settings;
use crate::schema::Setting;
use crate::table::{Registry, default_definition};
use crate::value::Value;

type Map = BTreeMap<String, String>;

pub(super) fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

pub(super) fn text_map(map: &Map) -> Value {
    Value::Map(map.iter().map(|(key, value)| (text(key), text(value))).collect())
}

/// A program may have changed the strategy since CQL set it.
fn compaction(given: Option<&Map>, settings: &Settings) -> Map {
    let is_in_effect = |given: &&Map| {
        strategy_of(given, Position::START).is_ok_and(|one| spec_of(&*one) == settings.strategy)
    };
    let mut shown = given.filter(is_in_effect).cloned().unwrap_or_default();
    let known = STRATEGIES.iter().find(|(own, _)| *own == settings.strategy.name);
    let class = known.map_or("SizeTieredCompactionStrategy", |(_, class)| class);
    shown.insert("class".to_owned(), format!("{COMPACTION_PACKAGE}{class}"));
    shown
}

/// The option `name`, which is a map, as Cassandra would show it.
fn map_of(name: &str, defaults: &[(&str, &str)], given: Option<&Map>, settings: &Settings) -> Map {
    let mut all: Map = defaults.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    all.extend(match name {
        "compaction" => compaction(given, settings),
        "extensions" => Map::new(),
        _ => given.cloned().unwrap_or_default(),
    });
    if all.get("class").is_some_and(|class| class.ends_with("UnifiedCompactionStrategy")) {
        all.retain(|key, _| !["min_threshold", "max_threshold"].contains(&key.as_str()));
    }
    if let Some(class) = all.get_mut("class").filter(|class| !class.contains('.')) {
        class.insert_str(0, COMPRESSION_PACKAGE);
    }
    all
}

pub(super) fn options_of(registry: &Registry, table: &Table) -> Result<Vec<(&'static str, Value)>> {
    let settings = match table.entry.as_ref().map(|entry| registry.engine.definition(&entry.tree)) {
        // A table that is being dropped must not fail a question about the others.
        Some(Err(error)) if error.kind() == ErrorKind::NotFound => default_definition().settings,
        definition => definition.transpose()?.unwrap_or_else(default_definition).settings,
    };
    let seconds = |span: Duration, most: i32| {
        Value::Int(i32::try_from(span.as_millis().div_ceil(1000)).unwrap_or(most).min(most))
    };
    let value_of = |name: &str, takes| {
        let (single, map) = match table.schema.options.get(name) {
            Some(Setting::Single(single)) => (Some(single.as_str()), None),
            Some(Setting::Map(map)) => (None, Some(map)),
            None => (None, None),
        };
        match (name, takes, settings.grace) {
            ("default_time_to_live", ..) => {
                seconds(table.schema.default_ttl.unwrap_or_default(), MAX_TTL_SECONDS)
            }
            ("gc_grace_seconds", _, Some(grace)) => seconds(grace, i32::MAX),
            ("compression", ..) if settings.compression == Compression::Never => {
                Value::Map(vec![(text("enabled"), text("false"))])
            }
            (_, Takes::Text(default), _) => text(single.unwrap_or(default)),
            (_, Takes::Flag(default), _) => {
                Value::Boolean(single.map_or(default, |flag| flag == "true"))
            }
            (_, Takes::Count(default), _) => {
                Value::Int(single.and_then(|n| n.parse().ok()).unwrap_or(default))
            }
            (_, Takes::Chance(default), _) => {
                Value::Double(single.and_then(|n| n.parse().ok()).unwrap_or(default))
            }
            (_, Takes::Map(defaults), _) => text_map(&map_of(name, defaults, map, &settings)),
        }
    };
    let shown = OPTIONS
        .iter()
        .filter(|(name, _)| table.view().is_none() || *name != "default_time_to_live");
    Ok(shown.map(|&(name, takes)| (name, value_of(name, takes))).collect())
}
