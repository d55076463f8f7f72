//! A history's operations in the words of the manual.
//!
//! A key is printed as its number, since its value is made to be awkward, and a text as `t` and its number.

use std::fmt::{self, Display, Formatter, from_fn};
use std::ops::Bound;

use super::disk::Lasting;
use super::history::{
    Api, Backup, Change, Condition, Dropped, EVERYTHING, Edge, Edit, Expected, InjectedFault, Op,
    Pace, Range, Read, Scope, Setup, Stage, Update, Walk, Write,
};
use super::layout::{Column, ColumnType, Element, Key, Layout, StrategyChoice, TableKind, Tuning};
use super::model::Outcome;
use super::values::columns_of;
use crate::storage::raw::Task;
use crate::{Compression, Durability, Filter};

pub(super) fn joined<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn when(is_so: bool, words: &str) -> &str {
    if is_so { words } else { "" }
}

fn synced(durability: Option<Durability>) -> &'static str {
    when(durability == Some(Durability::Sync), ", synced")
}

fn time(millis: u16) -> String {
    if millis == 0 { "for ever".to_owned() } else { format!("{millis} ms") }
}

fn value(column: Column, entries: impl IntoIterator<Item = (i64, i64)>) -> String {
    let of = column.of_type();
    let items = entries.into_iter().map(|(key, value)| match of {
        ColumnType::Number => value.to_string(),
        ColumnType::Text | ColumnType::List => format!("'t{value}'"),
        ColumnType::Set => key.to_string(),
        ColumnType::Map => format!("{key}: 't{value}'"),
    });
    match (of, joined(items, ", ")) {
        (_, items) if items.is_empty() => "null".to_owned(),
        (ColumnType::Number | ColumnType::Text, one) => one,
        (ColumnType::List, items) => format!("[{items}]"),
        (_, items) => format!("{{{items}}}"),
    }
}

pub(super) fn cells(cells: &[Element]) -> String {
    let columns = columns_of(cells)
        .map(|(column, entries)| format!("{} = {}", column.name(), value(column, entries)));
    format!("({})", joined(columns, ", "))
}

pub(super) fn row(row: Option<&(Key, Vec<Element>)>) -> String {
    row.map_or("no row".to_owned(), |(key, own)| format!("row {key} {}", cells(own)))
}

fn range(range: Range) -> String {
    let edge = |edge| match edge {
        Edge::Whole(key) => key.to_string(),
        Edge::Prefix(key) => format!("{}–{}", key / 4 * 4, key / 4 * 4 + 3),
    };
    let bound = |bound, included: &str, excluded: &str| match bound {
        Bound::Included(own) => format!(" {included} {}", edge(own)),
        Bound::Excluded(own) => format!(" {excluded} {}", edge(own)),
        Bound::Unbounded => String::new(),
    };
    bound(range.0, "from", "after") + &bound(range.1, "through", "before")
}

/// Of [`Machine::run_in_background`](super::Machine::run_in_background).
pub(super) fn background(choice: u8) -> Op {
    match super::Machine::background_work(choice) {
        (Task::Log, true) => Op::Tick(Task::Log),
        (task, _) => Op::Step(task, Pace::AtOnce),
    }
}

/// The lines of a batch or a load.
fn each(writes: &[Write]) -> impl Display {
    from_fn(move |f| writes.iter().try_for_each(|write| write!(f, "\n  {write}")))
}

