//! Repairs a rotten copy of the disk, through a crash or a fault. The database must then verify and
//! open, and equal the model wherever no loss was reported.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::handle::Handles;
use super::losses::{AllowedLoss, Losses};
use super::verify::expect_none;
use super::{Runner, Verdict, handle};
use crate::admin::{Report, TornTailPolicy, repair_in, verify_in};
use crate::sim::coverage::Event;
use crate::sim::disk::{Crash, Disk, Fault, Lasting};
use crate::sim::history::{Read, Walk};
use crate::sim::layout::{Cells, Column, Key, TableNumber};
use crate::sim::machine::directory_on;
use crate::sim::model::Model;
use crate::sim::oracle::Loss;
use crate::sim::words;
use crate::vfs::{Directory, FileName};
use crate::{Db, Options, Result};

type Rows = BTreeSet<(TableNumber, Key, Cells)>;

/// About as many changes as a repair makes.
const CHANGES: u32 = 32;

impl Runner {
    /// `unnoticed` is what the rot in `disk` may take if it cannot be told from a torn tail.
    pub(super) fn try_repair(&mut self, disk: Disk, unnoticed: Loss, seed: u16) -> Verdict {
        let has_mirror = self.files()?.contains(&FileName::Mirror);
        let [manifest, mirror] = [FileName::Manifest, FileName::Mirror]
            .map(|name| self.inspect(|directory| Ok(directory.salvage(name, None)?.bytes)));
        let may_be_stale = self.was_ever_full() && manifest != mirror;

        let verify = || on(&disk, |directory| verify_in(directory, &mut |_| {}));
        let mut foreseen = verify().map_err(|error| format!("verify fails: {error:?}"))?;
        let past_tear = foreseen.stranded_commits > 0 && !seed.is_multiple_of(4);
        let policy = if past_tear { TornTailPolicy::Damage } else { TornTailPolicy::TheEnd };
        if past_tear {
            // No verification foresees this kind of repair, so a trial does.
            foreseen = on(&disk.copy(0), |directory| repair_in(directory, policy, &mut |_| {}))
                .map_err(|error| format!("a repair past the tear fails: {error:?}"))?;
        }
        let is_damaged =
            |name: FileName| foreseen.damage.iter().any(|d| d.file == name.to_string());
        let goes_by_mirror = is_damaged(FileName::Manifest);
        if goes_by_mirror && !has_mirror {
            return Ok(());
        }
        self.repair_through_a_fault(&disk, policy, &foreseen, seed)?;
        disk.crash(Crash::PowerCut);
        expect_none(&verify().map_err(|error| format!("verify fails: {error:?}"))?.damage)?;

        let machine = self.machine.with_disk(disk);
        let db = machine.open_with(Options::new(), &self.setup);
        let db = db.map_err(|error| format!("the database does not open: {error:?}"))?;
        self.coverage.count(Event::Repair);
        if goes_by_mirror && may_be_stale {
            return Ok(());
        }
        for (&table, handle) in &handle::open_all(&db)? {
            self.check_derived_in(&db, table, handle)?;
        }
        let Some(losses) = self.inspect(|sound| Losses::new(&foreseen, sound))? else {
            return Ok(());
        };
        let loss = if losses.has_commits() { self.possible_loss() } else { unnoticed };
        self.coverage.count_if(Event::RepairLostCommits, losses.has_commits());
        self.coverage.count_if(Event::RepairLostRows, foreseen.lost_rows > 0 && foreseen.rows > 0);
        self.coverage.count_if(Event::RepairPastTear, past_tear);
        self.coverage.count_if(Event::RepairByMirror, goes_by_mirror);
        self.compare_outside(&losses, &db, loss)
    }

