//! Lets a copy of the disk rot. Each call must then give the right answer or report corruption, also
//! after a compaction.

use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::disk::Rot;
use crate::sim::history::Op;
use crate::sim::oracle::Loss;
use crate::vfs::FileName;

impl Runner {
    pub(super) fn try_rotten_copy(&mut self, rot: Rot, seed: u16) -> Verdict {
        let Some((disk, victim)) = self.machine.disk.rotten_copy(rot, seed.into()) else {
            return Ok(());
        };
        let is_telling = |name: &FileName| {
            matches!(name, FileName::Mirror | FileName::Log(_) | FileName::SsTable(_))
        };
        if (rot, victim) == (Rot::Missing, FileName::Manifest)
            && !self.files()?.iter().any(is_telling)
        {
            // Nothing tells this from a directory in which a database was never finished.
            return Ok(());
        }
        let loss = match (victim, rot) {
            (FileName::Log(_), _)
                if self.has_marked_each_sync && self.possible_loss() == Loss::Nothing =>
            {
                Loss::Unsynced
            }
            (FileName::Log(_), Rot::FlippedBit) => Loss::LastGroup,
            (FileName::Log(_), Rot::ZeroedSector | Rot::MisplacedSector) => {
                // The last record that was synced vouches for all the groups before its own.
                match self.machine.disk.last_synced_writes_survive_in(&disk) {
                    true => Loss::LastGroup,
                    false => Loss::Unflushed,
                }
            }
            _ => self.possible_loss(),
        };
        self.try_repair(disk.copy(seed.into()), loss, seed)
            .map_err(|what| format!("in {victim}, after a repair {what}"))?;
        let mut copy = Self {
            now: self.now,
            written: self.written.clone(),
            setup: self.setup,
            rotten: Some(loss),
            ..Self::new(self.machine.with_disk(disk), self.oracle.clone())
        };
        copy.open_read_only(None)?;
        match copy.open() {
            Ok(db) => {
                copy.check_recovered(&db)?;
                [Op::Compact, Op::Check].iter().try_for_each(|op| copy.perform(op))?;
                self.coverage
                    .count_if(Event::RotFailedRead, copy.coverage.has(Event::RotFailedRead));
            }
            Err(error) => {
                copy.excuse(&error)?;
                self.coverage.count(Event::RotRefusedOpen);
                self.coverage.count_if(Event::RotInLog, matches!(victim, FileName::Log(_)));
            }
        }
        Ok(())
    }
}
