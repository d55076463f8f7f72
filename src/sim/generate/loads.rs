//! Draws bulk loads, and what may overtake one.

use super::Generator;
use crate::sim::history::{GRACE_MILLIS, Op, Pace, Write};

impl Generator<'_> {
    pub(super) fn load(&mut self) {
        let (table, writes) = (self.table(), self.load_writes());
        let pace = self.draw.percent(90).then(|| self.pace());
        self.ops.push(Op::Load(table, writes, pace));
    }

    /// Kills some of a load's rows before they have arrived, and gives compaction its chance to forget that.
    pub(super) fn overtake_load(&mut self) {
        let (table, writes) = (self.table(), self.load_writes());
        let keys: Vec<_> = writes.iter().take(3).map(|write| write.key).collect();
        self.ops.push(Op::Load(table, writes, Some(Pace::Halfway)));
        for key in keys {
            let write = self.rival_write(table, key);
            self.ops.push(Op::Write(write, None));
        }
        self.ops.push(Op::MoveClock(GRACE_MILLIS as i32 * self.draw.pick(&[3, 1, 0])));
        self.ops.extend([Op::Flush, Op::Merge(table, u16::MAX, Pace::AtOnce), Op::Resume]);
    }

    fn load_writes(&mut self) -> Vec<Write> {
        (0..self.draw.pick(&[3, 1, 8, 8, 40, 0])).map(|_| self.any_write()).collect()
    }
}
