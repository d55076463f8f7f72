//! Fits an operation to the tables that it meets, so that any history is valid.

use std::collections::BTreeMap;
use std::ops::Bound;

use super::history::{
    Api, Change, Condition, EVERYTHING, Edge, Edit, Expected, Op, Pace, Range, Read, Scope, Update,
    Walk, Write,
};
use super::layout::{Cells, Column, Derived, Key, Layout, StrategyChoice, TableKind, TableNumber};
use super::values::columns_of;

/// What a write is part of, which limits what it can be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Alone,
    /// Or of a transaction.
    OfBatch,
    /// Its statements read the tables as they were before it, and the model applies one after the other. So
    /// they may read only if each has a table of its own.
    OfCqlBatch {
        may_read: bool,
    },
    OfLoad,
}

impl Op {
    /// The nearest operation that these tables allow, if there is any.
    pub fn fitted<'a>(
        &self,
        layout_of: &impl Fn(TableNumber) -> Option<&'a Layout>,
    ) -> Option<Self> {
        let fit = |write: &Write, part| layout_of(write.table)?.fit_write(write, part);
        let fit_all =
            |writes: &[Write], part| writes.iter().filter_map(|write| fit(write, part)).collect();
        let only_if = |table, allows: &dyn Fn(&Layout) -> bool| {
            allows(layout_of(table)?).then(|| self.clone())
        };
        match *self {
            Self::Create(table, ref layout, tuning) if layout_of(table).is_none() => {
                Some(Self::Create(table, layout.fit_creation(), tuning))
            }
            Self::Create(..) => None,
            Self::AddColumn(table, column) => only_if(table, &|layout| layout.can_add(column)),
            Self::DropColumn(table, column, _) => only_if(table, &|layout| layout.can_drop(column)),
            Self::Derive(table, derived, _) => only_if(table, &|layout| layout.can_derive(derived)),
            Self::DropDerived(table, derived) => {
                only_if(table, &|layout| layout.derived.contains(&derived))
            }
            Self::SetDefaultTtl(table, ttl) => only_if(table, &|layout| layout.default_ttl != ttl),
            Self::Tune(table, mut tuning) => {
                if tuning.strategy == StrategyChoice::Fifo && !layout_of(table)?.derived.is_empty()
                {
                    tuning.strategy = StrategyChoice::Idle;
                }
                layout_of(table).map(|_| Self::Tune(table, tuning))
            }
            Self::Drop(table) => only_if(table, &|layout| !layout.has_views()),
            Self::Truncate(table) | Self::CheckTable(table) | Self::Merge(table, ..) => {
                only_if(table, &|_| true)
            }
            Self::Discard(table, _) => only_if(table, &Layout::can_discard),
            Self::Write(ref write, durability) => {
                let write = fit(write, Part::Alone)?;
                let durability = durability.filter(|_| write.api == Api::Rust);
                Some(Self::Write(write, durability))
            }
            Self::Batch(ref writes, durability) => {
                Some(Self::Batch(fit_all(writes, Part::OfBatch), durability))
            }
            Self::CqlBatch(ref writes) => {
                let layouts: BTreeMap<_, _> = writes
                    .iter()
                    .filter_map(|write| Some((write.table, layout_of(write.table)?)))
                    .collect();
                let kind = layouts.values().next()?.kind;
                // A timestamp in the future would lift the stamp that all statements share.
                let may_read = layouts.len() == writes.len()
                    && layouts.values().all(|layout| layout.kind == kind && !layout.timestamps);
                Some(Self::CqlBatch(fit_all(writes, Part::OfCqlBatch { may_read })))
            }
            Self::Staged(ref write, stage, ref between) => {
                // Its expiry would depend on whether the table has gained a column.
                let write =
                    fit(&Write { ttl: Some(0), skew: None, ..write.clone() }, Part::OfBatch)?;
                let is_plain = layout_of(write.table)?.has_only_count()
                    && matches!(write.change, Change::PutCount(_));
                is_plain.then(|| Self::Staged(write, stage, between.clone()))
            }
            Self::Overlap(ref write, after, ref other) => {
                // A timestamp is taken before the clock moves, and could then lie beyond the grace.
                let write = fit(&Write { skew: None, ..write.clone() }, Part::Alone)?;
                Some(Self::Overlap(write, after, other.fitted(layout_of)?.into()))
            }
            Self::Load(table, ref writes, pace) => {
                let layout = layout_of(table)?;
                let writes = writes.iter().map(|write| Write { table, ..write.clone() });
                let writes = writes.filter_map(|write| layout.fit_write(&write, Part::OfLoad));
                // A load into a table with an index or a view is a batch, which writes no SSTable.
                let is_held =
                    pace.is_some_and(|pace| pace != Pace::AtOnce) && layout.derived.is_empty();
                let pace = pace.map(|_| if is_held { Pace::Halfway } else { Pace::AtOnce });
                Some(Self::Load(table, writes.collect(), pace))
            }
            Self::Read(read, None) => {
                Some(Self::Read(layout_of(read.table())?.fit_read(read), None))
            }
            _ => Some(self.clone()),
        }
    }
}

