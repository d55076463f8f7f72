//! A user's CSV file as a script: rows to load and read, or a trace of operations.
//!
//! The file is read again for each engine, so its size costs no memory.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use widerow::lab::{Columns, Failure, Operation, Outline, RowId, Script};
use widerow::quote_name;
use widerow::{Row, Value};

use crate::import::{Checked, Key, Reading, Source};
use crate::terminal::counted;

const OPERATION: &str = "op";
const LIMIT: &str = "limit";
const SCAN_ROWS: usize = 10;
/// How many of the keys so far are kept for reads to pick from.
const KEYS_KEPT: usize = 4096;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Each row is put, and reads of earlier rows are mixed in.
    Rows { read_share: f64, scan_share: f64, seed: u64 },
    /// Each row is an operation.
    Trace,
}

pub struct FileScript {
    file: RefCell<Checked>,
    kind: Kind,
    key: Key,
    outline: Outline,
}

impl FileScript {
    pub fn open(path: &Path, key: &Key, reading: &Reading, kind: Kind) -> Result<Self> {
        let source = Source::open(path)?;
        let name = source.name().to_owned();
        let lenient = Key { may_lack_clustering: matches!(kind, Kind::Trace), ..key.clone() };
        let check = || {
            let file = Checked::new(source, lenient, None, reading)?;
            let outline = Outline::new(&name, columns_of(&file, key, kind)?);
            Self { file: RefCell::new(file), kind, key: key.clone(), outline }.measured()
        };
        check().with_context(|| format!("cannot use {name}"))
    }

    /// Plays it once to no engine, so that a bad line costs no wait.
    fn measured(mut self) -> Result<Self> {
        let (mut operations, mut writes, mut bytes, mut longest_key) = (0, 0, 0, 0);
        self.for_each("Checking", |operation| {
            operations += 1;
            if let Operation::Put(id, row) | Operation::Update(id, row) = operation {
                let key: u64 = id.partition.iter().chain(&id.clustering).map(size).sum();
                longest_key = key.max(longest_key);
                writes += 1;
                bytes += key + row.iter().map(|(_, value)| size(value)).sum::<u64>();
            }
            Ok(())
        })?;
        ensure!(writes > 0, "it writes no row, so there is nothing to measure");
        let (writes, others) = (counted(writes, "row"), operations - writes);
        let others = match self.kind {
            Kind::Rows { .. } => counted(others, "read"),
            Kind::Trace => counted(others, "other operation"),
        };
        self.outline.description = format!(
            "Writes {writes} of {} in all by the key '{}', among {others}.",
            counted(bytes, "byte"),
            self.key
        );
        self.outline.phases = vec![("run".to_owned(), operations)];
        self.outline.live_bytes = bytes;
        self.outline.longest_key_bytes = longest_key;
        Ok(self)
    }

    fn for_each(
        &self,
        activity: &'static str,
        mut perform: impl FnMut(&Operation) -> Result<()>,
    ) -> Result<()> {
        let mut file = self.file.borrow_mut();
        let names: Vec<_> = file.columns().map(|(name, _)| name.to_owned()).collect();
        let mut reads = match self.kind {
            Kind::Rows { read_share, scan_share, seed } => {
                Some(Reads::new(read_share, scan_share, seed))
            }
            Kind::Trace => None,
        };
        let rows = file.for_each_row(activity, |line, mut key| {
            let cells = key.split_off(self.key.columns.len());
            let cells = names[key.len()..].iter().zip(cells);
            let row = cells.filter_map(|(name, value)| Some((name, value?))).collect();
            let mut partition: Vec<_> = key.into_iter().map_while(|value| value).collect();
            let empty = self.key.columns.get(partition.len()).map(|column| &*column.name);
            let clustering = partition.split_off(self.key.partition_columns);
            let id = RowId::new(partition, clustering);
            let Some(reads) = &mut reads else {
                return perform(&traced(id, empty, row).with_context(|| format!("line {line}"))?);
            };
            perform(&Operation::Put(id.clone(), row))?;
            reads.after(id).try_for_each(|read| perform(&read))
        });
        rows.map(drop)
    }
}

