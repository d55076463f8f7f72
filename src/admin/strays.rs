//! Judges the files that the mirror does not name, when the manifest is lost.
//!
//! Beside the manifest they would be orphans. But the mirror may be older than they are, and then
//! they may be all that is left of the latest commits.

use std::collections::BTreeSet;

use super::manifests::Known;
use super::report::{Damage, Loss};
use crate::error::Result;
use crate::storage::raw::wal::{self, Sequence};
use crate::vfs::{Directory, FileName};

/// The logs and SSTables among `present` that `known` does not name.
pub(super) fn among(present: &BTreeSet<FileName>, known: &Known) -> BTreeSet<FileName> {
    let mut strays = present.clone();
    strays.retain(|name| name.number().is_some());
    known.catalog.files().for_each(|(name, _)| _ = strays.remove(&name));
    strays
}

/// Lays `later`, the loss of all commits past the mirror's log, on each stray that may hold some.
pub(super) fn examine(directory: &Directory, known: &Known, later: &Loss) -> Result<Vec<Damage>> {
    let mut damage = Vec::new();
    if known.source != FileName::Mirror {
        return Ok(damage);
    }
    for name in among(&directory.files()?, known) {
        if may_be_newer(directory, known, name)? {
            let problem = "the mirror is older than this file, which may hold later commits";
            damage.push(Damage { losses: vec![later.clone()], ..Damage::new(name, 0, problem) });
        }
    }
    Ok(damage)
}

fn may_be_newer(directory: &Directory, known: &Known, name: FileName) -> Result<bool> {
    let FileName::Log(number) = name else {
        // One that was begun before the mirror was made from files that the mirror names. Of a later
        // one, old stamps would prove nothing, since callers may choose them.
        return Ok(name.number() > Some(known.catalog.last_file));
    };
    let remains = directory.salvage(name, None)?;
    let unflushed = known.catalog.flushed.next()..=Sequence::HIGHEST;
    Ok(!remains.unreadable.is_empty()
        || wal::intact_records(number, &remains.bytes, 0, unflushed).next().is_some())
}
