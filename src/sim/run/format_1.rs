//! Begins a history with a database that release 0.1 has written.
//!
//! The two files beside this one hold what that release left on the simulated disk after [`script`], once
//! killed and once closed. So the script must keep its meaning for ever. The model runs it too, and so knows
//! what the database holds without reading it.

use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{Api, Change, Dropped, EVERYTHING, Edge, Edit, Op, Pace, Update, Write};
use crate::sim::layout::{Column, Derived, Key, Layout, StrategyChoice, TableKind, Tuning};
use crate::sim::model::CommitKind;
use crate::vfs::FileName;
use crate::{Compression, Filter, Type};

/// The files' names and bytes, in postcard and then lz4.
const KILLED: &[u8] = include_bytes!("format_1_killed.bin");
const CLOSED: &[u8] = include_bytes!("format_1_closed.bin");

impl Runner {
    pub(super) fn begin_in_format_1(&mut self, is_closed: bool) -> Verdict {
        if self.machine.disk.trace().changes > 0 || self.commits > 0 {
            return Ok(());
        }
        let packed = lz4_flex::decompress_size_prepended(if is_closed { CLOSED } else { KILLED });
        let packed = packed.map_err(|error| error.to_string())?;
        let files: Vec<(&str, &[u8])> =
            postcard::from_bytes(&packed).map_err(|error| error.to_string())?;
        self.inspect(|directory| {
            for (name, bytes) in files
                .iter()
                .filter_map(|(name, bytes)| Some((FileName::parse(name.as_ref())?, bytes)))
            {
                let file = directory.create(name)?;
                file.write_at(0, bytes)?;
                file.sync()?;
            }
            directory.sync()
        })?;
        for op in script().into_iter().chain(is_closed.then_some(Op::Flush)) {
            let when = self.next_commit(CommitKind::Batch);
            match &op {
                Op::MoveClock(millis) => self.move_clock(*millis)?,
                Op::Flush | Op::Compact => self.oracle.note_flushed(),
                Op::Write(write, _) => {
                    self.written.insert((write.table, write.key));
                    self.oracle.acknowledge(when.now, |model| {
                        _ = model.commit(std::slice::from_ref(write), when)
                    });
                }
                // Release 0.1 did not keep the time of a drop, and the script ends well after it.
                _ => self.oracle.acknowledge(when.now, |model| model.change_schema(&op, when)),
            }
        }
        self.coverage.count(Event::Format1);
        Ok(())
    }
}

/// A table of CQL's with collections, static columns, indexes and a dropped column, and one of Rust's with
/// a view and large rows. Both have files on two levels, tombstones and cells that are about to expire.
fn script() -> Vec<Op> {
    let of_cql = Layout {
        partition: vec![Type::BigInt],
        clustering: vec![(Type::Text, true)],
        token_order: true,
        kind: TableKind::Declared,
        columns: Column::ALL.into(),
        derived: [].into(),
        default_ttl: 0,
        timestamps: true,
    };
    let of_rust = Layout {
        partition: vec![Type::Text],
        clustering: vec![(Type::BigInt, false)],
        token_order: false,
        columns: [Column::Count, Column::A].into(),
        timestamps: false,
        ..of_cql.clone()
    };
    let tuning = Tuning {
        strategy: StrategyChoice::Idle,
        compression: Compression::Cold,
        filter: Filter::None,
        apart_bytes: None,
    };
    let mut ops = vec![
        Op::Create(0, of_cql, tuning),
        Op::Create(1, of_rust, tuning),
        Op::Derive(0, Derived::Index(Column::Tags), Pace::AtOnce),
        Op::Derive(1, Derived::ViewBy(Column::Count), Pace::AtOnce),
    ];
    let write = |table, key, change, ttl| {
        Op::Write(Write { ttl, api: Api::Cql, ..Write::new(table, key, change) }, None)
    };
    let update = |insert, edits| Change::Update(Update { edits, insert, ..Update::default() });
    for round in 0..3 {
        for at in (round..6).step_by(usize::from(round) + 1) {
            let (key, number) = (Key(1 + at % 2, 1 + at), i64::from(round * 8 + at));
            let ttl = [None, Some(1000), Some(5000)][usize::from((at + round) % 3)];
            let count = (Column::Count, Edit::Set(vec![(0, number % 3)]));
            let text = |column, size: i64| (column, Edit::Set(vec![(0, size * 0x100 + number)]));
            let collections = vec![
                (Column::Tags, Edit::Add(vec![(number % 4, 0)])),
                (Column::Attrs, Edit::Add(vec![(number % 3, 0x100 + number)])),
                (Column::Items, Edit::Add(vec![(0, 0x200 + number)])),
                text(Column::Owner, 1),
            ];
            ops.extend([
                write(0, key, update(true, vec![count.clone(), text(Column::B, 2)]), ttl),
                write(0, key, update(false, collections), None),
                write(
                    1,
                    key,
                    update(true, vec![count, text(Column::A, 2 + i64::from(at % 3))]),
                    ttl,
                ),
            ]);
        }
        let above = (std::ops::Bound::Included(Edge::Whole(6 - round)), EVERYTHING.1);
        ops.extend([
            write(round % 2, Key(2, 0), Change::DeleteRange(above), None),
            Op::MoveClock(300),
        ]);
        match round {
            0 => ops.push(Op::Compact),
            1 => ops.extend([
                Op::Flush,
                Op::DropColumn(0, Column::B, Dropped::Now),
                Op::MoveClock(20),
                Op::AddColumn(0, Column::B),
            ]),
            _ => ops.push(write(1, Key(1, 1), Change::Delete, None)),
        }
    }
    ops
}