impl Display for Key {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.is_static() {
            write!(f, "{}/static", self.0)
        } else {
            write!(f, "{}/{}", self.0, self.1)
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::BeginInFormat1 { is_closed: true } => {
                write!(f, "begin with a database that release 0.1 has closed")
            }
            Self::BeginInFormat1 { .. } => {
                write!(f, "begin with a database under which release 0.1 was killed")
            }
            Self::Create(table, layout, tuning) => write!(f, "create t{table}: {layout}; {tuning}"),
            Self::AddColumn(table, column) => write!(f, "add {} to t{table}", column.declaration()),
            Self::DropColumn(table, column, dropped) => {
                let timestamp = if *dropped == Dropped::Now { "" } else { ", timestamp now -1 ms" };
                write!(f, "drop the column {} of t{table}{timestamp}", column.name())
            }
            Self::Derive(table, derived, pace) => {
                write!(f, "create the {} {}{pace}", derived.in_words(), derived.name(*table))
            }
            Self::DropDerived(table, derived) => {
                write!(f, "drop the {} {}", derived.in_words(), derived.name(*table))
            }
            Self::SetDefaultTtl(table, ttl) => {
                write!(f, "let the rows of t{table} live {} by default", time(*ttl))
            }
            Self::Tune(table, tuning) => write!(f, "give t{table} {tuning}"),
            Self::Truncate(table) => write!(f, "truncate t{table}"),
            Self::Drop(table) => write!(f, "drop t{table}"),
            Self::Write(write, durability) => write!(f, "{write}{}", synced(*durability)),
            Self::Batch(writes, durability) => {
                write!(f, "a batch{}:{}", synced(Some(*durability)), each(writes))
            }
            Self::CqlBatch(writes) => write!(f, "a batch in CQL:{}", each(writes)),
            Self::Transaction(..) => write!(f, "begin a transaction"),
            Self::Optimistic(..) => write!(f, "begin an optimistic transaction"),
            Self::Beside(op) => op.fmt(f),
            Self::Staged(write, Stage::Batch, _) => write!(f, "add to a batch: {write}"),
            Self::Staged(write, Stage::Load, _) => write!(f, "add to a bulk load: {write}"),
            Self::Overlap(write, points, other) => {
                write!(f, "{write}{}\nmeanwhile, {other}", Pace::HeldAfter(*points))
            }
            Self::Load(table, writes, Some(pace)) => {
                write!(f, "a bulk load into t{table}{pace}:{}", each(writes))
            }
            Self::Load(table, writes, None) => {
                write!(f, "a bulk load into t{table} that is dropped:{}", each(writes))
            }
            Self::Read(read, None) => read.fmt(f),
            Self::Read(read, Some(slot)) => write!(f, "{read}, in snapshot {slot}"),
            Self::Snapshot(slot) => write!(f, "take snapshot {slot}"),
            Self::Release(slot) => write!(f, "drop snapshot {slot}"),
            Self::CheckTable(table) => {
                write!(f, "read all of t{table}, and of its indexes and views")
            }
            Self::Check => write!(f, "read everything, in every way"),
            Self::Sync => write!(f, "sync"),
            Self::Flush => write!(f, "flush"),
            Self::Compact => write!(f, "compact every table fully"),
            Self::Settle => write!(f, "let compaction settle"),
            Self::Step(Task::Log, pace) => write!(f, "the background prepares a log segment{pace}"),
            Self::Step(Task::Flush, pace) => {
                write!(f, "the background flushes, if that is due{pace}")
            }
            Self::Step(Task::Compaction | Task::Help, pace) => {
                write!(f, "the background compacts, if that is due{pace}")
            }
            Self::Tick(Task::Log) => write!(f, "the background syncs the log"),
            Self::Tick(Task::Flush) => {
                write!(f, "the background looks for dead data in the memtables")
            }
            Self::Tick(Task::Compaction | Task::Help) => {
                write!(f, "the background gets ready to retry a compaction")
            }
            Self::Merge(table, u16::MAX, pace) => write!(f, "compact all files of t{table}{pace}"),
            Self::Merge(table, files, pace) => {
                write!(f, "compact some files of t{table} ({files:b}){pace}")
            }
            Self::Discard(table, bytes) => {
                write!(f, "flush, and let FIFO cut t{table} down to {bytes} bytes")
            }
            Self::Resume => write!(f, "let what is held finish"),
            Self::Advance(points) => write!(f, "let what is held take {points} steps"),
            Self::MoveClock(millis @ ..0) => write!(f, "the clock falls back {} ms", millis.abs()),
            Self::MoveClock(millis) => write!(f, "{millis} ms pass"),
            Self::Leap(days) => write!(f, "the clock leaps {days} days ahead"),
            Self::ComeBack => write!(f, "the clock comes back"),
            Self::OpenReadOnly(None) => write!(f, "another process opens read-only, and reads"),
            Self::OpenReadOnly(Some(calls)) => {
                write!(f, "another process opens read-only, held after {calls} file operations")
            }
            Self::Backup(backup) => backup.fmt(f),
            Self::Configure(setup) => setup.fmt(f),
            Self::Close => write!(f, "close"),
            Self::Inject(injected) => injected.fmt(f),
            Self::Heal => write!(f, "the disk works again"),
            Self::CutPowerInCopies(changes, _) => {
                write!(
                    f,
                    "before each of the next {changes} changes to the disk, cut the power in a copy"
                )
            }
            Self::InjectAtNextOpen(injected) => write!(f, "at a coming open: {injected}"),
            Self::Rot(rot, _) => {
                write!(f, "at the next open, also open and repair a copy with {rot}")
            }
        }
    }
}

