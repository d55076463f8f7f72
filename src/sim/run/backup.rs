//! Makes a backup through whatever strikes it, and checks what that leaves.

use std::path::Path;

use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::disk::{Crash, OTHER_FILE_SYSTEM};
use crate::sim::history::{Backup, Change, Op, Write};
use crate::sim::oracle::State;
use crate::vfs::{Directory, FileName};
use crate::{Db, Error, ErrorKind};

const BESIDE: &str = "/backup";

impl Runner {
    pub(super) fn back_up(&mut self, db: &Db, backup: Backup) -> Verdict {
        let path = Path::new(if backup.far { OTHER_FILE_SYSTEM } else { BESIDE });
        let view = self.read_only.view.as_deref().filter(|_| backup.of_view);
        let (source, states) = match view.and_then(|view| view.session.as_ref().zip(Some(view))) {
            Some((session, view)) => (session.db.clone(), view.oracle.present().to_vec()),
            None => (db.clone(), self.oracle.present().to_vec()),
        };
        self.coverage.count_if(Event::BackupOfView, view.is_some());
        let time = source.registry.store.clock().now().0;
        let made = self.judge(source.backup(path), Event::CrashInBackup)?.is_some();
        // One failure is the backup's own, so nothing has kept it from cleaning up.
        let failures = self.machine.disk.trace().failures - self.before.failures;
        let must_be_clean = !made && failures == 1 && !self.has_crashed();
        if backup.then_power_cut {
            self.machine.crash(Crash::PowerCut);
        }
        self.calmly(|runner| {
            let copy =
                Directory::existing(runner.machine.disk.mount(false), path).map_err(describe)?;
            if must_be_clean && files(&copy)?.iter().any(|&name| name != FileName::Lock) {
                return Err(format!("it failed, and left {:?}", files(&copy)?));
            }
            let options = runner.other_options().create_if_missing(false);
            match options.open_on(runner.machine.disk.mount(false), path) {
                Ok(db) => runner.check_copy(db, states, time)?,
                Err(error) if made || !is_no_database(&error) => return Err(describe(error)),
                Err(_) => {}
            }
            files(&copy)?.into_iter().for_each(|name| copy.discard(name));
            copy.sync().map_err(describe)
        })
        .map_err(|what| format!("in a backup, {what}"))
    }

    /// The copy holds what its source did, and is a database like any other.
    fn check_copy(&mut self, db: Db, states: Vec<State>, time: i64) -> Verdict {
        let mut copy = self.other(db, states)?;
        copy.scan_other()?;
        if copy.now != time {
            return Err(format!("its time is {}, not {time}", copy.now));
        }
        // A delete would lose if the copy's stamps began anew.
        for &(table, key) in self.written.iter().step_by(5).take(3) {
            copy.perform(&Op::Write(Write::new(table, key, Change::Delete), None))?;
        }
        // A new file would replace an old one if the copy's numbers began anew.
        copy.perform(&Op::Flush)?;
        copy.check_other()?;
        self.coverage.count(Event::Backup);
        Ok(())
    }
}

fn is_no_database(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADatabase)
}

fn files(directory: &Directory) -> Verdict<Vec<FileName>> {
    let names = directory.list().map_err(describe)?;
    Ok(names.iter().filter_map(|name| FileName::parse(name)).collect())
}

fn describe(error: Error) -> String {
    format!("{error:?}")
}
