//! The options that say how a table is stored: compaction, compression and filters.

use std::collections::BTreeMap;
use std::f64::consts::LN_2;
use std::sync::Arc;
use std::time::Duration;

use crate::cql::position::Position;
use crate::error::Result;
use crate::storage::Definition;
use crate::storage::{
    Adaptive, LazyLeveling, Leveled, SizeTiered, Strategy, TimeWindow, Unified, spec_of,
};
use crate::{Compression, Filter};

type Settings = BTreeMap<String, String>;

pub(in crate::cql) const COMPACTION_PACKAGE: &str = "org.apache.cassandra.db.compaction.";
const COMPRESSION_PACKAGE: &str = "org.apache.cassandra.io.compress.";
pub(super) const LZ4: &str = "org.apache.cassandra.io.compress.LZ4Compressor";
/// The least `bloom_filter_fp_chance` that Cassandra takes.
pub(super) const LEAST_CHANCE: f64 = 6.7e-5;

/// Each strategy's name here, and the class that is most like it in Cassandra.
pub(in crate::cql) const STRATEGIES: [(&str, &str); 6] = [
    ("leveled", "LeveledCompactionStrategy"),
    ("size-tiered", "SizeTieredCompactionStrategy"),
    ("time-window", "TimeWindowCompactionStrategy"),
    ("unified", "UnifiedCompactionStrategy"),
    ("lazy-leveling", "UnifiedCompactionStrategy"),
    ("adaptive", "UnifiedCompactionStrategy"),
];

#[rustfmt::skip]
const COMPACTION_KEYS: &[&str] = &[
    "class", "enabled", "log_all", "max_threshold", "min_threshold",
    "only_purge_repaired_tombstones", "provide_overlapping_tombstones",
    "tombstone_compaction_interval", "tombstone_threshold", "unchecked_tombstone_compaction",
];
const LEVELED_KEYS: &[&str] = &["fanout_size", "single_sstable_uplevel", "sstable_size_in_mb"];
const SIZE_TIERED_KEYS: &[&str] = &["bucket_high", "bucket_low", "min_sstable_size"];
#[rustfmt::skip]
const TIME_WINDOW_KEYS: &[&str] = &[
    "compaction_window_size", "compaction_window_unit", "expired_sstable_check_frequency_seconds",
    "timestamp_resolution", "unsafe_aggressive_sstable_expiration",
];
#[rustfmt::skip]
const UNIFIED_KEYS: &[&str] = &[
    "base_shard_count", "expired_sstable_check_frequency_seconds", "flush_size_override",
    "max_sstables_to_compact", "min_sstable_size", "overlap_inclusion_method",
    "parallelize_output_shards", "scaling_parameters", "sstable_growth", "target_sstable_size",
    "unsafe_aggressive_sstable_expiration",
];
const COMPRESSION_KEYS: &[&str] = &[
    "chunk_length_in_kb",
    "class",
    "compression_level",
    "enabled",
    "lz4_compressor_type",
    "lz4_high_compressor_level",
    "min_compress_ratio",
];

fn allow_only(settings: &Settings, known: &[&[&str]], at: Position) -> Result<()> {
    match settings.keys().find(|key| !known.concat().contains(&key.as_str())) {
        Some(key) => Err(at.configuration(format!("this class has no setting '{key}'"))),
        None => Ok(()),
    }
}

pub(super) fn set_strategy(
    definition: &mut Definition,
    settings: &Settings,
    at: Position,
) -> Result<()> {
    let strategy = strategy_of(settings, at)?;
    definition.settings.strategy = spec_of(&*strategy);
    definition.strategy = Some(strategy);
    Ok(())
}

