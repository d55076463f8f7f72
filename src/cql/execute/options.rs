//! A table's options: which take effect, which are ignored, and which do not exist.

use std::collections::HashSet;
use std::time::Duration;

use super::literal;
use crate::compaction::{Adaptive, LazyLeveling, Leveled, SizeTiered, TimeWindow, Unified};
use crate::cql::syntax::ast::{Literal, OptionValue, TableOption};
use crate::{Compression, Result, TableBuilder};

/// Accepted so that a schema from Cassandra loads as it is. They change no answer.
#[rustfmt::skip]
const IGNORED: &[&str] = &[
    "additional_write_policy", "allow_auto_snapshot", "auto_repair", "bloom_filter_fp_chance",
    "caching", "cdc", "comment", "crc_check_chance", "extensions", "id", "incremental_backups",
    "max_index_interval", "memtable", "memtable_flush_period_in_ms", "min_index_interval",
    "read_repair", "speculative_retry",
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

pub(super) fn apply<'a>(
    mut table: TableBuilder<'a>,
    options: &[TableOption],
    holds_counters: bool,
) -> Result<TableBuilder<'a>> {
    let mut seen = HashSet::new();
    for option in options {
        let name = &option.name;
        if !seen.insert(&name.text) {
            return Err(name.at.syntax(format_args!("the option {name} is given twice")));
        }
        match name.text.as_str() {
            "compaction" => table = compaction(table, &Settings::of(option)?)?,
            "compression" => table = table.compression(compression(&Settings::of(option)?)?),
            "default_time_to_live" => match literal::ttl(&name.text, single(option)?)? {
                ttl if holds_counters && !ttl.is_zero() => {
                    return Err(name.at.invalid("counters cannot expire"));
                }
                ttl => table = table.default_ttl(ttl),
            },
            "gc_grace_seconds" => {
                let seconds = literal::integer(&name.text, single(option)?, 0..=i32::MAX.into())?;
                table = table.caller_timestamps(Duration::from_secs(seconds.unsigned_abs()));
            }
            other if IGNORED.contains(&other) => {}
            _ => return Err(name.at.syntax(format_args!("there is no table option {name}"))),
        }
    }
    Ok(table)
}

fn single(TableOption { name, value }: &TableOption) -> Result<&Literal> {
    match value {
        OptionValue::Single(literal) => Ok(literal),
        OptionValue::Map(_) => Err(name.at.syntax(format_args!("{name} takes a number"))),
    }
}

fn compaction<'a>(table: TableBuilder<'a>, settings: &Settings) -> Result<TableBuilder<'a>> {
    let class = settings.class()?;
    match class.text.trim_start_matches("org.apache.cassandra.db.compaction.") {
        "leveled" | "LeveledCompactionStrategy" => {
            settings.allow_only(&[COMPACTION_KEYS, LEVELED_KEYS].concat())?;
            Ok(table.compaction(Leveled::default()))
        }
        "size-tiered" | "SizeTieredCompactionStrategy" => {
            settings.allow_only(&[COMPACTION_KEYS, SIZE_TIERED_KEYS].concat())?;
            Ok(table.compaction(SizeTiered::default()))
        }
        "time-window" | "TimeWindowCompactionStrategy" => {
            settings.allow_only(&[COMPACTION_KEYS, SIZE_TIERED_KEYS, TIME_WINDOW_KEYS].concat())?;
            Ok(table.compaction(TimeWindow::default().window(window(settings)?)))
        }
        "unified" | "UnifiedCompactionStrategy" => {
            settings.allow_only(&[COMPACTION_KEYS, UNIFIED_KEYS].concat())?;
            let numbers = settings.get("scaling_parameters").map(scaling).transpose()?;
            Ok(table.compaction(Unified::default().scaling(numbers.unwrap_or_default())))
        }
        "lazy-leveling" => {
            settings.allow_only(COMPACTION_KEYS)?;
            Ok(table.compaction(LazyLeveling::default()))
        }
        "adaptive" => {
            settings.allow_only(COMPACTION_KEYS)?;
            Ok(table.compaction(Adaptive::default()))
        }
        _ => Err(class.at.invalid(
            "expected 'leveled', 'size-tiered', 'lazy-leveling', 'unified', 'time-window' or \
             'adaptive', or Cassandra's name for one, such as 'LeveledCompactionStrategy'",
        )),
    }
}

