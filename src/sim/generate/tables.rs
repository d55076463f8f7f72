//! Draws tables, and changes to them.

use super::Generator;
use super::layers::edit_of;
use crate::sim::disk::{Fault, Lasting};
use crate::sim::history::{
    Change, Dropped, Edit, InjectedFault, Op, Pace, Read, SKEWS, Walk, Write,
};
use crate::sim::layout::{Column, Derived, Layout, StrategyChoice, TableKind, TableNumber, Tuning};
use crate::sim::values::KEY_TYPES;
use crate::{Compression, Filter};

impl Generator<'_> {
    pub(super) fn table(&mut self) -> TableNumber {
        self.draw.byte_below(self.mix.tables)
    }

    pub(super) fn create(&mut self, table: TableNumber) {
        let draw = &mut self.draw;
        let (partition, clustering) = (draw.pick(&[1, 1, 2]), draw.pick(&[1, 1, 1, 0, 2, 2]));
        let kinds = [TableKind::Declared, TableKind::Dynamic, TableKind::Counters];
        let is_plain = self.mix.columns.iter().all(|column| Column::PLAIN.contains(column));
        let is_made_by_cql = draw.percent(if is_plain { 10 } else { 50 });
        let layout = Layout {
            partition: (0..partition).map(|_| draw.pick(&KEY_TYPES.each_ref()).clone()).collect(),
            clustering: (0..clustering)
                .map(|_| (draw.pick(&KEY_TYPES.each_ref()).clone(), draw.percent(50)))
                .collect(),
            token_order: is_made_by_cql || draw.percent(5),
            kind: kinds[draw.weighted(if is_plain { &[6, 3, 1] } else { &[1, 0, 0] })],
            columns: self.mix.columns.iter().copied().filter(|_| draw.percent(85)).collect(),
            derived: [].into(),
            default_ttl: draw.pick(&[0, 0, 0, 0, 0, 0, 10, 300, 1000]),
            timestamps: is_made_by_cql || draw.percent(40),
        };
        let tuning = self.tuning();
        let later: Vec<_> = match layout.is_made_by_cql() {
            true => vec![Op::Tune(table, tuning)],
            false => layout.columns.iter().map(|&column| Op::AddColumn(table, column)).collect(),
        };
        self.ops.push(Op::Create(table, layout, tuning));
        self.ops.extend(later.into_iter().filter(
            |op| !matches!(op, Op::AddColumn(_, column) if Column::PLAIN.contains(column)),
        ));
        for _ in 0..self.mix.derived {
            let derived = self.derived();
            self.ops.push(Op::Derive(table, derived, Pace::AtOnce));
        }
    }

    /// One whose column the tables of this history are likely to have.
    pub(super) fn derived(&mut self) -> Derived {
        let likely = Derived::ALL
            .into_iter()
            .filter(|own| own.column().is_none_or(|column| self.mix.columns.contains(&column)));
        self.draw.pick(&Vec::from_iter(likely))
    }

    /// Builds an index or a view over rows that change meanwhile, and may crash in the middle of that.
    pub(super) fn build(&mut self, may_crash: bool) {
        let (table, derived) = (self.table(), self.derived());
        self.fill(table);
        self.ops.push(Op::DropDerived(table, derived));
        self.ops.push(Op::Derive(table, derived, Pace::HeldAfter(10 + self.draw.byte_below(70))));
        for _ in 0..self.draw.below(4) {
            let write = self.write_to(table);
            match self.draw.percent(50) {
                true => self.fill(table),
                false => self.ops.push(Op::Write(write, None)),
            }
            self.ops.push(Op::Advance(self.draw.byte_below(20)));
        }
        let ending = match self.draw.below(3) {
            0 if may_crash => Op::Inject(self.draw_crash(None)),
            _ => Op::Resume,
        };
        self.ops.extend([ending, Op::CheckTable(table)]);
        if self.mix.derived == 0 {
            self.ops.push(Op::DropDerived(table, derived));
        }
    }

    pub(super) fn change_schema(&mut self) {
        let table = self.table();
        let column = self.column();
        let op = match self.draw.below(12) {
            0 => Op::AddColumn(table, column),
            1 => Op::SetDefaultTtl(table, self.draw.pick(&[0, 0, 5, 100])),
            2 | 3 => Op::Tune(table, self.tuning()),
            4 | 5 => Op::Truncate(table),
            6 => {
                let views = Derived::ALL
                    .into_iter()
                    .filter(|derived| derived.is_view() && self.mix.derived > 0);
                self.ops.extend(views.map(|view| Op::DropDerived(table, view)));
                let all = Read::all_of(table, Walk::FORWARD);
                match self.draw.percent(30) {
                    true => {
                        self.ops.extend([Op::Snapshot(0), Op::Drop(table), Op::Read(all, Some(0))])
                    }
                    false => self.ops.push(Op::Drop(table)),
                }
                return self.create(table);
            }
            7..10 => return self.drop_and_add_column(false),
            10 => Op::DropDerived(table, self.derived()),
            // A fault may have kept it from being created.
            _ => return self.create(table),
        };
        self.ops.push(op);
    }

    pub(super) fn drop_and_add_column(&mut self, may_fail: bool) {
        let (table, column) = (self.table(), self.column());
        // It leaves a row in a file that has only this column.
        let key = self.key();
        let only = edit_of(table, key, (column, Edit::Set(self.entries(column))));
        self.push_batch(vec![Write::new(table, key, Change::Delete), only]);
        let dropped = self.draw.pick(&[Dropped::Now, Dropped::AsOfTimestamp]);
        // The drop's own change makes room in the manifest and its mirror, and writes to both.
        let (after, seed) = (4 + self.draw.below(3), self.draw.word());
        match self.draw.below(3) {
            // The flush that follows the drop fails, and the cells stay in memory.
            0 if may_fail => self.ops.push(Op::Inject(InjectedFault::Fail {
                fault: Fault::WriteFails,
                lasting: Lasting::Once,
                after,
                seed,
            })),
            0 => {}
            _ => self.ops.push(Op::Flush),
        }
        // The runner drops no column while a timestamp lies in the future.
        self.ops.extend([
            Op::MoveClock(i32::from(*SKEWS.end()) + 1),
            Op::DropColumn(table, column, dropped),
            Op::CheckTable(table),
        ]);
        self.ops.push(Op::AddColumn(table, column));
        self.ops.push(Op::CheckTable(table));
    }

    pub(super) fn tuning(&mut self) -> Tuning {
        let draw = &mut self.draw;
        let strategy = match draw.below(11) {
            0 | 1 => StrategyChoice::Leveled {
                ratio: draw.pick(&[2, 2, 10]),
                runs: 1 + draw.below(3),
                follows_reads: draw.pick(&[false, true]),
            },
            2 => StrategyChoice::SizeTiered { runs: 2 + draw.below(3) },
            3 => {
                StrategyChoice::LazyLeveling { ratio: draw.pick(&[2, 4]), runs: 2 + draw.below(2) }
            }
            4 => StrategyChoice::Unified { scaling: [0; 2].map(|_| draw.pick(&[0, -2, 1])) },
            5 => StrategyChoice::TimeWindow {
                millis: draw.pick(&[20, 1000]),
                runs: 2 + draw.below(3),
            },
            6 => StrategyChoice::Adaptive { runs: draw.pick(&[3, 8]) },
            7 => StrategyChoice::Fifo,
            _ => StrategyChoice::Idle,
        };
        let filters = [Filter::Blocked(10), Filter::Blocked(1), Filter::Classic(10), Filter::None];
        Tuning {
            strategy,
            compression: draw.pick(&[Compression::Cold, Compression::Never, Compression::Always]),
            filter: draw.pick(&filters),
            apart_bytes: draw.pick(&[None, Some(0), Some(0), Some(300)]),
        }
    }
}
