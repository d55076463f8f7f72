//! Draws transactions, and what other threads may do in the middle of one or of a single write.

use super::Generator;
use crate::Durability;
use crate::sim::history::{
    Change, Condition, EVERYTHING, Op, Pace, Read, Scope, Update, Walk, Write,
};
use crate::sim::layout::{Key, TableNumber};
use crate::storage::raw::Task;

impl Generator<'_> {
    /// It mostly reads what it has just written.
    pub(super) fn transaction(&mut self) {
        let mut ops = Vec::new();
        for _ in 0..self.draw.pick(&[2, 2, 3, 6, 0]) {
            let write = self.any_write();
            let (table, key) = (write.table, write.key);
            ops.push(match self.draw.percent(25) {
                // If the condition fails, the first write must go too.
                true => Op::Batch(vec![write, self.conditional_write()], Durability::Process),
                false => Op::Write(write, None),
            });
            ops.extend(self.draw.percent(70).then(|| self.read_around(table, key)));
            if self.draw.percent(15) {
                ops.extend(self.interruption(table, key));
            }
        }
        self.push_transaction(ops);
    }

    /// Lets a row expire, be purged, be loaded or be truncated between a transaction's start and its use of it.
    pub(super) fn interrupt_transaction(&mut self) {
        let (table, key) = (self.table(), self.key());
        self.put_briefly(table, key);
        let mut ops = Vec::new();
        let use_row = |generator: &mut Self| match generator.draw.percent(50) {
            true => generator.read_around(table, key),
            false => Op::Write(generator.reading_write(table, key), None),
        };
        ops.extend(self.draw.percent(50).then(|| use_row(self)));
        for _ in 0..=self.draw.below(2) {
            ops.extend(self.interruption(table, key));
        }
        ops.extend([use_row(self), Op::Write(self.write_to(table), None)]);
        self.push_transaction(ops);
        self.get(table, key);
    }

    /// Others mostly change what it reads, before or after the read, and it then writes elsewhere.
    pub(super) fn optimistic(&mut self) {
        let mut ops = Vec::new();
        for _ in 0..=self.draw.below(3) {
            let (table, key) = (self.table(), self.key());
            if self.draw.percent(40) {
                self.put_briefly(table, key);
            }
            let own = match self.draw.below(5) {
                0 => Op::Write(self.reading_write(table, key), None),
                1 => Op::Write(self.write_to(table), None),
                _ => self.read_around(table, key),
            };
            let neighbour = Key(key.0, self.key().1);
            let near = self.draw.pick(&[key, neighbour]);
            let others = match self.draw.below(6) {
                0 | 1 => vec![Op::Write(Write::new(table, near, Change::Put(self.cells())), None)],
                2 => vec![Op::Write(self.write_to(table), None)],
                3 => vec![Op::MoveClock(5)],
                4 => self.interruption(table, key),
                _ => Vec::new(),
            };
            let start = ops.len();
            ops.extend(others.into_iter().map(|op| Op::Beside(op.into())));
            ops.insert(if self.draw.percent(70) { start } else { ops.len() }, own);
        }
        ops.push(Op::Write(self.any_write(), None));
        let durability = self.durability();
        self.ops.push(Op::Optimistic(ops, durability));
    }

    pub(super) fn interrupt_condition(&mut self) {
        let (table, key) = (self.table(), self.key());
        self.put_briefly(table, key);
        let write = self.reading_write(table, key);
        let other = match self.draw.percent(30) {
            true => Op::Write(Write::new(table, key, Change::Put(self.cells())), None),
            false => self.interruption(table, key).swap_remove(0),
        };
        self.ops.push(Op::Overlap(write, self.draw.byte_below(8), other.into()));
        self.get(table, key);
    }

    /// Sends a condition, an edit or a transaction after a load that has its stamps and does not show yet.
    pub(super) fn follow_load(&mut self) {
        let (table, key) = (self.table(), self.key());
        let row = self.brief_put(table, key);
        self.ops.push(Op::Load(table, vec![row], Some(Pace::Halfway)));
        let write = Op::Write(self.reading_write(table, key), None);
        match self.draw.below(5) {
            4 => self.ops.push(Op::Optimistic(
                vec![Op::Read(Read::Get(table, key), None)],
                Durability::Process,
            )),
            0 => self.push_transaction(vec![write]),
            1 => self.push_transaction(vec![Op::Read(Read::Get(table, key), None)]),
            _ => self.ops.push(write),
        }
        self.ops.push(Op::Resume);
    }

    fn conditional_write(&mut self) -> Write {
        let condition = Some(Condition::RowExists(self.draw.percent(50)));
        Write::new(self.table(), self.key(), Change::Update(Update { condition, ..self.update() }))
    }

    fn push_transaction(&mut self, ops: Vec<Op>) {
        let durability = self.durability();
        self.ops.push(Op::Transaction(ops, self.draw.percent(85).then_some(durability)));
    }

    fn read_around(&mut self, table: TableNumber, key: Key) -> Op {
        let partition = |walk| Read::Scan(table, Scope::Partition(key.0, EVERYTHING), walk);
        Op::Read(
            self.draw.pick(&[
                Read::Get(table, key),
                partition(Walk::FORWARD),
                partition(Walk::BACKWARD),
            ]),
            None,
        )
    }

    fn brief_put(&mut self, table: TableNumber, key: Key) -> Write {
        Write {
            ttl: Some(self.draw.pick(&[5, 5, 0])),
            ..Write::new(table, key, Change::Put(self.cells()))
        }
    }

    fn put_briefly(&mut self, table: TableNumber, key: Key) {
        let put = self.brief_put(table, key);
        self.ops.push(Op::Write(put, None));
        self.ops.extend(self.draw.percent(50).then_some(Op::Flush));
    }

    fn interruption(&mut self, table: TableNumber, key: Key) -> Vec<Op> {
        let time_passes = Op::MoveClock(self.draw.pick(&[40, 5, 1]));
        match self.draw.below(10) {
            0..3 => vec![Op::Load(
                table,
                vec![self.brief_put(table, key), self.write_to(table)],
                Some(Pace::AtOnce),
            )],
            3 => vec![time_passes],
            4 | 5 => vec![time_passes, Op::Flush, Op::Merge(table, u16::MAX, Pace::AtOnce)],
            6 => vec![Op::Flush],
            7 => vec![Op::Compact],
            8 => vec![Op::Step(Task::Compaction, Pace::AtOnce), Op::Advance(10)],
            _ => vec![Op::Truncate(table)],
        }
    }
}
