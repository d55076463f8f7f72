//! Holds `verify` against whatever crashes and failed calls leave, none of which is damage.

use super::{Runner, Verdict};
use crate::ErrorKind;
use crate::admin::{Damage, verify_in};
use crate::sim::coverage::Event;
use crate::vfs::FileName;

impl Runner {
    pub(super) fn check_verifies(&mut self) -> Verdict {
        if self.rotten.is_some() || !self.verifies {
            return Ok(());
        }
        let mut damage = self.inspect(|directory| match verify_in(directory, &mut |_| {}) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            other => other.map(|report| report.damage),
        })?;
        if self.was_ever_full() && !self.files()?.contains(&FileName::Mirror) {
            damage.retain(|damage| damage.file != FileName::Mirror.to_string());
        }
        self.coverage.count(Event::Verification);
        expect_none(&damage).map_err(|what| format!("without rot, {what}"))
    }

    /// An open on a full disk cannot make or mend the mirror.
    pub(super) fn was_ever_full(&self) -> bool {
        self.machine.disk.trace().was_full
    }
}

pub(super) fn expect_none(damage: &[Damage]) -> Verdict {
    damage.first().map_or(Ok(()), |damage| Err(format!("verify finds damage: {damage}")))
}
