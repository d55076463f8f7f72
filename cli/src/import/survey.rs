//! The first pass: checks every row and settles each column's type, before anything is written.

use anyhow::{Result, bail, ensure};
use widerow::{Type, quote_name};

use super::mapping::{Column, Mapping};
use super::notation::{Notation, is_plain_count};
use super::profile::Profile;
use super::records::Record;
use super::sheet::Sheet;

/// The engine's limit, for the partition key and again for the clustering key.
const MAX_KEY_BYTES: usize = 65_535;
/// No inferred type but text takes more bytes than a `varint` of 128 bits.
const MAX_TYPED_BYTES: usize = 16;

pub struct Survey {
    /// One for each column of the mapping.
    pub types: Vec<Type>,
    pub warnings: Vec<String>,
    /// Whether another notation might read some column otherwise.
    pub depends_on_notation: bool,
    pub has_backslashes: bool,
    rows: u64,
    /// The first line whose whole partition key is empty text.
    empty_partition_line: Option<u64>,
}

impl Survey {
    /// Refuses what would otherwise fail only once the table has been created.
    pub fn check_for_new_table(&self) -> Result<()> {
        ensure!(self.rows > 0, "there are no rows to infer types from");
        if let Some(line) = self.empty_partition_line {
            bail!(
                "line {line}: a partition key cannot be empty text; fill it in or remove the line"
            );
        }
        Ok(())
    }
}

pub fn run(sheet: &mut Sheet, mapping: &Mapping) -> Result<Survey> {
    let (separator, is_json) = (sheet.separator(), sheet.is_json());
    let mut profiles: Vec<_> = mapping.columns.iter().map(|_| Profile::default()).collect();
    let mut empty_partition_line = None;
    let mut merged_line = None;
    let mut has_backslashes = false;
    let rows = sheet.for_each_row("Checking", |record| {
        check_key(mapping, record)?;
        if mapping.key.partition_columns == 1
            && mapping.text(&mapping.columns[0], record) == Some("")
        {
            empty_partition_line.get_or_insert(record.line);
        }
        for (column, profile) in mapping.columns.iter().zip(&mut profiles) {
            if !column.is_declared_text()
                && let Some(text) = mapping.text(column, record)
                && !is_surely_held(column, text)
            {
                if let Some(of) = &column.declared {
                    mapping.parse(column, of, text, record)?;
                }
                match column.is_marked_text(record) {
                    true => profile.observe_text(text, record.line, mapping.notation),
                    false => profile.observe(text.trim(), record.line, mapping.notation),
                }
            }
        }
        if !is_json && record.has_either(b'\n', b'\\') {
            has_backslashes = has_backslashes || record.fields().any(|text| text.contains('\\'));
            if merged_line.is_none() && looks_like_merged_rows(record, separator) {
                merged_line = Some(record.line);
            }
        }
        Ok(())
    })?;

    let columns = || mapping.columns.iter().zip(&profiles);
    let mut warnings: Vec<_> = columns()
        .filter_map(|(column, profile)| surprise(column, profile, mapping.notation))
        .collect();
    warnings.extend(merged_line.map(|line| {
        format!("line {line}: a quoted value holds what look like further rows; check its quotes")
    }));
    let types = columns().map(|(column, profile)| type_of(column, profile)).collect();
    let depends_on_notation = profiles.iter().any(Profile::depends_on_notation);
    Ok(Survey { types, warnings, depends_on_notation, has_backslashes, rows, empty_partition_line })
}

fn type_of(column: &Column, profile: &Profile) -> Type {
    column.declared.clone().unwrap_or_else(|| profile.value_type())
}

/// Digits that a declared `bigint` holds just as they are spelled, with nothing to warn of.
fn is_surely_held(column: &Column, text: &str) -> bool {
    matches!(column.declared, Some(Type::BigInt)) && is_plain_count(text, i64::MAX.ilog10())
}

/// The engine checks the size of a declared key, since its refusal leaves no new table behind.
fn check_key(mapping: &Mapping, record: &Record) -> Result<()> {
    let may_lack_clustering = mapping.key.may_lack_clustering || mapping.is_static_only(record);
    let mut sizes = [0; 2];
    for (at, column) in mapping.columns[..mapping.key.columns.len()].iter().enumerate() {
        let is_clustering = at >= mapping.key.partition_columns;
        let text = match may_lack_clustering && is_clustering {
            true => mapping.text(column, record).unwrap_or_default(),
            false => mapping.key_text(column, record)?,
        };
        if column.declared.is_none() {
            sizes[usize::from(is_clustering)] += text.len().max(MAX_TYPED_BYTES);
        }
    }
    let bytes = sizes[0].max(sizes[1]);
    ensure!(
        bytes <= MAX_KEY_BYTES,
        "line {}: the key, {}, takes {bytes} bytes and the limit is {MAX_KEY_BYTES}",
        record.line,
        mapping.key
    );
    Ok(())
}

/// Two stray quotes in one column are valid CSV. They show as a value with whole rows in it.
fn looks_like_merged_rows(record: &Record, separator: char) -> bool {
    record.width() > 1
        && record.fields().any(|text| {
            let breaks = text.bytes().filter(|&byte| byte == b'\n').count();
            breaks > 0 && text.matches(separator).count() == breaks * (record.width() - 1)
        })
}

fn surprise(column: &Column, profile: &Profile, notation: Notation) -> Option<String> {
    let stored_as = type_of(column, profile);
    let remark = match &column.declared {
        Some(declared) => profile.alteration(declared, notation),
        None => profile.why_text(),
    }?;
    Some(format!("column {} is {stored_as}: {remark}", quote_name(&column.name)))
}