impl Display for Pace {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtOnce => Ok(()),
            Self::Halfway => write!(f, ", held before its first SSTable"),
            Self::HeldAfter(points) => write!(f, ", held after {points} steps"),
        }
    }
}

impl Display for InjectedFault {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Crash { crash, after: None, .. } => write!(f, "fault: {crash}"),
            Self::Crash { crash, after: Some(after), .. } => {
                write!(f, "fault to come: after {after} changes to the disk, {crash}")
            }
            Self::Fail { fault, lasting, after, .. } => {
                let from_then_on = when(lasting == Lasting::UntilHealed, " from then on");
                write!(f, "fault to come: after {after} file operations, {fault}{from_then_on}")
            }
        }
    }
}

impl Display for Backup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let source = when(self.of_view, " from the read-only process");
        let destination = when(self.far, " to another file system");
        write!(
            f,
            "back up{source}{destination}{}, and read the copy",
            when(self.then_power_cut, ", cut the power")
        )
    }
}

impl Display for Setup {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { durability, write_buffer_bytes, file_bytes, memory_maps, .. } = self;
        let maps = when(*memory_maps, ", mapped");
        write!(
            f,
            "options: durability {durability:?}, memtables of {write_buffer_bytes} bytes, files of {file_bytes}{maps}"
        )
    }
}

impl Display for Layout {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let clustering = self
            .clustering
            .iter()
            .map(|(of, descends)| format!(", {of}{}", when(*descends, " desc")));
        write!(f, "key (({}){}), ", joined(&self.partition, ", "), joined(clustering, ""))?;
        match self.kind {
            TableKind::Declared => {
                write!(f, "columns {}", joined(self.columns.iter().map(|own| own.name()), ", "))
            }
            TableKind::Dynamic => write!(f, "dynamic"),
            TableKind::Counters => write!(f, "a counter"),
        }?;
        self.derived
            .iter()
            .try_for_each(|own| write!(f, ", {} {}", own.in_words(), own.name(0).split_off(3)))?;
        write!(
            f,
            "{}{}",
            when(self.token_order, ", token order"),
            when(self.timestamps, ", callers' timestamps")
        )?;
        if self.default_ttl == 0 { Ok(()) } else { write!(f, ", TTL {}", time(self.default_ttl)) }
    }
}

impl Display for Tuning {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let strategy = match self.strategy {
            StrategyChoice::Leveled { .. } => "leveled",
            StrategyChoice::SizeTiered { .. } => "size-tiered",
            StrategyChoice::LazyLeveling { .. } => "lazy leveling",
            StrategyChoice::Unified { .. } => "unified",
            StrategyChoice::TimeWindow { .. } => "time window",
            StrategyChoice::Adaptive { .. } => "adaptive",
            StrategyChoice::Fifo => "FIFO",
            StrategyChoice::Idle => "no",
        };
        let compressed = when(self.compression == Compression::Always, ", compressed");
        write!(
            f,
            "{strategy} compaction{compressed}{}",
            when(self.filter == Filter::None, ", no bloom filter")
        )?;
        self.apart_bytes.map_or(Ok(()), |bytes| write!(f, ", rows apart from {bytes} bytes"))
    }
}

