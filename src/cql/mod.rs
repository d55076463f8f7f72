//! CQL, Cassandra's query language, over the tables of a [`Db`].
//!
//! ```
//! # let directory = tempfile::tempdir()?;
//! let db = widerow::Db::open(directory.path())?;
//! db.execute("CREATE TABLE scores (game text, round int, points int, PRIMARY KEY (game, round))")?;
//! db.execute("INSERT INTO scores (game, round, points) VALUES ('darts', 1, 60)")?;
//!
//! for row in db.execute("SELECT round, points FROM scores WHERE game = 'darts'")? {
//!     assert_eq!(row?.to_json(), r#"{"round": 1, "points": 60}"#);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/cql.md` lists the statements, their limits and the differences from Cassandra.

mod execute;
mod position;
mod rows;
mod syntax;

pub use rows::{ResultRow, Rows};
pub use syntax::quote_name;

use crate::{Db, Result};
use position::Position;
use syntax::{Parser, ast};

/// Statements with semicolons between them, parsed and ready for [`Db::run`].
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let script = widerow::cql::Script::parse(
///     "CREATE TABLE visits (page text PRIMARY KEY, total counter);
///      UPDATE visits SET total += 1 WHERE page = '/'; -- The first of many.",
/// )?;
/// for statement in script.statements() {
///     db.run(statement)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
pub struct Script {
    statements: Vec<Statement>,
}

impl Script {
    /// Parses all of `text`, so that a script with a syntax error runs not even in part.
    ///
    /// # Errors
    ///
    /// [`Syntax`](crate::ErrorKind::Syntax) for what is not CQL, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for CQL that widerow does not support.
    /// The message starts with the line and column.
    pub fn parse(text: &str) -> Result<Self> {
        Parser::new(text).script().map(|statements| Self { statements })
    }

    /// The statements, in order. A batch is one statement.
    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }
}

/// One parsed statement. It belongs to no database, and may be run any number of times.
#[derive(Debug, Clone)]
pub struct Statement {
    command: ast::Command,
    at: Position,
}

impl Statement {
    /// The line of its script on which it starts, counted from 1.
    pub fn line(&self) -> usize {
        self.at.line
    }
}

impl Db {
    /// Parses and runs one CQL statement. For several, see [`Script`].
    ///
    /// # Errors
    ///
    /// Those of [`Script::parse`] and of [`Db::run`].
    pub fn execute(&self, statement: &str) -> Result<Rows> {
        self.run(&Parser::new(statement).sole_statement()?)
    }

    /// Runs a parsed statement. A write is committed, as a whole, by the time this returns.
    /// A query reads its rows as they are asked for.
    ///
    /// # Errors
    ///
    /// [`NotFound`](crate::ErrorKind::NotFound) for a missing table,
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) for a missing column or a value of the
    /// wrong type, [`InvalidInput`](crate::ErrorKind::InvalidInput) for a statement that makes no
    /// sense, and whatever the read or write itself reports. The message starts with the line and
    /// column.
    pub fn run(&self, statement: &Statement) -> Result<Rows> {
        execute::run(self, statement)
    }
}