fn window(settings: &Settings) -> Result<Duration> {
    let unit = settings.get("compaction_window_unit").map(|unit| match unit.text.as_str() {
        "MINUTES" => Ok(Duration::from_mins(1)),
        "HOURS" => Ok(Duration::from_hours(1)),
        "DAYS" => Ok(Duration::from_hours(24)),
        _ => Err(unit.at.invalid("expected 'MINUTES', 'HOURS' or 'DAYS'")),
    });
    let size = settings.get("compaction_window_size").map(|size| {
        let count = size.text.parse().ok().filter(|&count: &u32| count > 0);
        count.ok_or_else(|| {
            size.at.invalid(format_args!("expected a window size from 1 to {}", u32::MAX))
        })
    });
    Ok(unit.unwrap_or(Ok(Duration::from_hours(24)))? * size.unwrap_or(Ok(1))?)
}

/// Cassandra's notation: `T4` is tiered and `L10` leveled, each with its fanout, and `N` lies between.
fn scaling(list: &Literal) -> Result<Vec<i32>> {
    let past_two = |fanout: &str| fanout.parse().ok().filter(|&f: &i32| f >= 2).map(|f| f - 2);
    let number = |item: &str| match item.split_at_checked(1)? {
        ("N", "") => Some(0),
        ("T", fanout) => past_two(fanout),
        ("L", fanout) => past_two(fanout).map(|w| -w),
        _ => item.parse().ok(),
    };
    let numbers: Option<_> = list.text.split(',').map(str::trim).map(number).collect();
    numbers.ok_or_else(|| list.at.invalid("expected scaling parameters such as 'T4, N, L10'"))
}

fn compression(settings: &Settings) -> Result<Compression> {
    settings.allow_only(COMPRESSION_KEYS)?;
    let disabled = settings.get("enabled").is_some_and(|on| !on.text.eq_ignore_ascii_case("true"));
    if disabled || settings.entries.is_empty() {
        return Ok(Compression::Never);
    }
    let class = settings.class()?;
    match class.text.trim_start_matches("org.apache.cassandra.io.compress.") {
        "NoopCompressor" => Ok(Compression::Never),
        "LZ4Compressor" | "SnappyCompressor" | "DeflateCompressor" | "ZstdCompressor" => {
            Ok(Compression::Always)
        }
        _ => Err(class.at.invalid("expected the name of a compressor, such as 'LZ4Compressor'")),
    }
}

/// An option whose value is a map.
struct Settings<'a> {
    option: &'a TableOption,
    entries: &'a [(Literal, Literal)],
}

impl<'a> Settings<'a> {
    fn of(option: &'a TableOption) -> Result<Self> {
        match &option.value {
            OptionValue::Map(entries) => Ok(Self { option, entries }),
            OptionValue::Single(literal) => {
                Err(literal.at.syntax("expected a map, such as {'class': '...'}"))
            }
        }
    }

    fn get(&self, key: &str) -> Option<&'a Literal> {
        self.entries.iter().rfind(|(name, _)| name.text == key).map(|(_, value)| value)
    }

    fn class(&self) -> Result<&'a Literal> {
        let name = &self.option.name;
        self.get("class").ok_or_else(|| name.at.invalid(format_args!("{name} needs a 'class'")))
    }

    fn allow_only(&self, keys: &[&str]) -> Result<()> {
        let unknown = self.entries.iter().find(|(key, _)| !keys.contains(&key.text.as_str()));
        let Some((key, _)) = unknown else { return Ok(()) };
        Err(key.at.invalid(format_args!("this {} has no setting '{}'", self.option.name, key.text)))
    }
}
