//! The syntax tree: what a statement says, before it is checked against a table.
//!
//! Whatever an error may later be about carries its position.

use std::fmt;

use super::quote_name;
use crate::cql::position::Position;
use crate::value::Type;

#[derive(Debug, Clone)]
pub(crate) enum Command {
    Select(Select),
    Write(Write),
    Batch(Batch),
    CreateTable(CreateTable),
    AddColumns(AddColumns),
    SetOptions { table: Name, if_exists: bool, options: Vec<TableOption> },
    DropTable { table: Name, if_exists: bool },
    Truncate { table: Name },
}

/// A name, folded to lower case unless it was quoted. It displays as CQL must spell it.
#[derive(Debug, Clone)]
pub(crate) struct Name {
    pub text: String,
    pub at: Position,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quote_name(&self.text))
    }
}

/// Something that stands for a value.
#[derive(Debug, Clone)]
pub(crate) enum Term {
    Null(Position),
    Literal(Literal),
}

/// A constant. It stays text until a column gives it a type.
#[derive(Debug, Clone)]
pub(crate) struct Literal {
    pub form: Form,
    /// With its sign, and without quotes or escapes.
    pub text: String,
    pub at: Position,
}

/// How a literal was written, which limits the types that it can take.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    Boolean,
    Integer,
    Float,
    String,
    Blob,
    Uuid,
}

/// One condition of a `WHERE` clause.
#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub column: Name,
    pub test: Test,
}

#[derive(Debug, Clone)]
pub(crate) enum Test {
    /// `IN`, and `=` as its case of one term.
    In(Vec<Term>),
    Less(Term),
    LessOrEqual(Term),
    Greater(Term),
    GreaterOrEqual(Term),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

/// A column of `ORDER BY` or `CLUSTERING ORDER BY`.
#[derive(Debug, Clone)]
pub(crate) struct Ordering {
    pub column: Name,
    pub direction: Direction,
}

#[derive(Debug, Clone)]
pub(crate) struct Select {
    /// `None` for `*`.
    pub selection: Option<Vec<Selected>>,
    pub table: Name,
    pub relations: Vec<Relation>,
    pub order_by: Vec<Ordering>,
    pub limit: Option<Literal>,
    pub allow_filtering: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Selected {
    pub selector: Selector,
    pub alias: Option<Name>,
}

#[derive(Debug, Clone)]
pub(crate) enum Selector {
    Column(Name),
    CountRows,
}

/// A statement that may stand in a batch.
#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub table: Name,
    pub using: Using,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Insert(Vec<(Name, Term)>),
    Update {
        assignments: Vec<Assignment>,
        relations: Vec<Relation>,
    },
    /// With no columns, it deletes whole rows.
    Delete {
        columns: Vec<Name>,
        relations: Vec<Relation>,
    },
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Using {
    pub ttl: Option<Literal>,
    pub timestamp: Option<Literal>,
}

#[derive(Debug, Clone)]
pub(crate) struct Assignment {
    pub column: Name,
    pub operator: Operator,
    pub term: Term,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Set,
    Add,
    Subtract,
}

#[derive(Debug, Clone)]
pub(crate) struct Batch {
    pub kind: BatchKind,
    pub using: Using,
    pub writes: Vec<Write>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum BatchKind {
    Logged,
    Unlogged,
    Counter,
}

#[derive(Debug, Clone)]
pub(crate) struct CreateTable {
    pub table: Name,
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
    /// As many as were written. A table needs exactly one.
    pub primary_keys: Vec<PrimaryKey>,
    pub clustering_order: Vec<Ordering>,
    pub options: Vec<TableOption>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Name,
    pub of: Type,
}

#[derive(Debug, Clone)]
pub(crate) struct PrimaryKey {
    pub partition: Vec<Name>,
    pub clustering: Vec<Name>,
}

#[derive(Debug, Clone)]
pub(crate) struct TableOption {
    pub name: Name,
    pub value: OptionValue,
}

#[derive(Debug, Clone)]
pub(crate) enum OptionValue {
    Single(Literal),
    Map(Vec<(Literal, Literal)>),
}

/// `ALTER TABLE ... ADD`.
#[derive(Debug, Clone)]
pub(crate) struct AddColumns {
    pub table: Name,
    /// Of the table.
    pub if_exists: bool,
    /// Of each column.
    pub if_not_exists: bool,
    pub columns: Vec<ColumnDefinition>,
}
