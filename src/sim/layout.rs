//! The tables of a history: their keys, columns, indexes, views and settings.

use std::collections::BTreeSet;

use crate::{Compression, Filter, Type};

/// How many partition keys a table has, and how many clustering keys. They are numbered in the
/// order of their values. In a key of two columns, `key / 4` picks the first value.
pub(super) const KEYS: u8 = 16;

pub(super) type TableNumber = u8;

/// A partition key and a clustering key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub u8, pub u8);

impl Key {
    const STATIC: u8 = u8::MAX;

    /// The static row of its partition.
    pub fn to_static(self) -> Self {
        Self(self.0, Self::STATIC)
    }

    pub fn is_static(self) -> bool {
        self.1 == Self::STATIC
    }
}

/// The columns that a table may have. Each has [`Count`](Self::Count).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Column {
    Count,
    A,
    B,
    /// In a dynamic table, its name has another's as a prefix.
    Ab,
    Tags,
    Attrs,
    Items,
    Owner,
    Labels,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ColumnType {
    Number,
    Text,
    /// Of numbers.
    Set,
    /// From numbers to texts.
    Map,
    /// Of texts.
    List,
}

impl Column {
    pub const ALL: [Self; 9] = [
        Self::Count,
        Self::A,
        Self::B,
        Self::Ab,
        Self::Tags,
        Self::Attrs,
        Self::Items,
        Self::Owner,
        Self::Labels,
    ];
    /// Those that Rust can declare, and a dynamic table can hold.
    pub const PLAIN: [Self; 4] = [Self::Count, Self::A, Self::B, Self::Ab];

    pub fn name(self) -> &'static str {
        ["count", "a", "b", "ab", "tags", "attrs", "items", "owner", "labels"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|column| column.name() == name)
    }

    pub fn of_type(self) -> ColumnType {
        match self {
            Self::Count => ColumnType::Number,
            Self::A | Self::B | Self::Ab | Self::Owner => ColumnType::Text,
            Self::Tags | Self::Labels => ColumnType::Set,
            Self::Attrs => ColumnType::Map,
            Self::Items => ColumnType::List,
        }
    }

    pub fn is_collection(self) -> bool {
        !matches!(self.of_type(), ColumnType::Number | ColumnType::Text)
    }

    pub fn is_static(self) -> bool {
        matches!(self, Self::Owner | Self::Labels)
    }

    /// As `CREATE TABLE` has it.
    pub fn declaration(self) -> String {
        let of = match self.of_type() {
            ColumnType::Number => "bigint",
            ColumnType::Text => "text",
            ColumnType::Set => "set<bigint>",
            ColumnType::Map => "map<bigint, text>",
            ColumnType::List => "list<text>",
        };
        format!("{} {of}{}", self.name(), if self.is_static() { " static" } else { "" })
    }
}

/// A column's value, or one element of a collection. Texts are numbered too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Element {
    pub column: Column,
    /// A set's item, a map's key, or a position in a list. Otherwise 0.
    pub key: i64,
    /// In a set, 0.
    pub value: i64,
}

/// What a row holds, in order.
pub(super) type Cells = Vec<Element>;

/// An index or a view.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Derived {
    Index(Column),
    /// A view whose partition key is `count`, or whose first clustering column is another column.
    ViewBy(Column),
    /// A view with the table's own key, whose rows depend on no one column.
    Copy,
}

impl Derived {
    pub const ALL: [Self; 9] = [
        Self::Index(Column::Count),
        Self::Index(Column::A),
        Self::Index(Column::Tags),
        Self::Index(Column::Attrs),
        Self::Index(Column::Items),
        Self::Index(Column::Owner),
        Self::ViewBy(Column::Count),
        Self::ViewBy(Column::A),
        Self::Copy,
    ];

    pub fn name(self, table: TableNumber) -> String {
        match self {
            Self::Index(column) => format!("t{table}_{}", column.name()),
            Self::ViewBy(column) => format!("t{table}_by_{}", column.name()),
            Self::Copy => format!("t{table}_copy"),
        }
    }

    pub fn column(self) -> Option<Column> {
        match self {
            Self::Index(column) | Self::ViewBy(column) => Some(column),
            Self::Copy => None,
        }
    }

    pub fn is_view(self) -> bool {
        !matches!(self, Self::Index(_))
    }

    pub fn in_words(self) -> &'static str {
        if self.is_view() { "materialized view" } else { "index" }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TableKind {
    Declared,
    /// It takes any of the [plain](Column::PLAIN) columns.
    Dynamic,
    /// Its one column is a CQL counter.
    Counters,
}

/// What a table's schema says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    pub partition: Vec<Type>,
    /// Each with whether it is descending.
    pub clustering: Vec<(Type, bool)>,
    pub token_order: bool,
    pub kind: TableKind,
    pub columns: BTreeSet<Column>,
    pub derived: BTreeSet<Derived>,
    /// In milliseconds, like all times here. Zero is never.
    pub default_ttl: u16,
    pub timestamps: bool,
}

impl Layout {
    pub fn partition_names(&self) -> &'static [&'static str] {
        &["p", "q"][..self.partition.len()]
    }

    pub fn clustering_names(&self) -> &'static [&'static str] {
        &["c", "d"][..self.clustering.len()]
    }

    /// Whether `CREATE TABLE` makes it. The builder makes all others.
    pub fn is_made_by_cql(&self) -> bool {
        let whole_seconds = self.default_ttl.is_multiple_of(1000);
        self.token_order && self.timestamps && self.kind == TableKind::Declared && whole_seconds
    }

    pub fn has_statics(&self) -> bool {
        self.columns.iter().any(|column| column.is_static())
    }

    /// Whether a struct of only `count` is the whole row.
    pub fn has_only_count(&self) -> bool {
        self.columns.iter().all(|column| *column == Column::Count || column.is_static())
    }

    pub fn has_views(&self) -> bool {
        self.derived.iter().any(|derived| derived.is_view())
    }

    /// CQL refuses a partition key that is one empty text or blob.
    pub fn can_name_in_cql(&self, partition: u8) -> bool {
        self.kind != TableKind::Dynamic
            && (partition > 0 || self.partition.len() > 1 || self.partition == [Type::BigInt])
    }
}

/// Settings that must never change an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tuning {
    pub strategy: StrategyChoice,
    pub compression: Compression,
    pub filter: Filter,
    pub apart_bytes: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StrategyChoice {
    Leveled {
        ratio: u32,
        runs: u32,
        follows_reads: bool,
    },
    SizeTiered {
        runs: u32,
    },
    LazyLeveling {
        ratio: u32,
        runs: u32,
    },
    Unified {
        scaling: [i32; 2],
    },
    TimeWindow {
        millis: u64,
        runs: u32,
    },
    Adaptive {
        runs: u32,
    },
    /// One that never fills. Only an [`Op::Discard`](super::history::Op::Discard) discards.
    Fifo,
    /// Files pile up until an [`Op::Merge`](super::history::Op::Merge).
    Idle,
}
