//! Keeps keys that are spelled differently, such as `1` and `1.0`, from becoming one row.
//!
//! The search must not hold a file's keys in memory, so it sorts their hashes in a temporary database.

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, bail};
use widerow::{Table, Type, Value, quote_name};

use super::mapping::Mapping;
use super::profile::Sample;
use super::records::Record;
use super::sheet::Sheet;
use super::survey::Survey;

const MEMORY_BUDGET: usize = 64 << 20;

/// Makes text of an inferred column in which two keys collide, and refuses a declared one.
pub fn resolve(sheet: &mut Sheet, mapping: &Mapping, survey: &mut Survey) -> Result<()> {
    while survey.doubtful_keys.iter().any(|&at| survey.types[at] != Type::Text)
        && let Some(rows) = find(sheet, mapping, &survey.types)?
    {
        let [(line, one), (other_line, other)] = keys_of(rows, sheet, mapping)?;
        let differing = (0..one.len().min(other.len())).filter(|&at| one[at] != other[at]);
        let at = differing.min_by_key(|&at| mapping.columns[at].declared.is_some());
        let at = at.context("the file changed while it was read")?;
        let name = quote_name(&mapping.columns[at].name);
        let collision = format!(
            "{} and {} are the same {}",
            Sample::new(&one[at], line),
            Sample::new(&other[at], other_line),
            survey.types[at]
        );
        if mapping.columns[at].declared.is_some() {
            bail!(
                "column {name}: {collision}, so one row would replace the other; remove one, or \
                 load them into a table in which the column is text"
            );
        }
        survey.warnings.push(format!("column {name} is text: {collision}, and would be one row"));
        survey.types[at] = Type::Text;
    }
    Ok(())
}

/// The numbers of two rows whose keys have the same values in other spellings.
fn find(sheet: &mut Sheet, mapping: &Mapping, types: &[Type]) -> Result<Option<[u64; 2]>> {
    let cannot = || format!("cannot sort the keys in {}", std::env::temp_dir().display());
    let directory = tempfile::tempdir().with_context(cannot)?;
    let options = crate::database::options().memory_budget(MEMORY_BUDGET);
    let db = options.open(directory.path().join("keys")).with_context(cannot)?;
    let rows: Table<[u8; 16], [u8; 8], u64> =
        db.table("rows").partition_key("key").clustering_key("spelling").open()?;
    let mut load = rows.load()?;
    let mut number = 0;
    sheet.for_each_row("Checking", |record| {
        let (value, spelling) = hashes(mapping, types, record)?;
        number += 1;
        load.put(value, spelling, &number).with_context(cannot)
    })?;
    load.commit().with_context(cannot)?;
    let mut previous = None;
    for row in rows.scan() {
        let (value, _, number) = row?;
        if let Some((same, other)) = previous.replace((value, number))
            && same == value
        {
            return Ok(Some([number.min(other), number.max(other)]));
        }
    }
    Ok(None)
}

/// The hashes of a key's values and of its spelling. With 128 bits, no two values share one.
fn hashes(mapping: &Mapping, types: &[Type], record: &Record) -> Result<([u8; 16], [u8; 8])> {
    let mut values = DefaultHasher::new();
    let mut spelling = DefaultHasher::new();
    for (at, text) in key_of(mapping, record).enumerate() {
        text.hash(&mut spelling);
        let value = text.map(|text| mapping.parse(&mapping.columns[at], &types[at], text, record));
        match value.transpose()? {
            // In a partition's key, 1.5 and 1.50 have different tokens.
            Some(Value::Decimal(number)) if at >= mapping.key.partition_columns => {
                let digits = number.unscaled.to_string();
                let significant = digits.trim_end_matches('0');
                let exponent = digits.len() as i64 - i64::from(number.scale);
                (!significant.is_empty()).then_some((significant, exponent)).hash(&mut values);
            }
            value => value.map(|value| value.to_bytes()).hash(&mut values),
        }
    }
    let low = values.finish();
    values.write_u8(0);
    let both = u128::from(values.finish()) << u64::BITS | u128::from(low);
    Ok((both.to_le_bytes(), spelling.finish().to_le_bytes()))
}

fn key_of<'a>(mapping: &'a Mapping, record: &'a Record) -> impl Iterator<Item = Option<&'a str>> {
    let columns = &mapping.columns[..mapping.key.columns.len()];
    columns.iter().map(|column| mapping.text(column, record))
}

/// The line and the key's fields of each row. A line would not name a row, since JSON may have many on one.
fn keys_of(
    rows: [u64; 2],
    sheet: &mut Sheet,
    mapping: &Mapping,
) -> Result<[(u64, Vec<String>); 2]> {
    let mut keys: [_; 2] = Default::default();
    let mut number = 0;
    sheet.for_each_row("Checking", |record| {
        number += 1;
        if let Some(at) = rows.iter().position(|&row| row == number) {
            let fields = key_of(mapping, record).map(|text| text.unwrap_or("").to_owned());
            keys[at] = (record.line, fields.collect());
        }
        Ok(())
    })?;
    Ok(keys)
}
