//! A file that has passed the first pass, so that each of its rows is known to be good.

use anyhow::{Result, ensure};
use widerow::{Schema, Type, Value};

use super::escapes::Escapes;
use super::key::Key;
use super::mapping::Mapping;
use super::notation::{DecimalMark, Notation};
use super::sheet::Sheet;
use super::source::Source;
use super::survey::{self, Survey};
use super::{collisions, evidence};
use crate::terminal;

/// What the user may say of how a file is written.
#[derive(clap::Args)]
pub struct Reading {
    /// A word that marks an absent value, as an empty field does
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    null: Option<String>,
    /// What a backslash means in CSV, where the file does not show that it means nothing
    #[arg(long, value_enum, value_name = "KIND")]
    escapes: Option<Escapes>,
    #[command(flatten)]
    notation: Notation,
}

pub struct Checked {
    pub(super) sheet: Sheet,
    pub(super) mapping: Mapping,
    pub(super) survey: Survey,
}

impl Checked {
    /// Reads the whole file, and warns of what is odd in it.
    pub fn new(source: Source, key: Key, schema: Option<&Schema>, how: &Reading) -> Result<Self> {
        let escapes = how.escapes.unwrap_or(Escapes::None);
        let mut sheet = Sheet::open(source, &key.names().collect::<Vec<_>>(), escapes)?;
        ensure!(
            !sheet.is_json() || escapes == Escapes::None,
            "JSON has escapes of its own; leave out --escapes"
        );
        ensure!(
            !sheet.is_json() || how.notation.decimal != Some(DecimalMark::Comma),
            "the numbers of JSON always have a point; leave out --decimal"
        );
        let mut mapping =
            Mapping::new(sheet.header(), key, schema, how.null.as_deref(), how.notation)?;
        let survey = survey_in_its_notation(&mut sheet, &mut mapping);
        // Escapes may also be why the survey failed.
        if how.escapes.is_none() && !survey.as_ref().is_ok_and(|survey| !survey.has_backslashes) {
            sheet.refuse_escapes()?;
        }
        let mut survey = survey?;
        collisions::resolve(&mut sheet, &mapping, &mut survey)?;
        for warning in &survey.warnings {
            terminal::tell(format_args!("warning: {warning}"));
        }
        Ok(Self { sheet, mapping, survey })
    }

    /// Each column's name and type: the key's in its order, then the others in the file's.
    pub fn columns(&self) -> impl Iterator<Item = (&str, Type)> {
        let names = self.mapping.columns.iter().map(|column| column.name.as_str());
        names.zip(self.survey.types.iter().cloned())
    }

    /// Visits each row's line number and its values, in the order of [`Self::columns`].
    pub fn for_each_row(
        &mut self,
        activity: &'static str,
        mut visit: impl FnMut(u64, Vec<Option<Value>>) -> Result<()>,
    ) -> Result<u64> {
        let Self { sheet, mapping, survey } = self;
        sheet.for_each_row(activity, |record| {
            let values = mapping.columns.iter().zip(&survey.types).map(|(column, of)| {
                let text = mapping.text(column, record);
                text.map(|text| mapping.parse(column, of, text, record)).transpose()
            });
            visit(record.line, values.collect::<Result<_>>()?)
        })
    }
}

/// Only a file whose plain reading fails or is in doubt pays for the passes that find its notation.
fn survey_in_its_notation(sheet: &mut Sheet, mapping: &mut Mapping) -> Result<Survey> {
    let survey = survey::run(sheet, mapping);
    if survey.as_ref().is_ok_and(|survey| !survey.depends_on_notation) {
        return survey;
    }
    let (notation, notes) = evidence::settle(sheet, mapping)?;
    if notation == mapping.notation {
        return survey;
    }
    notes.iter().for_each(|note| terminal::tell(format_args!("note: {note}")));
    mapping.notation = notation;
    survey::run(sheet, mapping)
}