impl Layout {
    fn fit_creation(&self) -> Self {
        let mut layout = self.clone();
        layout.derived.clear();
        layout.columns.retain(|column| match self.kind {
            TableKind::Declared if self.is_made_by_cql() => {
                !column.is_static() || !self.clustering.is_empty()
            }
            TableKind::Declared => Column::PLAIN.contains(column),
            TableKind::Dynamic | TableKind::Counters => false,
        });
        layout.columns.insert(Column::Count);
        if self.kind == TableKind::Dynamic {
            layout.columns.extend(Column::PLAIN);
        }
        layout
    }

    fn can_add(&self, column: Column) -> bool {
        let has_partitions = !self.clustering.is_empty();
        self.kind == TableKind::Declared
            && !self.columns.contains(&column)
            && (has_partitions || !column.is_static())
    }

    fn can_drop(&self, column: Column) -> bool {
        let is_free = !self.has_views() && !self.derived.contains(&Derived::Index(column));
        self.kind == TableKind::Declared
            && self.columns.contains(&column)
            && column != Column::Count
            && is_free
    }

    fn can_derive(&self, derived: Derived) -> bool {
        self.kind == TableKind::Declared
            && !self.derived.contains(&derived)
            && derived.column().is_none_or(|column| self.columns.contains(&column))
            && !(derived.is_view() && self.has_statics())
    }

    /// A rehearsal of FIFO sees only what a scan shows, and not the order of a list's writes.
    fn can_discard(&self) -> bool {
        !self.timestamps
            && self.derived.is_empty()
            && self.columns.iter().all(|column| Column::PLAIN.contains(column))
    }

    pub fn fit_write(&self, write: &Write, part: Part) -> Option<Write> {
        let key = self.fit_key(write.key);
        let change = self.fit_change(&write.change);
        let is_in_cql_batch = matches!(part, Part::OfCqlBatch { .. });
        let wants_cql = is_in_cql_batch || part == Part::Alone && write.api == Api::Cql;
        let in_cql = (wants_cql && self.can_name_in_cql(key.0))
            .then(|| self.in_cql(&change, part))
            .flatten();
        let mut write = match in_cql {
            Some(change) => {
                let is_update = matches!(change, Change::Update(_));
                let ttl = write.ttl.filter(|_| is_update).map(|ttl| ttl.next_multiple_of(1000));
                let skew = write.skew.filter(|_| self.kind != TableKind::Counters);
                Write { table: write.table, key, change, ttl, skew, api: Api::Cql }
            }
            None if is_in_cql_batch => return None,
            None => Write { key, change: in_rust(change, part), api: Api::Rust, ..*write },
        };
        write.skew.take_if(|_| write.change.reads_first() || !self.timestamps);
        Some(write)
    }

    fn fit_change(&self, change: &Change) -> Change {
        let fit_cells = |cells: &mut Cells| {
            cells.retain(|element| {
                self.columns.contains(&element.column) && !element.column.is_static()
            });
        };
        let mut change = change.clone();
        match &mut change {
            Change::Put(cells) => fit_cells(cells),
            Change::Update(update) => {
                update.edits.retain(|(column, _)| self.columns.contains(column));
                update.condition.take_if(
                    |condition| matches!(condition, Condition::Cell(column, _) if !self.columns.contains(column)),
                );
            }
            Change::CompareAndSet(expected, new) => {
                if let Expected::Row(Some(cells)) = expected {
                    fit_cells(cells);
                }
                new.iter_mut().for_each(fit_cells);
            }
            Change::DeleteRange(range) => *range = self.fit_rows(*range),
            Change::PutCount(_)
            | Change::Increment(_)
            | Change::Delete
            | Change::DeletePartition => {}
        }
        change
    }