    fn repair_through_a_fault(
        &mut self,
        disk: &Disk,
        policy: TornTailPolicy,
        foreseen: &Report,
        seed: u16,
    ) -> Verdict {
        let repair = || on(disk, |directory| repair_in(directory, policy, &mut |_| {}));
        let mut rng = Rng::with_seed(seed.into());
        let crash = if rng.bool() { Crash::Kill } else { Crash::PowerCut };
        match rng.u8(..4) {
            0 => disk.crash_after(rng.u32(..CHANGES), crash),
            1 => {
                // Only the last few changes can do harm, so a trial counts them.
                let trial = disk.copy(0);
                _ = on(&trial, |directory| repair_in(directory, policy, &mut |_| {}));
                disk.crash_after(trial.trace().changes.saturating_sub(rng.u32(1..=5)), crash);
            }
            2 => {
                let fault = Fault::ALL[rng.usize(..Fault::ALL.len())];
                disk.fail_after(rng.u32(..CHANGES), fault, Lasting::Once);
            }
            _ => {}
        }
        let (first, trace) = (repair(), disk.trace());
        disk.set_calm(true);
        self.coverage.count_if(Event::CrashInRepair, disk.life() > 0);
        if trace.failures > 0 {
            let again = || repair().map_err(|error| format!("another repair fails: {error:?}"));
            // What the first has published may not be durable, and the second sees nothing to do.
            if again()?.damage.is_empty() {
                disk.crash(Crash::PowerCut);
                again()?;
            }
            return Ok(());
        }
        let report = first.map_err(|error| format!("the repair fails: {error:?}"))?;
        if report.damage != foreseen.damage {
            return Err(format!("verify said\n{foreseen}\nand the repair\n{report}"));
        }
        if report.damage.is_empty() && report.stranded_commits == 0 && trace.changes > 0 {
            return Err("a repair has changed a database without damage".to_owned());
        }
        Ok(())
    }

    fn compare_outside(&self, losses: &Losses, db: &Db, loss: Loss) -> Verdict {
        let (handles, now) = (handle::open_all(db)?, db.registry.store.clock().now().0);
        let mut found = Rows::new();
        for (&table, handle) in &handles {
            for row in handle.table.scan() {
                let row = row.map_err(|error| format!("a read fails: {error:?}"))?;
                let (key, cells) = handle.numbered(&row)?;
                found.insert((table, key, cells));
            }
        }
        let mut oracle = self.oracle.clone();
        oracle.fall_back(loss);
        let mut disagreements = oracle
            .present()
            .iter()
            .map(|state| disagreement(&found, &handles, &state.model, losses, now));
        match disagreements.next().flatten() {
            Some(what) if disagreements.all(|other| other.is_some()) => {
                Err(format!("outside the losses that were reported, {what}"))
            }
            _ => Ok(()),
        }
    }
}

/// The first difference from `model` that `losses` do not explain.
fn disagreement(
    found: &Rows,
    handles: &Handles,
    model: &Model,
    losses: &Losses,
    now: i64,
) -> Option<String> {
    let layouts: Vec<_> = handles.iter().map(|(&table, handle)| (table, &handle.layout)).collect();
    if model.layouts() != layouts {
        return Some(format!("the tables are {layouts:?}"));
    }
    let expected = handles.iter().flat_map(|(&table, handle)| {
        let all = Read::all_of(table, Walk::FORWARD);
        let rows = model.tables[&table].answer(all, &handle.order, now);
        rows.into_iter().map(move |(key, cells)| (table, key, cells))
    });
    let expected: Rows = expected.collect();
    let row = found.symmetric_difference(&expected).find(|(table, key, cells)| {
        match losses.allowed_loss(*table, &handles[table], *key) {
            AllowedLoss::Nothing => true,
            AllowedLoss::Cells => !is_part_of(cells, model.tables[table].get(*key, now)),
            AllowedLoss::Anything => false,
        }
    })?;
    let side = if found.contains(row) { "database" } else { "model" };
    Some(format!("only the {side} has t{} {}", row.0, words::row(Some(&(row.1, row.2.clone())))))
}

/// Acts as a process that starts now.
fn on<T>(disk: &Disk, act: impl FnOnce(&Directory) -> Result<T>) -> Result<T> {
    act(&directory_on(disk)?)
}

fn is_part_of(part: &Cells, whole: Option<Cells>) -> bool {
    // A list's items move up when one is lost.
    whole.is_some_and(|whole| {
        part.iter().all(|own| {
            whole.contains(own)
                || own.column == Column::Items && whole.iter().any(|other| other.value == own.value)
        })
    })
}
