//! The first pass: checks every row and settles each column's type, before anything is written.

use anyhow::{Result, bail, ensure};
use widerow::{Type, quote_name};

use super::conversion::is_changed;
use super::forms::Forms;
use super::mapping::{Column, Mapping};
use super::notation::is_plain_count;
use super::profile::{Profile, Sample};
use super::records::Record;
use super::sheet::Sheet;

/// The engine's limit, for the partition key and again for the clustering key.
const MAX_KEY_BYTES: usize = 65_535;
/// No inferred type but text takes more bytes than a `varint` of 128 bits.
const MAX_TYPED_BYTES: usize = 16;

#[derive(Default)]
pub struct Survey {
    /// One for each column of the mapping.
    pub types: Vec<Type>,
    pub warnings: Vec<String>,
    /// For each declared column that would change a value, its name and the first such.
    pub changes: Vec<(String, String)>,
    /// The places of the key's columns in which two spellings may be one value.
    pub doubtful_keys: Vec<usize>,
    /// Whether another notation might read some column otherwise.
    pub depends_on_notation: bool,
    pub has_backslashes: bool,
    rows: u64,
    /// The first line whose whole partition key is empty text.
    empty_partition_line: Option<u64>,
}

impl Survey {
    fn add(&mut self, column: &Column, findings: Findings) {
        let (of, why_text) =
            column.declared.clone().map_or_else(|| findings.infer(), |of| (of, None));
        let name = quote_name(&column.name);
        self.warnings.extend(why_text.map(|why| format!("column {name} is text: {why}")));
        self.depends_on_notation |= findings.profile.depends_on_notation();
        let Findings { forms, change, .. } = findings;
        if forms.is_some_and(|forms| change.is_some() || !forms.are_distinct_in(&of)) {
            self.doubtful_keys.push(self.types.len());
        }
        self.changes.extend(change.map(|change| (column.name.clone(), change)));
        self.types.push(of);
    }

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
    let mut all = Vec::from_iter((0..mapping.columns.len()).map(|at| Findings {
        profile: Profile::default(),
        forms: (at < mapping.key.columns.len()).then(|| Forms::new(mapping.notation)),
        change: None,
    }));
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
        for (column, findings) in mapping.columns.iter().zip(&mut all) {
            if !column.is_declared_text()
                && let Some(text) = mapping.text(column, record)
            {
                findings.observe(mapping, column, text, record)?;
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

    let mut survey = Survey { has_backslashes, rows, empty_partition_line, ..Survey::default() };
    for (column, findings) in mapping.columns.iter().zip(all) {
        survey.add(column, findings);
    }
    survey.warnings.extend(merged_line.map(|line| {
        format!("line {line}: a quoted value holds what look like further rows; check its quotes")
    }));
    Ok(survey)
}

/// What the pass has found in one column.
struct Findings {
    profile: Profile,
    /// Only a column of the key has them.
    forms: Option<Forms>,
    /// The first value that the declared type would change.
    change: Option<String>,
}

impl Findings {
    fn observe(
        &mut self,
        mapping: &Mapping,
        column: &Column,
        text: &str,
        record: &Record,
    ) -> Result<()> {
        let line = record.line;
        if let Some(forms) = &mut self.forms
            && (column.declared.is_some() || !self.profile.has_misfit())
        {
            forms.observe(text.trim(), line);
        }
        if is_surely_held(column, text) {
            return Ok(());
        }
        if let Some(of) = &column.declared {
            let (plain, stored) = mapping.read(column, of, text, record)?;
            if self.change.is_none() && is_changed(of, &plain, &stored) {
                let sample = Sample::new(text, line);
                self.change = Some(format!("{sample} would be stored as the {of} {stored}"));
            }
        }
        match column.is_marked_text(record) {
            _ if !column.has_notation() => {}
            true => self.profile.observe_text(text, line, mapping.notation),
            false => self.profile.observe(text.trim(), line, mapping.notation),
        }
        Ok(())
    }

    /// The type of a column that has none yet, and why it is text if that may surprise.
    fn infer(&self) -> (Type, Option<String>) {
        let of = self.profile.value_type();
        match self.forms.as_ref().and_then(Forms::significant_zero) {
            Some(sample) if of == Type::Double => {
                let why =
                    "would lose its last zero as a number; to allow that, create the table first";
                (Type::Text, Some(format!("{sample} {why}")))
            }
            _ => (of, self.profile.why_text()),
        }
    }
}

/// Digits that a declared `bigint` holds just as they are spelled.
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
