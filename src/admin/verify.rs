//! Checks a database that another process may be writing, without a lock.
//!
//! A writer removes a file only after the manifest has let it go, and changes none but the log. So
//! damage to an SSTable counts if the manifest still names it afterwards.
//!
//! A log that grows while it is read can show a gap before a record that calls the gap durable. But
//! the missing commit was whole by then, so a second reading finds it: damage counts if both show it,
//! and so do the commits past a tear.

use super::log::{Log, TornTailPolicy};
use super::manifests::{self, Known};
use super::report::{Progress, Report};
use super::{examine, strays, text};
use crate::error::Result;
use crate::vfs::{Directory, FileName};

pub(crate) fn verify_in(
    directory: &Directory,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let mut report = Report::default();
    let Some(known) = manifests::examine(directory, &mut report)? else {
        for name in directory.files()? {
            if let FileName::SsTable(number) = name {
                examine::unlisted(directory, number, &mut report)?;
            }
        }
        let note = "Without a manifest, only the SSTables were checked, and no repair is possible.";
        report.notes.push(note.to_owned());
        report.beyond_repair = true;
        return Ok(report);
    };
    verify_log(directory, &known, &mut report)?;

    let (mut newer, mut replaced): (Option<Known>, _) = (None, 0);
    examine::each_sstable(directory, &known, progress, |examined| {
        let name = examined.file.name();
        let drops = |newer: &Option<Known>| {
            newer.as_ref().is_some_and(|newer| newer.len_of(name).is_none())
        };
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
    let mut found = Log::read(directory, known)?.examine(TornTailPolicy::TheEnd, report);
    if (!found.damage.is_empty() || found.tear.is_some_and(|tear| tear.stranded > 0))
        && let Some(newer) = manifests::current(directory)?
    {
        let again =
            Log::read(directory, &newer)?.examine(TornTailPolicy::TheEnd, &mut Report::default());
        found.damage.retain(|first| {
            let mut again = again.damage.iter();
            again.any(|again| (&again.file, again.offset) == (&first.file, first.offset))
        });
        found.tear.take_if(|first| again.tear.is_none_or(|again| again.after != first.after));
    }
    found.damage.extend(strays::examine(directory, known, &found.later)?);
    found.add_to(report);
    Ok(())
}
