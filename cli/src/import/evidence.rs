//! What a file shows of its notation. `31/01/2024` shows that the day comes first, and `12,5` that
//! the comma is the decimal mark. Where nothing settles a value with two readings, the user must.

use anyhow::{Result, bail};
use widerow::{Type, Value, quote_name};

use super::mapping::{Column, Mapping};
use super::notation::{DateOrder, DecimalMark, Notation, respell_date};
use super::profile::Sample;
use super::sheet::Sheet;
use super::spelling::Kind;

const MARKS: [DecimalMark; 2] = [DecimalMark::Point, DecimalMark::Comma];
const ORDERS: [DateOrder; 2] = [DateOrder::Dmy, DateOrder::Mdy];

/// The mapping's notation, completed from the file, and a note on each choice that was made.
pub fn settle(sheet: &mut Sheet, mapping: &Mapping) -> Result<(Notation, Vec<String>)> {
    let (marks, orders) = gather(sheet, mapping)?;
    let (mut notation, mut notes) = (mapping.notation, Vec::new());

    // A locale with a decimal comma seldom parts its fields with commas too.
    let parts_with_commas = sheet.separator() == ',';
    match marks.verdict().filter(|_| notation.decimal.is_none()) {
        Some(Verdict::First(_)) => notation.decimal = Some(DecimalMark::Point),
        Some(Verdict::Second(witness)) if !parts_with_commas => {
            notes.push(format!("the decimal mark is the comma, as {witness} shows"));
            notation.decimal = Some(DecimalMark::Comma);
        }
        Some(Verdict::Either(_)) if parts_with_commas && !marks.has_commas => {}
        Some(Verdict::Second(witness) | Verdict::Either(witness)) => bail!(
            "{witness} could be read in two ways; pass --decimal point for 1,234.5 or --decimal \
             comma for 1.234,5, or to keep it as text create the table first"
        ),
        None => {}
    }
    match orders.verdict().filter(|_| notation.dates.is_none()) {
        Some(Verdict::First(witness)) => {
            notes.push(format!("dates have the day first, as {witness} shows"));
            notation.dates = Some(DateOrder::Dmy);
        }
        Some(Verdict::Second(witness)) => {
            notes.push(format!("dates have the month first, as {witness} shows"));
            notation.dates = Some(DateOrder::Mdy);
        }
        Some(Verdict::Either(witness)) => bail!(
            "{witness} could be read in two ways; pass --dates dmy if the day comes first, or \
             --dates mdy if the month does"
        ),
        None => {}
    }
    Ok((notation, notes))
}

/// The evidence on decimal marks and on the order of dates, from the columns that may hold either.
fn gather(sheet: &mut Sheet, mapping: &Mapping) -> Result<(Evidence, Evidence)> {
    let columns = mapping.columns.iter().filter(|column| column.has_notation());
    let mut columns: Vec<(_, Evidence, Evidence)> =
        columns.map(|column| (column, Evidence::default(), Evidence::default())).collect();
    sheet.for_each_row("Checking", |record| {
        columns.retain_mut(|(column, marks, orders)| {
            let Some(text) = mapping.text(column, record).map(str::trim) else { return true };
            let numbers =
                MARKS.map(|mark| mark.respell(text).filter(|_| !column.is_marked_text(record)));
            let dates = ORDERS.map(|order| {
                Value::parse(&Type::Timestamp, &respell_date(text, Some(order))?).ok()
            });
            marks.observe(&numbers, column, text, record.line);
            orders.observe(&dates, column, text, record.line);
            // One word makes an inferred column text, and then it is no evidence.
            column.declared.is_some()
                || numbers.iter().any(Option::is_some)
                || dates.iter().any(Option::is_some)
                || Kind::of(text).is_ok()
        });
        Ok(())
    })?;
    let mut all = (Evidence::default(), Evidence::default());
    for (_, marks, orders) in columns {
        all = (all.0.and(marks), all.1.and(orders));
    }
    Ok(all)
}

/// The earliest values that fit only the first of two readings, only the second, and both.
#[derive(Default)]
struct Evidence {
    first: Option<String>,
    second: Option<String>,
    either: Option<String>,
    has_commas: bool,
}

enum Verdict<'a> {
    First(&'a str),
    Second(&'a str),
    Either(&'a str),
}

impl Evidence {
    fn observe<T: PartialEq>(
        &mut self,
        readings: &[Option<T>; 2],
        column: &Column,
        text: &str,
        line: u64,
    ) {
        let witness = match readings {
            [None, None] => return,
            [Some(_), None] => &mut self.first,
            [None, Some(_)] => &mut self.second,
            [first, second] if first == second => return,
            _ => &mut self.either,
        };
        witness.get_or_insert_with(|| {
            format!("{}, column {},", Sample::new(text, line), quote_name(&column.name))
        });
        self.has_commas |= text.contains(',');
    }

    fn and(self, other: Self) -> Self {
        Self {
            first: self.first.or(other.first),
            second: self.second.or(other.second),
            either: self.either.or(other.either),
            has_commas: self.has_commas || other.has_commas,
        }
    }

    /// `None` if nothing needs a decision.
    fn verdict(&self) -> Option<Verdict<'_>> {
        match (&self.first, &self.second, &self.either) {
            (Some(first), None, _) => Some(Verdict::First(first)),
            (None, Some(second), _) => Some(Verdict::Second(second)),
            // A file that has both leaves its doubtful values in doubt.
            (_, _, either) => either.as_deref().map(Verdict::Either),
        }
    }
}