    /// The nearest change that one statement can make.
    fn in_cql(&self, change: &Change, part: Part) -> Option<Change> {
        let is_alone = part == Part::Alone;
        let may_read = is_alone || part == Part::OfCqlBatch { may_read: true };
        if self.kind == TableKind::Counters {
            return (may_read && matches!(change, Change::Increment(_))).then(|| change.clone());
        }
        let mut update = match change {
            Change::Put(cells) => {
                let edits = columns_of(cells)
                    .map(|(column, entries)| (column, Edit::Set(entries.collect())));
                Update { edits: edits.collect(), insert: true, ..Update::default() }
            }
            Change::Update(update) => Update { increment: None, ..update.clone() },
            Change::DeleteRange(EVERYTHING) => return None,
            Change::Delete | Change::DeleteRange(_) | Change::DeletePartition => {
                return Some(change.clone());
            }
            Change::PutCount(_) | Change::Increment(_) | Change::CompareAndSet(..) => return None,
        };
        update.edits.retain(|(column, edit)| may_read || !edit.reads_first(*column));
        update.edits.sort_by_key(|&(column, _)| column);
        update.edits.dedup_by_key(|&mut (column, _)| column);
        let only_sets = update.edits.iter().all(|(_, edit)| matches!(edit, Edit::Set(_)));
        update.insert = only_sets && (update.insert || update.edits.is_empty());
        let takes_condition = is_alone && update.writes_row();
        let insert = update.insert;
        update.condition.take_if(|condition| {
            !takes_condition || insert != (*condition == Condition::RowExists(false))
        });
        Some(Change::Update(update))
    }

    pub fn fit_read(&self, read: Read) -> Read {
        match read {
            Read::Select(table, _) if self.kind == TableKind::Dynamic => {
                Read::all_of(table, Walk::FORWARD)
            }
            Read::Select(table, partition) => {
                Read::Select(table, partition.filter(|&partition| self.can_name_in_cql(partition)))
            }
            Read::Get(table, key) => Read::Get(table, self.fit_key(key)),
            Read::GetMany(table, keys) => Read::GetMany(table, keys.map(|key| self.fit_key(key))),
            Read::Scan(table, Scope::Partition(partition, range), walk) => {
                let narrow = walk.narrow.map(|(after, range)| (after, self.fit_rows(range)));
                let scope = Scope::Partition(partition, self.fit_rows(range));
                Read::Scan(table, scope, Walk { narrow, ..walk })
            }
            Read::Scan(table, Scope::Partitions(range), walk) => {
                let range = match self.partition.len() {
                    _ if self.token_order => EVERYTHING,
                    1 => with_edges(range, Edge::Whole),
                    _ => range,
                };
                Read::Scan(table, Scope::Partitions(range), Walk { narrow: None, ..walk })
            }
        }
    }

    fn fit_key(&self, Key(partition, clustering): Key) -> Key {
        Key(partition, if self.clustering.is_empty() { 0 } else { clustering })
    }

    fn fit_rows(&self, range: Range) -> Range {
        let first_column = |bound: Bound<Edge>| match bound {
            Bound::Included(edge) | Bound::Excluded(edge) => Some(edge.key() / 4),
            Bound::Unbounded => None,
        };
        match self.clustering[..] {
            [] => EVERYTHING,
            [_] => with_edges(range, Edge::Whole),
            // One range cannot span two columns that are stored in opposite orders.
            [(_, a), (_, b)] if a != b && first_column(range.0) != first_column(range.1) => {
                with_edges(range, Edge::Prefix)
            }
            _ => range,
        }
    }
}

/// The nearest change that the Rust API has.
fn in_rust(change: Change, part: Part) -> Change {
    let mut update = match (change, part) {
        (Change::Update(update), _) => update,
        (Change::Increment(by), Part::OfBatch) => {
            Update { increment: Some(by), ..Update::default() }
        }
        (Change::CompareAndSet(_, new), Part::OfBatch) => {
            return new.map_or(Change::Delete, Change::Put);
        }
        (Change::Put(cells) | Change::CompareAndSet(_, Some(cells)), Part::OfLoad) => {
            return Change::Put(cells);
        }
        (_, Part::OfLoad) => return Change::Put(Cells::new()),
        (change, _) => return change,
    };
    for (_, edit) in &mut update.edits {
        *edit = Edit::Set(match edit {
            Edit::Set(entries) | Edit::Add(entries) | Edit::Prepend(entries) => {
                std::mem::take(entries)
            }
            Edit::Subtract(_) | Edit::SetItem(..) => Vec::new(),
        });
    }
    update
        .condition
        .take_if(|condition| matches!(condition, Condition::Cell(column, _) if column.is_static()));
    if part == Part::OfLoad {
        update.condition = None;
        update.increment = None;
        // A load counts only the writes to rows.
        update.insert |= !update.writes_row();
    }
    Change::Update(update)
}

fn with_edges((lower, upper): Range, kind: fn(u8) -> Edge) -> Range {
    (lower.map(|edge| kind(edge.key())), upper.map(|edge| kind(edge.key())))
}