pub(in crate::cql) fn strategy_of(settings: &Settings, at: Position) -> Result<Arc<dyn Strategy>> {
    let class = settings.get("class").map_or("", String::as_str);
    let class = class.trim_start_matches(COMPACTION_PACKAGE);
    let found = STRATEGIES.iter().find(|(own, theirs)| [*own, *theirs].contains(&class));
    let runs = count(settings, "min_threshold", 2, at)?;
    let (strategy, keys): (Arc<dyn Strategy>, &[&[&str]]) = match found.map(|&(own, _)| own) {
        Some("leveled") => {
            let ratio = count(settings, "fanout_size", 1, at)?;
            let strategy = ratio.into_iter().fold(Leveled::default(), Leveled::size_ratio);
            let strategy = runs.into_iter().fold(strategy, Leveled::level_zero_runs);
            (Arc::new(strategy), &[LEVELED_KEYS, SIZE_TIERED_KEYS])
        }
        Some("size-tiered") => {
            let strategy = runs.into_iter().fold(SizeTiered::default(), SizeTiered::runs_per_tier);
            (Arc::new(strategy), &[SIZE_TIERED_KEYS])
        }
        Some("time-window") => {
            let strategy = TimeWindow::default().window(window(settings, at)?);
            let strategy = runs.into_iter().fold(strategy, TimeWindow::runs_per_tier);
            (Arc::new(strategy), &[SIZE_TIERED_KEYS, TIME_WINDOW_KEYS])
        }
        Some("unified") => {
            let numbers = settings.get("scaling_parameters").map(|list| scaling(list, at));
            let strategy = Unified::default().scaling(numbers.transpose()?.unwrap_or_default());
            (Arc::new(strategy), &[UNIFIED_KEYS])
        }
        Some("lazy-leveling") => (Arc::new(LazyLeveling::default()), &[]),
        Some(_) => (Arc::new(Adaptive::default()), &[]),
        None => {
            return Err(at.configuration(
                "compaction needs a 'class': 'leveled', 'size-tiered', 'lazy-leveling', 'unified', \
                 'time-window' or 'adaptive', or Cassandra's name, as 'LeveledCompactionStrategy'",
            ));
        }
    };
    allow_only(settings, &[keys, &[COMPACTION_KEYS]].concat(), at)?;
    if settings.get("enabled").is_some_and(|on| !on.eq_ignore_ascii_case("true")) {
        return Err(at.configuration("compaction cannot be turned off: 'enabled' must be true"));
    }
    Ok(strategy)
}

fn count(settings: &Settings, key: &str, least: u32, at: Position) -> Result<Option<u32>> {
    let parse = |text: &String| {
        let count = text.parse().ok().filter(|&count| count >= least);
        count.ok_or_else(|| at.configuration(format!("'{key}' is from {least} to {}", u32::MAX)))
    };
    settings.get(key).map(parse).transpose()
}

fn window(settings: &Settings, at: Position) -> Result<Duration> {
    let unit = match settings.get("compaction_window_unit").map_or("DAYS", String::as_str) {
        "MINUTES" => Duration::from_mins(1),
        "HOURS" => Duration::from_hours(1),
        "DAYS" => Duration::from_hours(24),
        _ => return Err(at.configuration("a window's unit is 'MINUTES', 'HOURS' or 'DAYS'")),
    };
    Ok(unit * count(settings, "compaction_window_size", 1, at)?.unwrap_or(1))
}

/// Cassandra's notation: `T4` is tiered and `L10` leveled, each with its fanout, and `N` lies between.
fn scaling(list: &str, at: Position) -> Result<Vec<i32>> {
    let past_two = |fanout: &str| fanout.parse().ok().filter(|&f: &i32| f >= 2).map(|f| f - 2);
    let number = |item: &str| match item.split_at_checked(1)? {
        ("N", "") => Some(0),
        ("T", fanout) => past_two(fanout),
        ("L", fanout) => past_two(fanout).map(|w| -w),
        _ => item.parse().ok(),
    };
    let numbers: Option<_> = list.split(',').map(str::trim).map(number).collect();
    numbers.ok_or_else(|| at.configuration("expected scaling parameters such as 'T4, N, L10'"))
}

pub(super) fn compression(settings: &Settings, at: Position) -> Result<Compression> {
    allow_only(settings, &[COMPRESSION_KEYS], at)?;
    let is_off = settings.get("enabled").is_some_and(|on| !on.eq_ignore_ascii_case("true"));
    let class = settings.get("class").map_or("", String::as_str);
    match class.trim_start_matches(COMPRESSION_PACKAGE) {
        _ if is_off || settings.is_empty() => Ok(Compression::Never),
        "NoopCompressor" => Ok(Compression::Never),
        "LZ4Compressor" | "SnappyCompressor" | "DeflateCompressor" | "ZstdCompressor" => {
            Ok(Compression::Always)
        }
        _ => Err(at.configuration("compression needs a 'class', such as 'LZ4Compressor'")),
    }
}

/// A Bloom filter that lets this share of absent keys through.
pub(in crate::cql) fn filter(chance: f64) -> Filter {
    match (-chance.ln() / (LN_2 * LN_2)).ceil() as u8 {
        0 => Filter::None,
        bits => Filter::Blocked(bits),
    }
}

/// The opposite of [`filter`], rounded up to two digits so that it gives the same filter again.
pub(in crate::cql) fn chance_of(filter: Filter) -> f64 {
    let (Filter::Blocked(bits) | Filter::Classic(bits)) = filter else { return 1.0 };
    let chance = (-f64::from(bits) * LN_2 * LN_2).exp();
    let scale = 10_f64.powi(1 - chance.log10().floor() as i32);
    ((chance * scale).ceil() / scale).max(LEAST_CHANCE)
}
