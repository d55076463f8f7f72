//! Seeded random schemas and statements. Most are valid, and a good many are just not.
//!
//! They keep clear of what `docs/cassandra.md` lists as different.

mod kinds;
mod names;
mod queries;
mod schema;
mod writes;

use fastrand::Rng;

use self::kinds::Kind;
pub use self::names::OddNames;

pub trait Draw {
    fn percent(&mut self, chance: u8) -> bool;
    fn pick<T: Clone>(&mut self, among: &[T]) -> T;
}

impl Draw for Rng {
    fn percent(&mut self, chance: u8) -> bool {
        self.u8(..100) < chance
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.u32(..among.len() as u32) as usize].clone()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Partition,
    Clustering,
    Static,
    Regular,
}

#[derive(Clone)]
struct Column {
    name: String,
    kind: Kind,
    role: Role,
    is_descending: bool,
    /// A key column keeps to these, so that statements meet in the same rows.
    favourites: Vec<String>,
}

#[derive(Clone)]
struct Table {
    name: String,
    columns: Vec<Column>,
}

/// Which clock a history's writes go by. Only given timestamps are the same on both sides.
#[derive(Clone, Copy, PartialEq)]
enum Timing {
    Given,
    Present,
}

/// The statements of one seed, in an empty keyspace. They never end.
pub struct History {
    rng: Rng,
    table: Table,
    view: Option<Table>,
    timing: Timing,
    /// In reverse order.
    planned: Vec<String>,
}

impl Column {
    fn value(&self, rng: &mut Rng) -> String {
        let value = match rng.u8(..200) {
            0 if matches!(self.kind, Kind::Native(_)) && !self.is_descending => {
                rng.pick(&["1.5", "true", "[1]"]).to_owned()
            }
            0..180 if !self.favourites.is_empty() => rng.pick(&self.favourites),
            _ => self.kind.literal(rng),
        };
        let is_no_key = self.role == Role::Partition && ["''", "0x"].contains(&value.as_str());
        if is_no_key { self.value(rng) } else { value }
    }

    fn values(&self, rng: &mut Rng) -> String {
        list((0..rng.pick(&[0, 1, 2, 2, 2, 3, 3])).map(|_| self.value(rng)))
    }

    fn is_key(&self) -> bool {
        matches!(self.role, Role::Partition | Role::Clustering)
    }
}

impl Table {
    fn with(&self, role: Role) -> Vec<&Column> {
        self.columns.iter().filter(|column| column.role == role).collect()
    }

    fn key(&self) -> Vec<&Column> {
        self.columns.iter().filter(|column| column.is_key()).collect()
    }

    fn cells(&self) -> Vec<&Column> {
        self.columns.iter().filter(|column| !column.is_key()).collect()
    }

    fn counts(&self) -> bool {
        self.columns.iter().any(|column| column.kind == kinds::COUNTER)
    }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn names(columns: &[&Column]) -> String {
    list(columns.iter().map(|column| &column.name))
}

impl History {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let table = schema::table(&mut rng);
        let timing =
            if rng.percent(40) && !table.counts() { Timing::Given } else { Timing::Present };
        let mut planned =
            vec![kinds::USER_TYPE.to_owned(), schema::create(&mut rng, &table, timing)];
        planned.extend((0..rng.pick(&[0, 0, 1, 2, 3])).map(|_| schema::index(&mut rng, &table)));
        let mut history = Self { rng, table, view: None, timing, planned: Vec::new() };
        if history.rng.percent(50) {
            planned.push(history.create_view());
        }
        history.planned = planned.into_iter().rev().collect();
        history
    }

    /// Queries that together show all that the keyspace holds.
    pub fn overview() -> [&'static str; 2] {
        ["SELECT * FROM t", "SELECT * FROM v"]
    }

    pub fn query(&mut self) -> String {
        let view = self.view.as_ref().filter(|_| self.rng.percent(25));
        queries::select(&mut self.rng, view.unwrap_or(&self.table), self.timing)
    }
}

impl Iterator for History {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        Some(self.planned.pop().unwrap_or_else(|| match self.rng.u16(..1000) {
            0..6 => self.change_schema(),
            6..50 => writes::batch(&mut self.rng, &self.table, self.timing),
            50..450 => writes::write(&mut self.rng, &self.table, self.timing),
            450..480 => self.rng.pick(&Self::overview()).to_owned(),
            _ => self.query(),
        }))
    }
}
