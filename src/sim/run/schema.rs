//! Creates, alters, truncates and drops tables, indexes and views.

use std::time::Duration;

use super::background::Chosen;
use super::cql::{create_derived, create_table};
use super::handle::{self, table_name};
use super::held::{Held, Priority};
use super::{Runner, Verdict};
use crate::compaction::{Adaptive, Fifo, LazyLeveling, Leveled, SizeTiered, TimeWindow, Unified};
use crate::sim::coverage::Event;
use crate::sim::disk::Trace;
use crate::sim::history::{Dropped, GRACE_MILLIS, Op, Pace};
use crate::sim::layout::{Column, Derived, Layout, StrategyChoice, TableKind, TableNumber, Tuning};
use crate::sim::model::CommitKind;
use crate::sim::words::joined;
use crate::storage::raw::Task;
use crate::{Db, ErrorKind, Result, Table, TableBuilder, Type};

/// An index or a view that is being filled.
pub(super) struct HeldBuild {
    table: TableNumber,
    derived: Derived,
    before: Trace,
    pub work: Held<Result<()>>,
}

impl Runner {
    /// A change that succeeds is durable, and so is every commit before it.
    pub(super) fn change_schema(&mut self, db: &Db, op: &Op) -> Verdict {
        let session = self.session()?;
        let is_in_job = session.is_holding(Task::Flush) || session.is_holding(Task::Compaction);
        self.coverage.count(Event::SchemaChange);
        self.coverage.count_if(
            Event::EmptiedDuringJob,
            is_in_job && matches!(op, Op::Truncate(_) | Op::Drop(_)),
        );
        self.coverage.count_if(Event::ColumnDropped, matches!(op, Op::DropColumn(..)));
        let when = self.next_commit(CommitKind::Batch);
        let result = self.alter(db, op)?;
        if result.as_ref().is_err_and(|error| error.to_string().contains("Fifo")) {
            self.transcript.outcome("it is refused, since FIFO would discard the table's rows");
            return Ok(());
        }
        if self.judge(result, Event::CrashInSchemaChange)?.is_some() {
            self.oracle.acknowledge(when.now, |model| model.change_schema(op, when));
            self.oracle.note_synced();
        } else {
            self.oracle.doubt(|model| model.change_schema(op, when));
        }
        // A snapshot is read through the table's latest schema. So it shows a column again that comes back with its id.
        if matches!(op, Op::DropColumn(.., Dropped::AsOfTimestamp)) {
            self.session()?.snapshots.clear();
        }
        if let (Op::DropColumn(table, column, _), false) = (op, self.has_crashed()) {
            self.check_schemas(db)?;
            if !self.handle(*table)?.layout.columns.contains(column) {
                self.session()?
                    .snapshots
                    .values_mut()
                    .for_each(|frozen| frozen.drop_column(*table, op, when));
            }
        }
        if self.has_crashed() { Ok(()) } else { self.check_schemas(db) }
    }

    fn alter(&mut self, db: &Db, op: &Op) -> Verdict<Result<()>> {
        let execute = |statement: String| db.execute(&statement).map(drop);
        let builder = |table| db.table(&table_name(table));
        Ok(match *op {
            Op::Create(table, ref layout, _) if layout.is_made_by_cql() => {
                execute(create_table(table, layout))
            }
            Op::Create(table, ref layout, tuning) => {
                tuned(described(builder(table), layout), layout, tuning).create().map(|_: Table| ())
            }
            Op::AddColumn(table, column)
                if Column::PLAIN.contains(&column) && !self.handle(table)?.layout.timestamps =>
            {
                open(builder(table).column(column.name(), Type::Text))
            }
            Op::AddColumn(table, column) => {
                execute(format!("ALTER TABLE t{table} ADD {}", column.declaration()))
            }
            Op::DropColumn(table, column, Dropped::AsOfTimestamp) => execute(format!(
                "ALTER TABLE t{table} DROP {} USING TIMESTAMP {}",
                column.name(),
                self.now * 1000 - 1
            )),
            Op::DropColumn(table, column, Dropped::Now) => {
                execute(format!("ALTER TABLE t{table} DROP {}", column.name()))
            }
            Op::Derive(table, derived, _) => {
                execute(create_derived(table, &self.handle(table)?.layout, derived))
            }
            Op::DropDerived(table, derived) => {
                execute(format!("DROP {} {}", derived.in_words(), derived.name(table)))
            }
            Op::SetDefaultTtl(table, ttl) => {
                open(builder(table).default_ttl(Duration::from_millis(ttl.into())))
            }
            Op::Truncate(table) => self.handle(table)?.table.truncate(),
            Op::Drop(table) => db.drop_table(&table_name(table)),
            _ => return Err(format!("this is no change of schema: {op}")),
        })
    }

