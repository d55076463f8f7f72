//! Holds a table's indexes and views against the table itself.
//!
//! They must agree with it whatever state it is in, even after a repair has lost some of its rows.

use std::collections::BTreeSet;

use super::cql::Statement;
use super::handle::Handle;
use super::reads::{check_rows, select};
use super::{Runner, Verdict};
use crate::Db;
use crate::sim::coverage::Event;
use crate::sim::layout::{Cells, Column, ColumnType, Derived, Element, Key, TableNumber};
use crate::sim::model::rows_through;
use crate::sim::words;

/// Each takes a query, so a check asks an index for only so many.
const VALUES_PER_INDEX: usize = 4;

impl Runner {
    pub(super) fn check_derived(&mut self, table: TableNumber) -> Verdict {
        let handle = self.handle(table)?;
        let db = self.session()?.db.clone();
        if let Some(unbuilt) = handle.unbuilt.first()
            && self.is_unharmed()?
            && !db.registry.store.config().read_only
        {
            return Err(format!("{} has not been filled", unbuilt.name(table)));
        }
        self.check_derived_in(&db, table, &handle)
    }

    pub(super) fn check_derived_in(
        &mut self,
        db: &Db,
        table: TableNumber,
        handle: &Handle,
    ) -> Verdict {
        let built: Vec<_> = handle.layout.derived.difference(&handle.unbuilt).copied().collect();
        if built.is_empty() {
            return Ok(());
        }
        let Some(rows) = self.rows_of(db, handle, Statement::select(handle, table, None))? else {
            return Ok(());
        };
        for derived in built {
            for wanted in values_to_seek(derived, &rows, self.commits as usize) {
                let Some(mut found) =
                    self.rows_of(db, handle, Statement::through(table, derived, wanted))?
                else {
                    continue;
                };
                found.sort();
                let sought = wanted
                    .map(|wanted| format!(" for {}", words::cells(&[wanted])))
                    .unwrap_or_default();
                let read = format_args!("a query of {}{sought}", derived.name(table));
                check_rows(&rows_through(derived, wanted, &rows), &found, read)?;
                self.coverage.count(if derived.is_view() {
                    Event::ViewRead
                } else {
                    Event::IndexRead
                });
            }
        }
        Ok(())
    }

    /// `None` if the query fails with good cause.
    fn rows_of(
        &self,
        db: &Db,
        handle: &Handle,
        statement: Statement,
    ) -> Verdict<Option<Vec<(Key, Cells)>>> {
        let mut found = Vec::new();
        match select(db, statement, &mut found) {
            Ok(()) => {
                found.iter().map(|row| handle.numbered(row)).collect::<Verdict<_>>().map(Some)
            }
            Err(error) => self.excuse(&error).map(|()| None),
        }
    }
}

/// `None` stands for all values. Otherwise `turn` picks among those that the rows have.
fn values_to_seek(derived: Derived, rows: &[(Key, Cells)], turn: usize) -> Vec<Option<Element>> {
    let column = match derived {
        Derived::Index(column) if column != Column::Count => column,
        _ => return vec![None],
    };
    let elements =
        rows.iter().flat_map(|(_, cells)| cells).filter(|element| element.column == column);
    let is_set = column.of_type() == ColumnType::Set;
    let values: BTreeSet<_> =
        elements.map(|&own| if is_set { own } else { Element { key: 0, ..own } }).collect();
    let sought = values
        .iter()
        .cycle()
        .skip(turn % values.len().max(1))
        .take(values.len().min(VALUES_PER_INDEX));
    sought.copied().map(Some).collect()
}
