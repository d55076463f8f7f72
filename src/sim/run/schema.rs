//! Creates, alters, truncates and drops tables.

use std::time::Duration;

use super::background::Chosen;
use super::handle::{self, table_name};
use super::{Runner, Verdict};
use crate::compaction::{Adaptive, Fifo, LazyLeveling, Leveled, SizeTiered, TimeWindow, Unified};
use crate::sim::coverage::Event;
use crate::sim::history::{COLUMNS, GRACE_MILLIS, Layout, StrategyChoice, TableNumber, Tuning};
use crate::sim::model::{self, Model};
use crate::sim::values::COLUMN_NAMES;
use crate::{Db, Result, Table, TableBuilder, Type};

impl Runner {
    pub(super) fn create(
        &mut self,
        db: &Db,
        table: TableNumber,
        layout: &Layout,
        tuning: Tuning,
    ) -> Verdict {
        if self.layout(table)?.is_some() {
            return Ok(());
        }
        let created =
            tuned(described(db.table(&table_name(table)), layout), layout, tuning).create();
        self.change_schema(db, created.map(|_: Table| ()), |model| model.create(table, layout))
    }

    pub(super) fn add_column(&mut self, db: &Db, table: TableNumber) -> Verdict {
        let columns = self.layout(table)?.and_then(|layout| layout.columns);
        let Some(column) = columns.filter(|&columns| columns < COLUMNS) else { return Ok(()) };
        let builder = db.table(&table_name(table)).column(COLUMN_NAMES[column], Type::Text);
        self.change_schema(db, alter(builder), |model| {
            model.change(table, |table| table.layout.columns = Some(column + 1));
        })
    }

    pub(super) fn set_default_ttl(&mut self, db: &Db, table: TableNumber, ttl: u16) -> Verdict {
        if self.layout(table)?.is_none_or(|layout| layout.default_ttl == ttl) {
            return Ok(());
        }
        let builder = db.table(&table_name(table)).default_ttl(Duration::from_millis(ttl.into()));
        self.change_schema(db, alter(builder), |model| {
            model.change(table, |table| table.layout.default_ttl = ttl);
        })
    }

    pub(super) fn tune(&mut self, db: &Db, table: TableNumber, tuning: Tuning) -> Verdict {
        if let Some(layout) = self.layout(table)? {
            let tuned = alter(tuned(db.table(&table_name(table)), &layout, tuning));
            self.judge(tuned, Event::CrashInSchemaChange)?;
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, db: &Db, table: TableNumber) -> Verdict {
        let Some(handle) = self.session()?.handles.get(&table).cloned() else { return Ok(()) };
        self.count_emptying()?;
        self.change_schema(db, handle.table.truncate(), |model| {
            model.change(table, model::Table::truncate);
        })
    }

    pub(super) fn drop_table(&mut self, db: &Db, table: TableNumber) -> Verdict {
        if self.layout(table)?.is_none() {
            return Ok(());
        }
        self.count_emptying()?;
        let dropped = db.drop_table(&table_name(table));
        self.change_schema(db, dropped, |model| _ = model.tables.remove(&table))
    }

    fn count_emptying(&mut self) -> Verdict {
        let during_job = self.session()?.halfway.is_some();
        self.coverage.count_if(Event::EmptiedDuringJob, during_job);
        Ok(())
    }

    fn layout(&mut self, table: TableNumber) -> Verdict<Option<Layout>> {
        Ok(self.session()?.handles.get(&table).map(|handle| handle.layout.clone()))
    }

    /// A change that succeeds is durable, and so is every commit before it.
    fn change_schema(
        &mut self,
        db: &Db,
        result: Result<()>,
        change: impl Fn(&mut Model),
    ) -> Verdict {
        self.coverage.count(Event::SchemaChange);
        if self.judge(result, Event::CrashInSchemaChange)?.is_some() {
            self.oracle.acknowledge(self.now, change);
            self.oracle.note_synced();
        } else {
            self.oracle.doubt(change);
        }
        if self.has_crashed() { Ok(()) } else { self.check_schemas(db) }
    }

    /// Opens every table anew, and compares what they are with the model.
    pub(super) fn check_schemas(&mut self, db: &Db) -> Verdict {
        let handles = handle::open_all(db)?;
        let found: Vec<_> =
            handles.iter().map(|(&number, handle)| (number, &handle.layout)).collect();
        if !self.oracle.observe(|state| state.model.layouts() == found) {
            let expected = self.oracle.present()[0].model.layouts();
            return Err(format!("wrong tables\n   found {found:?}\nexpected {expected:?}"));
        }
        self.session()?.handles = handles;
        Ok(())
    }
}

fn alter(builder: TableBuilder<'_>) -> Result<()> {
    builder.open().map(|_: Table| ())
}

fn described<'a>(mut builder: TableBuilder<'a>, layout: &Layout) -> TableBuilder<'a> {
    for (name, of) in ["p", "q"].into_iter().zip(&layout.partition) {
        builder = builder.partition_key(name).column(name, of.clone());
    }
    for (name, (of, descending)) in ["c", "d"].into_iter().zip(&layout.clustering) {
        let add = if *descending {
            TableBuilder::clustering_key_desc
        } else {
            TableBuilder::clustering_key
        };
        builder = add(builder, name).column(name, of.clone());
    }
    for (column, name) in COLUMN_NAMES.iter().enumerate().take(layout.columns.unwrap_or(0)) {
        builder = builder.column(name, if column == 0 { Type::Counter } else { Type::Text });
    }
    if layout.token_order {
        builder = builder.token_order();
    }
    if layout.timestamps {
        builder = builder.caller_timestamps(Duration::from_millis(GRACE_MILLIS.cast_unsigned()));
    }
    builder.default_ttl(Duration::from_millis(layout.default_ttl.into()))
}

fn tuned<'a>(builder: TableBuilder<'a>, layout: &Layout, tuning: Tuning) -> TableBuilder<'a> {
    let builder = builder
        .compression(tuning.compression)
        .filter(tuning.filter)
        .rows_apart(tuning.apart_bytes);
    match tuning.strategy {
        StrategyChoice::Leveled { ratio, runs, follows_reads } => {
            let leveled = Leveled::default().size_ratio(ratio).level_zero_runs(runs);
            builder.compaction(leveled.follows_reads(follows_reads))
        }
        StrategyChoice::SizeTiered { runs } => {
            builder.compaction(SizeTiered::default().runs_per_tier(runs))
        }
        StrategyChoice::LazyLeveling { ratio, runs } => {
            builder.compaction(LazyLeveling::default().size_ratio(ratio).runs_per_tier(runs))
        }
        StrategyChoice::Unified { scaling } => {
            builder.compaction(Unified::default().scaling(scaling))
        }
        StrategyChoice::TimeWindow { millis, runs } => {
            let window = Duration::from_millis(millis);
            builder.compaction(TimeWindow::default().window(window).runs_per_tier(runs))
        }
        StrategyChoice::Adaptive { runs } => {
            builder.compaction(Adaptive::default().runs_per_tier(runs))
        }
        StrategyChoice::Fifo if !layout.timestamps => builder.compaction(Fifo::keeping(1 << 30)),
        StrategyChoice::Fifo | StrategyChoice::Idle => builder.compaction(Chosen { files: 0 }),
    }
}
