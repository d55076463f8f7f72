//! Runs a transaction, and holds what it reads of its own writes against the model.

use super::handle::Handle;
use super::reads::{fetch, numbered};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{EVERYTHING, Read, Scope, Walk, Write};
use crate::sim::model::{Outcome, When};
use crate::{Db, Durability, ErrorKind, Transaction};

impl Runner {
    pub(super) fn transaction(
        &mut self,
        db: &Db,
        writes: &[Write],
        durability: Option<Durability>,
    ) -> Verdict {
        let transaction = db.transaction().map_err(|error| format!("no turn: {error:?}"))?;
        let (when, mut taken) = (When { is_transaction: true, ..self.next_commit()? }, Vec::new());
        for write in writes {
            let Some(mut prepared) = self.prepare(write)? else { continue };
            let outcome = match transaction.write(|batch| prepared.add_to(batch)) {
                Ok(()) => Outcome::Done,
                Err(error) if error.kind() == ErrorKind::ConditionFailed => {
                    Outcome::ConditionFailed
                }
                Err(error) => return self.excuse(&error),
            };
            let (table, key) = (prepared.write.table, prepared.write.key);
            taken.push(prepared.write);
            if !self.oracle.observe(|state| state.model.clone().commit(&taken, when) == outcome) {
                return Err(format!("a transaction's write gave {outcome:?}: {write:?}"));
            }
            if outcome == Outcome::ConditionFailed {
                taken.pop();
            }
            let walk = [Walk::FORWARD, Walk::BACKWARD][taken.len() % 2];
            let scan = Read::Scan(table, Scope::Partition(key.0, EVERYTHING), walk);
            for read in [Read::Get(table, key), scan] {
                self.read_within(&transaction, &taken, &prepared.handle, read)?;
            }
        }
        self.coverage.count_if(Event::Transaction, !taken.is_empty());
        let Some(durability) = durability else { return Ok(()) };
        let result = transaction.commit_with(durability).map(|()| Outcome::Done);
        self.settle_commit_at(when, &taken, durability, result)
    }

    fn read_within(
        &mut self,
        transaction: &Transaction<'_>,
        taken: &[Write],
        handle: &Handle,
        read: Read,
    ) -> Verdict {
        let (read, mut found) = (handle.layout.fit_read(read), Vec::new());
        let reader = transaction.read(&handle.table);
        if let Err(error) = reader.and_then(|reader| fetch(&reader, handle, read, &mut found)) {
            return self.excuse(&error);
        }
        let found = found.iter().map(|row| numbered(handle, row)).collect::<Verdict<Vec<_>>>()?;
        let when = When { is_transaction: true, ..self.next_commit()? };
        let agreed = self.oracle.observe(|state| {
            let mut model = state.model.clone();
            model.commit(taken, when);
            let table = model.tables.get(&read.table());
            table.is_some_and(|table| table.answer(read, &handle.order, when.now) == found)
        });
        if agreed { Ok(()) } else { Err(format!("in a transaction, {read:?} gave {found:?}")) }
    }
}
