//! Statements as they were written. Nothing here is known to exist, or to make sense.

use std::fmt::{self, Display, Formatter};

use crate::cql::position::Position;
use crate::value::quote_name;

#[derive(Debug, Clone)]
pub(crate) enum Command {
    Select(Box<Select>),
    Write(Box<Write>),
    Batch(Batch),
    Define(Box<Define>),
    Truncate(Qualified),
    Use(Name),
    Describe(Describe),
}

/// Already folded to lower case, unless it was quoted.
#[derive(Debug, Clone)]
pub(crate) struct Name {
    pub text: String,
    pub at: Position,
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&quote_name(&self.text))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Qualified {
    pub keyspace: Option<Name>,
    pub name: Name,
}

#[derive(Debug, Clone)]
pub(crate) struct TypeName {
    pub form: TypeForm,
    pub at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum TypeForm {
    /// A native type, or a user's.
    Named(Qualified),
    /// A name in quotes, which is a user's type even if a native one has that name.
    Quoted(Box<Qualified>),
    Frozen(Box<TypeName>),
    List(Box<TypeName>),
    Set(Box<TypeName>),
    Map(Box<TypeName>, Box<TypeName>),
    Tuple(Vec<TypeName>),
    Vector(Box<TypeName>, String),
}

#[derive(Debug, Clone)]
pub(crate) struct Term {
    pub form: Form,
    pub at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum Form {
    Literal(Literal),
    Null,
    /// Its place among the statement's markers, and its name if it has one.
    Marker(usize, Option<String>),
    List(Vec<Term>),
    /// Also `{}`, which may be a map.
    Set(Vec<Term>),
    Map(Vec<(Term, Term)>),
    /// Also a term in parentheses.
    Tuple(Vec<Term>),
    Fields(Vec<(Name, Term)>),
    /// `(int) 1`
    Hinted(TypeName, Box<Term>),
    Cast(Box<Term>, TypeName),
    Call(String, Vec<Term>),
    /// `-a`, or `a + b` and the like.
    Arithmetic(char, Vec<Term>),
    // The rest occur only in what a SELECT selects.
    Column(Name),
    CountRows,
    Field(Box<Term>, Name),
    Element(Box<Term>, Box<Term>),
    Slice(Box<Term>, [Option<Box<Term>>; 2]),
}

/// A constant, whose type depends on where it goes.
#[derive(Debug, Clone)]
pub(crate) struct Literal {
    pub spelling: Spelling,
    /// With its sign, and without its quotes.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Spelling {
    String,
    Integer,
    Float,
    Boolean,
    Blob,
    Uuid,
    Duration,
}

#[derive(Debug, Clone)]
pub(crate) struct Relation {
    pub subject: Subject,
    pub operator: Operator,
    pub operand: Operand,
    pub at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum Subject {
    Part(Part),
    Columns(Vec<Name>),
    Token(Vec<Name>),
}

/// A column, or something inside it.
#[derive(Debug, Clone)]
pub(crate) struct Part {
    pub column: Name,
    pub inside: Option<Inside>,
}

#[derive(Debug, Clone)]
pub(crate) enum Inside {
    Element(Term),
    Field(Name),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Contains,
    ContainsKey,
    IsNotNull,
}

#[derive(Debug, Clone)]
pub(crate) enum Operand {
    /// After `IN`, a marker for the whole list.
    One(Term),
    Each(Vec<Term>),
}

#[derive(Debug, Clone)]
pub(crate) struct Select {
    pub table: Qualified,
    pub as_json: bool,
    pub is_distinct: bool,
    /// Each with its alias. Empty for `*`.
    pub selectors: Vec<(Term, Option<Name>)>,
    pub relations: Vec<Relation>,
    pub group_by: Vec<Term>,
    pub order_by: Vec<Ordering>,
    pub per_partition_limit: Option<Term>,
    pub limit: Option<Term>,
    pub allows_filtering: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Ordering {
    pub column: Name,
    pub is_descending: bool,
    /// `ANN OF` this vector.
    pub nearest_to: Option<Term>,
}

#[derive(Debug, Clone)]
pub(crate) struct Write {
    pub table: Qualified,
    pub action: Action,
    pub using: Using,
    pub relations: Vec<Relation>,
    pub condition: Option<Condition>,
    pub at: Position,
}

#[derive(Debug, Clone)]
pub(crate) enum Action {
    Insert(Vec<Name>, Vec<Term>),
    InsertJson(Term, Omitted),
    Update(Vec<(Part, Assignment)>),
    Delete(Vec<Part>),
}

/// What `INSERT JSON` does with the columns that its object lacks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Omitted {
    Null,
    Unset,
}

#[derive(Debug, Clone)]
pub(crate) enum Assignment {
    Set(Term),
    Add(Term),
    Subtract(Term),
    Prepend(Term),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Using {
    pub ttl: Option<Term>,
    pub timestamp: Option<Term>,
}

#[derive(Debug, Clone)]
pub(crate) enum Condition {
    Exists(bool),
    All(Vec<Relation>),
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

/// A change of schema.
#[derive(Debug, Clone)]
pub(crate) struct Define {
    pub object: Object,
    /// For an index that is to be created, its table's.
    pub name: Qualified,
    /// It has `IF EXISTS` or `IF NOT EXISTS`.
    pub is_lenient: bool,
    pub change: Change,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Object {
    Keyspace,
    Table,
    Type,
    Index,
    View,
}

impl Display for Object {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Keyspace => "keyspace",
            Self::Table => "table",
            Self::Type => "type",
            Self::Index => "index",
            Self::View => "materialized view",
        })
    }
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    CreateKeyspace(Vec<Property>),
    CreateTable(Vec<Declaration>, Layout),
    CreateType(Vec<Declaration>),
    CreateIndex(CreateIndex),
    CreateView(Box<Select>, Layout),
    Set(Vec<Property>),
    Add { declarations: Vec<Declaration>, is_lenient: bool },
    Remove { columns: Vec<Name>, timestamp: Option<String>, is_lenient: bool },
    Rename { pairs: Vec<(Name, Name)>, is_lenient: bool },
    Drop,
}

impl Change {
    pub fn is_creation(&self) -> bool {
        use Change::{CreateIndex, CreateKeyspace, CreateTable, CreateType, CreateView};
        matches!(
            self,
            CreateKeyspace(_) | CreateTable(..) | CreateType(_) | CreateIndex(_) | CreateView(..)
        )
    }
}

/// A column or a field.
#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub name: Name,
    pub of: TypeName,
    pub is_static: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Layout {
    /// The partition key and the clustering key, as often as they were given.
    pub primary_keys: Vec<[Vec<Name>; 2]>,
    pub clustering_order: Vec<Ordering>,
    pub properties: Vec<Property>,
}

#[derive(Debug, Clone)]
pub(crate) struct Property {
    pub name: Name,
    pub value: crate::schema::Setting,
}

#[derive(Debug, Clone)]
pub(crate) struct CreateIndex {
    pub name: Option<Name>,
    pub column: Name,
    /// `keys`, `values`, `entries` or `full`.
    pub target: Option<&'static str>,
    pub class: Option<String>,
    pub properties: Vec<Property>,
}

#[derive(Debug, Clone)]
pub(crate) enum Describe {
    Cluster,
    Schema(System),
    /// `None` for functions and aggregates.
    List(Option<Object>),
    Keyspace {
        name: Option<Name>,
        is_alone: bool,
    },
    /// `None` for whatever has the name.
    One(Option<Object>, Qualified),
}

/// Whether a description has the system's keyspaces.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum System {
    Included,
    LeftOut,
}
