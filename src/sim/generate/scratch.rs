//! Draws short episodes on tables that are made for them, since they need shapes that chance seldom gives.

use super::Generator;
use super::layers::edit_of;
use crate::Type;
use crate::sim::history::{Api, Change, Edit, Op, Pace, Stage, Write};
use crate::sim::layout::{Column, Element, Layout, TableKind, TableNumber};

/// No other operation names these.
const TWINS: [TableNumber; 2] = [8, 9];

impl Generator<'_> {
    fn create_scratch(&mut self, table: TableNumber, kind: TableKind) {
        let layout = Layout {
            partition: vec![Type::BigInt],
            clustering: vec![(Type::Text, false)],
            token_order: false,
            kind,
            columns: [Column::Count].into(),
            derived: [].into(),
            default_ttl: 0,
            timestamps: false,
        };
        let tuning = self.tuning();
        self.ops.push(Op::Create(table, layout, tuning));
    }

    /// One batch in CQL reads the same key in two tables, of which one may be being loaded.
    pub(super) fn count_in_twins(&mut self) {
        let key = self.key();
        TWINS.into_iter().for_each(|table| self.create_scratch(table, TableKind::Counters));
        let loaded = self.draw.pick(&TWINS);
        let put = Write::new(
            loaded,
            key,
            Change::Put(vec![Element { column: Column::Count, key: 0, value: 5 }]),
        );
        self.ops.push(Op::Load(
            loaded,
            vec![put],
            Some(self.draw.pick(&[Pace::AtOnce, Pace::Halfway])),
        ));
        let increments = TWINS
            .map(|table| Write { api: Api::Cql, ..Write::new(table, key, Change::Increment(1)) });
        self.ops.push(Op::CqlBatch(increments.into()));
        self.ops
            .extend(TWINS.into_iter().flat_map(|table| [Op::CheckTable(table), Op::Drop(table)]));
    }

    /// A put that is the whole row is overtaken by a new column, and a write to that.
    pub(super) fn outgrow_put(&mut self) {
        let (table, key) = (TWINS[0], self.key());
        self.create_scratch(table, TableKind::Declared);
        let column = self.draw.pick(&[Column::A, Column::Tags]);
        let edit = edit_of(table, key, (column, Edit::Set(self.entries(column))));
        let mut between = vec![Op::AddColumn(table, column), Op::Write(edit, None)];
        between.extend(self.draw.percent(30).then_some(Op::Flush));
        let put = Write::new(table, key, Change::PutCount(Some(1)));
        let stage = self.draw.pick(&[Stage::Batch, Stage::Load]);
        self.ops.extend([Op::Staged(put, stage, between), Op::CheckTable(table), Op::Drop(table)]);
    }
}
