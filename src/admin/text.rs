//! Reports in words. Users' names and values are quoted and escaped, so each stays text on its line.

use std::fmt::{self, Display, Formatter};
use std::ops::Bound;

use super::report::{Damage, Keys, Loss, Prefix, Report};
use crate::value::ValueRef;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.damage.iter().try_for_each(|damage| writeln!(f, "{damage}"))?;
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))?;
        let (files, bytes) = (counted(self.files, "file"), counted(self.bytes, "byte"));
        write!(f, "Checked {files}, {bytes}: ")?;
        match self.damage.len() as u64 {
            0 => writeln!(f, "no damage.")?,
            places => writeln!(f, "damage in {}.", counted(places, "place"))?,
        }
        let (rows, commits) = (counted(self.rows, "row"), counted(self.commits, "commit"));
        write!(f, "Intact: {rows} in SSTables and {commits} in the log.")?;
        if self.lost_rows > 0 {
            write!(f, " Lost: {} in SSTables.", counted(self.lost_rows, "row"))?;
        }
        match &self.originals {
            Some(path) if self.damage.is_empty() => {
                write!(
                    f,
                    "\nThe database is unchanged. Its log and this report are kept in {path:?}."
                )
            }
            Some(path) => write!(f, "\nRepaired. The originals and this report are in {path:?}."),
            None => Ok(()),
        }
    }
}

impl Display for Damage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        if let Some(table) = &self.table {
            write!(f, " of table {}", name(table))?;
        }
        write!(f, ", offset {}: {}", self.offset, self.problem)?;
        self.losses.iter().try_for_each(|loss| write!(f, "\n  {loss}"))
    }
}

impl Display for Loss {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows { keys, uncovers } => {
                write!(f, "Lost: this file's rows {keys}.")?;
                f.write_str(match uncovers {
                    true => " Older values and deleted rows may show again there.",
                    false => " Nothing older lies there.",
                })
            }
            Self::RangeDeletes { keys, uncovers } => {
                write!(f, "Lost: this file's range and partition deletes {keys}.")?;
                f.write_str(match uncovers {
                    true => " Deleted rows may show again there.",
                    false => " Nothing older lies there.",
                })
            }
            &Self::Commits { first, last, after, before } => {
                match last {
                    Some(last) if last == first => write!(f, "Lost: commit {first}")?,
                    Some(last) => write!(f, "Lost: commits {first} to {last}")?,
                    None => write!(f, "Lost: any commits from {first} on")?,
                }
                match [after, before].map(|time| time.map(ValueRef::Timestamp).map(value)) {
                    [Some(after), Some(before)] => write!(f, ", made from {after} to {before}")?,
                    [Some(after), None] => write!(f, ", made since {after}")?,
                    [None, Some(before)] => write!(f, ", made by {before}")?,
                    [None, None] => {}
                }
                f.write_str(". Older values and deleted rows may show again in any table.")
            }
        }
    }
}

impl Display for Keys {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match (&self.start, &self.end) {
            (Bound::Included(start), Bound::Included(end)) if start == end => {
                return write!(f, "at {}", prefix(start));
            }
            (Bound::Included(start), _) => write!(f, "from {}", prefix(start))?,
            (Bound::Excluded(start), _) => write!(f, "after {}", prefix(start))?,
            (Bound::Unbounded, _) => f.write_str("from the start")?,
        }
        match &self.end {
            Bound::Included(end) => write!(f, " through {}", prefix(end)),
            Bound::Excluded(end) => write!(f, " and before {}", prefix(end)),
            Bound::Unbounded => f.write_str(" to the end"),
        }
    }
}

/// `(user = 7, kind = "login")`.
pub(super) fn prefix(columns: &Prefix) -> impl Display {
    fmt::from_fn(move |f| {
        for (position, (column, own)) in columns.iter().enumerate() {
            let before = if position == 0 { "(" } else { ", " };
            write!(f, "{before}{} = {}", name(column), value(own.as_ref()))?;
        }
        f.write_str(")")
    })
}

/// A table's or a column's name, in quotes unless it is a plain word.
pub(super) fn name(name: &str) -> impl Display {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    fmt::from_fn(move |f| if is_plain { f.write_str(name) } else { write!(f, "{name:?}") })
}

pub(super) fn value(value: ValueRef<'_>) -> impl Display {
    fmt::from_fn(move |f| match value {
        ValueRef::Text(text) => write!(f, "{text:?}"),
        // It may hold text.
        #[cfg(feature = "cql")]
        ValueRef::Other(value) => write!(f, "{}", value.to_string().escape_debug()),
        #[cfg(feature = "cql")]
        other => write!(f, "{other}"),
        #[cfg(not(feature = "cql"))]
        other => write!(f, "{other:?}"),
    })
}

/// `1 row`, `2 rows`.
pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