impl Display for Write {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { table, key, .. } = self;
        let or_none =
            |row: &Option<Vec<Element>>| row.as_deref().map_or("no row".to_owned(), cells);
        f.write_str(when(self.api == Api::Cql, "in CQL, "))?;
        match &self.change {
            Change::Put(own) => write!(f, "put t{table} {key} {}", cells(own)),
            Change::PutCount(count) => {
                write!(
                    f,
                    "put t{table} {key} through a struct of only count = {}",
                    value(Column::Count, count.map(|n| (0, n)))
                )
            }
            Change::Update(update) if update.insert => write!(f, "insert t{table} {key} {update}"),
            Change::Update(update) => write!(f, "update t{table} {key} {update}"),
            Change::Increment(by) => write!(f, "increment t{table} {key} count by {by}"),
            Change::CompareAndSet(Expected::Current, new) => {
                write!(f, "compare and set t{table} {key} from what it holds to {}", or_none(new))
            }
            Change::CompareAndSet(Expected::Row(old), new) => {
                write!(
                    f,
                    "compare and set t{table} {key} from {} to {}",
                    or_none(old),
                    or_none(new)
                )
            }
            Change::Delete => write!(f, "delete t{table} {key}"),
            Change::DeleteRange(rows) => {
                write!(f, "delete the rows of t{table} partition {}{}", key.0, range(*rows))
            }
            Change::DeletePartition => write!(f, "delete t{table} partition {}", key.0),
        }?;
        let is_deletion = matches!(
            self.change,
            Change::Delete | Change::DeleteRange(_) | Change::DeletePartition
        );
        self.ttl.filter(|_| !is_deletion).map_or(Ok(()), |ttl| write!(f, ", TTL {}", time(ttl)))?;
        self.skew.map_or(Ok(()), |skew| write!(f, ", timestamp now {skew:+} ms"))
    }
}

impl Display for Update {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let edits = self.edits.iter().map(|(column, edit)| {
            let name = column.name();
            let of = |entries: &[(i64, i64)]| value(*column, entries.iter().copied());
            match edit {
                Edit::Set(entries) => format!("{name} = {}", of(entries)),
                Edit::Add(entries) => format!("{name} = {name} + {}", of(entries)),
                Edit::Prepend(entries) => format!("{name} = {} + {name}", of(entries)),
                Edit::Subtract(entries) if *column == Column::Items => {
                    format!("{name} = {name} - {}", of(entries))
                }
                Edit::Subtract(keys) => {
                    format!("{name} = {name} - {}", value(Column::Tags, keys.iter().copied()))
                }
                Edit::SetItem(at, item) => {
                    format!("{name}[{at}] = {}", value(Column::A, item.map(|item| (0, item))))
                }
            }
        });
        let increment = self.increment.map(|by| format!("count = count + {by}"));
        write!(f, "({})", joined(edits.chain(increment), ", "))?;
        match self.condition {
            None => Ok(()),
            Some(Condition::RowExists(true)) => write!(f, " if it exists"),
            Some(Condition::RowExists(false)) => write!(f, " if it does not exist"),
            Some(Condition::Cell(column, own)) => {
                write!(f, " if {} = {}", column.name(), value(column, own.map(|own| (0, own))))
            }
        }
    }
}

impl Display for Read {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Get(table, key) => write!(f, "get t{table} {key}"),
            Self::GetMany(table, keys) => write!(f, "get t{table} {}", joined(keys, ", ")),
            Self::Scan(table, Scope::Partition(partition, rows), walk) => {
                write!(f, "scan t{table} partition {partition}{}{walk}", range(rows))
            }
            Self::Scan(table, Scope::Partitions(EVERYTHING), walk) => {
                write!(f, "scan t{table}{walk}")
            }
            Self::Scan(table, Scope::Partitions(keys), walk) => {
                write!(f, "scan the partitions of t{table}{}{walk}", range(keys))
            }
            Self::Select(table, None) => write!(f, "in CQL, select t{table}"),
            Self::Select(table, Some(partition)) => {
                write!(f, "in CQL, select t{table} partition {partition}")
            }
        }
    }
}

impl Display for Walk {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self.from_back {
            0 => "",
            u8::MAX => ", backward",
            _ => ", from both ends",
        })?;
        self.limit.map_or(Ok(()), |rows| write!(f, ", {rows} rows at most"))?;
        self.narrow
            .map_or(Ok(()), |(rows, to)| write!(f, ", narrowed after {rows} rows{}", range(to)))
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => write!(f, "it is applied"),
            Self::Sum(sum) => write!(f, "the sum is {sum}"),
            Self::ConditionFailed => write!(f, "its condition fails"),
            Self::Refused => write!(f, "the list has no such position"),
        }
    }
}
