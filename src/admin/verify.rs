//! Checks a database that another process may be writing, without a lock.
//!
//! A writer removes a file only after the manifest has let it go, and changes none but the log. So
//! damage to an SSTable counts if the manifest still names it afterwards.
//!
//! A log that grows while it is read can show a gap before a record that calls the gap durable. But
//! the missing commit was whole by then, so a second reading finds it: damage counts if both show it.

use super::log::Log;
use super::manifests::{self, Known};
use super::report::{Progress, Report};
use super::{examine, text};
use crate::error::Result;
use crate::vfs::{Directory, FileName};

pub(crate) fn verify_in(
    directory: &Directory,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let mut report = Report::default();
    let Some(known) = manifests::examine(directory, &mut report)? else {
        for name in manifests::files_in(directory)? {
            if let FileName::SsTable(number) = name {
                examine::unlisted(directory, number, &mut report)?;
            }
        }
        let note = "Without a manifest, only the SSTables were checked, and no repair is possible.";
        report.notes.push(note.to_owned());
        return Ok(report);
    };
    verify_log(directory, &known, &mut report)?;

    let (mut newer, mut replaced): (Option<Known>, _) = (None, 0);
    examine::each_sstable(directory, &known, progress, |examined| {
        let name = examined.file.name();
        let drops = |newer: &Option<Known>| newer.as_ref().is_some_and(|newer| !newer.names(name));
        if !examined.damage.is_empty() && !drops(&newer) {
            newer = manifests::current(directory)?;
        }
        if !examined.damage.is_empty() && drops(&newer) {
            replaced += 1;
        } else {
            examined.add_to(&mut report);
        }
        Ok(())
    })?;
    if replaced > 0 {
        let files = text::counted(replaced, "file");
        let note = format!("A writer replaced {files} meanwhile. Its new files were not checked.");
        report.notes.push(note);
    }
    Ok(report)
}

fn verify_log(directory: &Directory, known: &Known, report: &mut Report) -> Result<()> {
    let mut damage = Log::read(directory, known)?.examine(report);
    if !damage.is_empty()
        && let Some(newer) = manifests::current(directory)?
    {
        let again = Log::read(directory, &newer)?.examine(&mut Report::default());
        damage.retain(|first| {
            again.iter().any(|again| (&again.file, again.offset) == (&first.file, first.offset))
        });
    }
    report.damage.extend(damage);
    Ok(())
}

impl Known {
    fn names(&self, file: FileName) -> bool {
        self.catalog.files().any(|(name, _)| name == file)
    }
}