/// Reads of a fair sample of the rows so far.
struct Reads {
    read_share: f64,
    scan_share: f64,
    random: Rng,
    keys: Vec<RowId>,
    rows: u64,
    done: u64,
}

impl Reads {
    fn new(read_share: f64, scan_share: f64, seed: u64) -> Self {
        let random = Rng::with_seed(seed);
        Self { read_share, scan_share, random, keys: Vec::new(), rows: 0, done: 0 }
    }

    /// Those that are due once another row has been written.
    fn after(&mut self, written: RowId) -> impl Iterator<Item = Operation> {
        let (read_share, scan_share, random) = (self.read_share, self.scan_share, &mut self.random);
        self.rows += 1;
        if self.keys.len() < KEYS_KEPT {
            self.keys.push(written);
        } else if let Some(kept) = self.keys.get_mut(random.u64(..self.rows) as usize) {
            *kept = written;
        }
        let due = (self.rows as f64 * read_share / (1.0 - read_share)).round() as u64;
        let keys = &self.keys;
        (std::mem::replace(&mut self.done, due)..due).map(move |_| {
            let id = keys[random.u64(..keys.len() as u64) as usize].clone();
            if random.f64() < scan_share {
                Operation::Scan(id, SCAN_ROWS)
            } else {
                Operation::Get(id)
            }
        })
    }
}

fn columns_of(file: &Checked, key: &Key, kind: Kind) -> Result<Columns> {
    let is_trace = matches!(kind, Kind::Trace);
    ensure!(
        !is_trace || file.columns().skip(key.columns.len()).any(|(name, _)| name == OPERATION),
        "a trace needs a column named {OPERATION} outside the key; for plain rows, use --csv"
    );
    let mut columns = Columns::new();
    for (at, (name, of)) in file.columns().enumerate() {
        columns = match key.columns.get(at) {
            Some(_) if at < key.partition_columns => columns.partition_key(name, of),
            Some(column) if column.is_descending => columns.clustering_key_desc(name, of),
            Some(_) => columns.clustering_key(name, of),
            None if is_trace && [OPERATION, LIMIT].contains(&name) => columns,
            None => columns.column(name, of),
        };
    }
    Ok(columns)
}

/// `empty` is the first clustering column without a value.
fn traced(id: RowId, empty: Option<&str>, mut row: Row) -> Result<Operation> {
    let (operation, limit) = (row.remove(OPERATION), row.remove(LIMIT));
    let name = operation.map(|name| name.to_string()).unwrap_or_default();
    let operation = match name.trim().to_lowercase().as_str() {
        "put" | "insert" => Operation::Put(id, row),
        "update" if row.is_empty() => bail!("an update needs a value to write"),
        "update" => Operation::Update(id, row),
        "delete" => Operation::Delete(id),
        "get" | "read" => Operation::Get(id),
        "scan" => {
            let limit =
                limit.context("a scan needs its number of rows, in a column named limit")?;
            let limit = limit.to_string();
            // A data frame writes whole numbers with a point, in a column that has gaps.
            let rows = limit.trim().trim_end_matches(".0").parse().ok();
            Operation::Scan(id, rows.with_context(|| format!("{limit:?} is no number of rows"))?)
        }
        _ => bail!("{name:?} is not put, update, delete, get or scan"),
    };
    if let Some(column) = empty.filter(|_| !matches!(operation, Operation::Scan(..))) {
        bail!(
            "column {} is empty, and only a scan can do without its whole key",
            quote_name(column)
        );
    }
    Ok(operation)
}

/// About its user bytes.
fn size(value: &Value) -> u64 {
    match value {
        Value::Text(text) => text.len() as u64,
        Value::Blob(bytes) => bytes.len() as u64,
        Value::Boolean(_) => 1,
        Value::Int(_) | Value::Float(_) | Value::Date(_) => 4,
        Value::Uuid(_) | Value::Varint(_) => 16,
        _ => 8,
    }
}

impl Script for FileScript {
    fn outline(&self) -> Result<Outline, Failure> {
        Ok(self.outline.clone())
    }

    fn play(
        &self,
        perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.for_each("Playing", |operation| Ok(perform(operation)?))
            .map_err(|error| error.downcast().unwrap_or_else(|error| Failure::Script(error.into())))
    }
}
