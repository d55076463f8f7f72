//! Draws tables, and changes to them.

use super::Generator;
use crate::sim::history::{COLUMNS, Layout, Op, Read, StrategyChoice, TableNumber, Tuning, Walk};
use crate::sim::values::KEY_TYPES;
use crate::{Compression, Filter};

impl Generator<'_> {
    pub(super) fn table(&mut self) -> TableNumber {
        self.draw.byte_below(self.habits.tables)
    }

    pub(super) fn create(&mut self, table: TableNumber) {
        let draw = &mut self.draw;
        let (partition, clustering) = (draw.pick(&[1, 1, 2]), draw.pick(&[1, 1, 1, 0, 2, 2]));
        let layout = Layout {
            partition: (0..partition).map(|_| draw.pick(&KEY_TYPES.each_ref()).clone()).collect(),
            clustering: (0..clustering)
                .map(|_| (draw.pick(&KEY_TYPES.each_ref()).clone(), draw.percent(50)))
                .collect(),
            token_order: draw.percent(15),
            columns: draw.maybe(70, |draw| 2 + draw.below(COLUMNS as u32 - 1) as usize),
            default_ttl: draw.pick(&[0, 0, 0, 0, 0, 0, 10, 300]),
            timestamps: draw.percent(50),
        };
        let tuning = self.tuning();
        self.ops.push(Op::Create(table, layout, tuning));
    }

    pub(super) fn change_schema(&mut self) {
        let table = self.table();
        let op = match self.draw.below(8) {
            0 => Op::AddColumn(table),
            1 => Op::SetDefaultTtl(table, self.draw.pick(&[0, 0, 5, 100])),
            2 | 3 => Op::Tune(table, self.tuning()),
            4 | 5 => Op::Truncate(table),
            6 => {
                let all = Read::all_of(table, Walk::FORWARD);
                match self.draw.percent(30) {
                    true => {
                        self.ops.extend([Op::Snapshot(0), Op::Drop(table), Op::Read(all, Some(0))])
                    }
                    false => self.ops.push(Op::Drop(table)),
                }
                return self.create(table);
            }
            // A fault may have kept it from being created.
            _ => return self.create(table),
        };
        self.ops.push(op);
    }

    fn tuning(&mut self) -> Tuning {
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