    pub(super) fn tune(&mut self, db: &Db, table: TableNumber, tuning: Tuning) -> Verdict {
        let tuned = open(tuned(db.table(&table_name(table)), &self.handle(table)?.layout, tuning));
        self.judge(tuned, Event::CrashInSchemaChange).map(drop)
    }

    /// Until the build ends, the index or the view may or may not exist.
    pub(super) fn begin_build(
        &mut self,
        db: &Db,
        table: TableNumber,
        derived: Derived,
        pace: Pace,
    ) -> Verdict {
        let statement = create_derived(table, &self.handle(table)?.layout, derived);
        let when = self.next_commit(CommitKind::Batch);
        self.oracle.doubt(|model| model.change_schema(&Op::Derive(table, derived, pace), when));
        let db = db.clone();
        let work = Held::begin(Priority::Background, pace.into(), move || {
            db.execute(&statement).map(drop)
        });
        self.session()?.build = Some(HeldBuild { table, derived, before: self.before, work });
        Ok(())
    }

    pub(super) fn finish_build(&mut self) -> Verdict {
        let Some(session) = &mut self.session else { return Ok(()) };
        let Some(HeldBuild { table, derived, before, work }) = session.build.take() else {
            return Ok(());
        };
        let db = session.db.clone();
        let result = work.finish()?;
        let is_refused = result.as_ref().is_err_and(|error| {
            error.kind() == ErrorKind::InvalidInput && error.to_string().contains("Fifo")
        });
        let later = std::mem::replace(&mut self.before, before);
        let is_built = !is_refused && self.judge(result, Event::CrashInBuild)?.is_some();
        self.before = later;
        let has_it = |model: &crate::sim::model::Model| {
            model.tables.get(&table).is_some_and(|own| own.layout.derived.contains(&derived))
        };
        if (is_built || is_refused)
            && !self.oracle.require(|state| has_it(&state.model) == is_built)
        {
            return Err(format!("{} was missing while it was being built", derived.name(table)));
        }
        if self.has_crashed() { Ok(()) } else { self.check_schemas(&db) }
    }

    /// Opens every table anew, and compares what they are with the model.
    pub(super) fn check_schemas(&mut self, db: &Db) -> Verdict {
        let handles = handle::open_all(db)?;
        let found: Vec<_> =
            handles.iter().map(|(&number, handle)| (number, &handle.layout)).collect();
        if !self.oracle.observe(|state| state.model.layouts() == found) {
            let in_words = |layouts: &[(TableNumber, &Layout)]| {
                joined(layouts.iter().map(|(table, layout)| format!("t{table}: {layout}")), "; ")
            };
            let expected = in_words(&self.oracle.present()[0].model.layouts());
            return Err(format!(
                "the tables are wrong\n  expected: {expected}\n  found:    {}",
                in_words(&found)
            ));
        }
        self.session()?.handles = handles;
        Ok(())
    }
}

fn open(builder: TableBuilder<'_>) -> Result<()> {
    builder.open().map(|_: Table| ())
}

fn described<'a>(mut builder: TableBuilder<'a>, layout: &Layout) -> TableBuilder<'a> {
    for (name, of) in layout.partition_names().iter().zip(&layout.partition) {
        builder = builder.partition_key(name).column(name, of.clone());
    }
    for (name, (of, descending)) in layout.clustering_names().iter().zip(&layout.clustering) {
        let add = if *descending {
            TableBuilder::clustering_key_desc
        } else {
            TableBuilder::clustering_key
        };
        builder = add(builder, name).column(name, of.clone());
    }
    for column in layout.columns.iter().filter(|_| layout.kind != TableKind::Dynamic) {
        let of = match column {
            _ if layout.kind == TableKind::Counters => Type::Counter,
            Column::Count => Type::BigInt,
            _ => Type::Text,
        };
        builder = builder.column(column.name(), of);
    }
    if layout.token_order {
        builder = builder.token_order();
    }
    builder.default_ttl(Duration::from_millis(layout.default_ttl.into()))
}

fn tuned<'a>(mut builder: TableBuilder<'a>, layout: &Layout, tuning: Tuning) -> TableBuilder<'a> {
    if layout.timestamps {
        builder = builder.caller_timestamps(Duration::from_millis(GRACE_MILLIS.cast_unsigned()));
    }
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
