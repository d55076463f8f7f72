//! Draws read-only opens and backups.

use super::Generator;
use crate::sim::history::{Backup, Op};

impl Generator<'_> {
    /// An open that is left halfway goes on at the next visit.
    pub(super) fn open_read_only(&mut self) {
        let calls = self.draw.maybe(50, |draw| draw.byte_below(16));
        self.ops.push(Op::OpenReadOnly(calls));
    }

    /// Changes the log, the files and the schemas under an open.
    pub(super) fn overtake_visit(&mut self) {
        for _ in 0..=self.draw.below(3) {
            self.ops.push(Op::OpenReadOnly(Some(self.draw.byte_below(12))));
            match self.draw.below(4) {
                0 => self.ops.push(Op::Flush),
                1 => self.ops.push(Op::Compact),
                2 => self.change_schema(),
                _ => self.ops.push(Op::Sync),
            }
            self.batch();
        }
        self.ops.push(Op::OpenReadOnly(None));
    }

    pub(super) fn visit_after_crash(&mut self) {
        let injected = self.draw_crash(None);
        self.ops.extend([Op::Inject(injected), Op::OpenReadOnly(None)]);
    }

    pub(super) fn back_up(&mut self) {
        let backup = self.draw_backup();
        self.ops.push(Op::Backup(backup));
    }

    fn draw_backup(&mut self) -> Backup {
        let (of_view, far) = (self.draw.percent(40), self.draw.percent(30));
        Backup { of_view, far, then_power_cut: false }
    }

    pub(super) fn crash_in_backup(&mut self) {
        let after = self.draw.maybe(60, |draw| draw.below(24));
        if after.is_some() {
            let injected = self.draw_crash(after);
            self.ops.push(Op::Inject(injected));
        }
        let backup = Backup { then_power_cut: true, ..self.draw_backup() };
        self.ops.push(Op::Backup(backup));
    }
}
