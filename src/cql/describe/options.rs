//! A table's options as they are in effect, in terms that Cassandra takes.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Compression;
use crate::cql::catalog::MAX_TTL_SECONDS;
use crate::cql::catalog::Table;
use crate::cql::define::options::{KEPT, NESTED, OPTIONS, Takes};
use crate::cql::define::{COMPACTION_PACKAGE, STRATEGIES, chance_of, filter, strategy_of};
use crate::cql::position::Position;
use crate::error::{ErrorKind, Result};
use crate::schema::{Codec, Setting};
use crate::storage::spec_of;
use crate::storage::{Settings, StrategySpec};
use crate::table::{Registry, default_definition};
use crate::value::Value;

type Map = BTreeMap<String, String>;

/// The most runs that a merge takes, unless its strategy waits for more.
const MAX_THRESHOLD: u64 = 32;
/// The default here and in Cassandra, which shows it only if it was given.
const FANOUT_SIZE: u64 = 10;

pub(super) fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

pub(super) fn text_map(map: &Map) -> Value {
    Value::Map(map.iter().map(|(key, value)| (text(key), text(value))).collect())
}

/// The option `compaction` that comes nearest to the strategy in use, whoever has set that.
fn compaction(StrategySpec { name, parameters }: &StrategySpec) -> Map {
    let known = STRATEGIES.iter().find(|(own, _)| own == name);
    let class = known.map_or("SizeTieredCompactionStrategy", |(_, class)| class);
    let mut shown = vec![("class", format!("{COMPACTION_PACKAGE}{class}"))];
    let thresholds = |runs: u64| {
        [("min_threshold", runs.max(2)), ("max_threshold", runs.max(MAX_THRESHOLD))]
            .map(|(key, count)| (key, count.to_string()))
    };
    match (name.as_str(), &parameters[..]) {
        ("leveled", &[ratio, runs, _]) => {
            shown.extend(thresholds(runs));
            shown.extend((ratio != FANOUT_SIZE).then(|| ("fanout_size", ratio.to_string())));
        }
        ("size-tiered", &[runs]) => shown.extend(thresholds(runs)),
        ("time-window", &[millis, runs]) => {
            shown.extend(thresholds(runs).into_iter().chain(window(millis)));
        }
        ("unified", numbers) => {
            let each = Vec::from_iter(numbers.iter().map(|&number| scaling(number as i32)));
            shown.push(("scaling_parameters", each.join(", ")));
        }
        _ => {}
    }
    shown.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

/// In the largest unit that divides it.
fn window(millis: u64) -> [(&'static str, String); 2] {
    let minutes = millis.div_ceil(60_000);
    let mut larger = [("DAYS", 24 * 60), ("HOURS", 60)].into_iter();
    let (unit, length) =
        larger.find(|&(_, length)| minutes.is_multiple_of(length)).unwrap_or(("MINUTES", 1));
    let size = (minutes / length).min(u32::MAX.into());
    [("compaction_window_unit", unit.to_owned()), ("compaction_window_size", size.to_string())]
}

fn scaling(number: i32) -> String {
    match number {
        ..0 => format!("L{}", 2 - number),
        0 => "N".to_owned(),
        1.. => format!("T{}", 2 + number),
    }
}

fn settings_of(registry: &Registry, table: &Table) -> Result<Settings> {
    match table.entry.as_ref().map(|entry| registry.store.definition(&entry.tree)) {
        // A table that is being dropped must not fail a question about the others.
        Some(Err(error)) if error.kind() == ErrorKind::NotFound => {
            Ok(default_definition().settings)
        }
        definition => Ok(definition.transpose()?.unwrap_or_else(default_definition).settings),
    }
}

/// The name of the table's strategy, if the option `compaction` cannot say just what that does.
pub(super) fn unspelled_strategy(registry: &Registry, table: &Table) -> Result<Option<String>> {
    let strategy = settings_of(registry, table)?.strategy;
    let spelled = strategy_of(&compaction(&strategy), Position::START);
    Ok((!spelled.is_ok_and(|spelled| spec_of(&*spelled) == strategy)).then_some(strategy.name))
}

pub(super) fn options_of(registry: &Registry, table: &Table) -> Result<Vec<(&'static str, Value)>> {
    let settings = settings_of(registry, table)?;
    let seconds = |span: Duration, most: i32| {
        Value::Int(i32::try_from(span.as_millis().div_ceil(1000)).unwrap_or(most).min(most))
    };
    let value_of = |name: &str, takes| {
        let single = match table.schema.options.get(name) {
            Some(Setting::Single(single)) if KEPT.contains(&name) => Some(single.as_str()),
            _ => None,
        };
        match (name, takes, settings.grace) {
            ("default_time_to_live", ..) => {
                seconds(table.schema.default_ttl.unwrap_or_default(), MAX_TTL_SECONDS)
            }
            ("gc_grace_seconds", _, Some(grace)) => seconds(grace, i32::MAX),
            ("extensions", ..) => {
                let nested =
                    table.schema.columns().iter().filter(|column| column.codec == Codec::Nested);
                Value::Map(nested.map(|column| (text(column.name()), text(NESTED))).collect())
            }
            ("compaction", ..) => text_map(&compaction(&settings.strategy)),
            ("bloom_filter_fp_chance", Takes::Chance(default), _) => {
                // A program may have changed the filter since CQL set it.
                let given = single.and_then(|chance| chance.parse().ok()).unwrap_or(default);
                let is_in_effect = filter(given) == settings.filter;
                Value::Double(if is_in_effect { given } else { chance_of(settings.filter) })
            }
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
            (_, Takes::Chance(default), _) => Value::Double(default),
            (_, Takes::Map(defaults), _) => {
                Value::Map(defaults.iter().map(|(key, value)| (text(key), text(value))).collect())
            }
        }
    };
    let shown = OPTIONS
        .iter()
        .filter(|(name, _)| table.view().is_none() || *name != "default_time_to_live");
    Ok(shown.map(|&(name, takes)| (name, value_of(name, takes))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_that_were_stored_and_never_done_are_not_shown() {
        let directory = tempfile::tempdir().unwrap();
        let db = crate::Db::open(directory.path()).unwrap();
        db.execute("CREATE TABLE t (k int PRIMARY KEY)").unwrap();
        let described = || Vec::from_iter(db.execute("DESCRIBE t").unwrap().map(Result::unwrap));
        let before = described();

        // Release 0.1 stored every option as it was given.
        let map = |entries: &[(&str, &str)]| {
            Setting::Map(entries.iter().map(|&(key, value)| (key.into(), value.into())).collect())
        };
        let strategy = [("class", "leveled"), ("enabled", "false"), ("fanout_size", "20")];
        let given = [
            ("cdc".into(), Setting::Single("true".into())),
            ("compaction".into(), map(&strategy)),
            ("compression".into(), map(&[("class", "ZstdCompressor")])),
            ("crc_check_chance".into(), Setting::Single("0".into())),
        ];
        db.registry.alter_unchecked("t", |schema| schema.options.extend(given));
        assert_eq!(described(), before);
    }
}
