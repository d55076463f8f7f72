//! CQL, Cassandra's query language, over the tables of a [`Db`].
//!
//! ```
//! # let directory = tempfile::tempdir()?;
//! let db = widerow::Db::open(directory.path())?;
//! db.execute("CREATE TABLE scores (game text, round int, points int, PRIMARY KEY (game, round))")?;
//!
//! let insert = db.prepare("INSERT INTO scores (game, round, points) VALUES (?, ?, ?)")?;
//! insert.execute(("darts", 1, 60))?;
//!
//! for row in db.execute("SELECT round, points FROM scores WHERE game = 'darts'")? {
//!     assert_eq!(row?.to_json(), r#"{"round": 1, "points": 60}"#);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! `docs/cql.md` lists the statements and their limits, and `docs/cassandra.md` the differences from
//! Cassandra.

// A statement is parsed by `syntax`, checked against the `catalog` into a `plan`, and run by `read`,
// `write`, `define` or `describe`. Its terms become the expressions of `expr`, and its WHERE clause
// the `restrictions`.

mod call;
mod catalog;
mod define;
mod describe;
mod dump;
mod expr;
mod interrupter;
mod params;
mod plan;
mod position;
mod prepared;
mod read;
#[cfg(feature = "server")]
pub(crate) mod remote;
mod restrictions;
mod rows;
mod script;
mod session;
mod split;
mod syntax;
mod types;
mod write;

pub use dump::Dump;
pub use interrupter::Interrupter;
pub use params::{Param, Params};
pub use prepared::Prepared;
pub use rows::{ResultRow, Rows, Trace};
pub use script::{Script, Statement};
pub use session::Session;
pub use split::Split;
use syntax::Parser;

use crate::{Db, Result};

impl Db {
    /// Runs one CQL statement, in the keyspace `main`. A write is committed, as a whole, by the time
    /// this returns. A query reads its rows as they are asked for. `USE` needs a [`Session`].
    ///
    /// # Errors
    ///
    /// The message starts with the line and column. The kind is that of the read or write itself, or:
    ///
    /// | Kind | For | In Cassandra |
    /// |---|---|---|
    /// | [`Syntax`](crate::ErrorKind::Syntax) | What is not CQL | Syntax error |
    /// | [`NotFound`](crate::ErrorKind::NotFound) | A missing keyspace, table, type or index | Invalid |
    /// | [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) | A missing column, or a value of the wrong type | Invalid |
    /// | [`InvalidInput`](crate::ErrorKind::InvalidInput), [`TooLarge`](crate::ErrorKind::TooLarge) | What makes no sense, is not supported or is over a limit | Invalid |
    /// | [`Configuration`](crate::ErrorKind::Configuration) | A bad option | Configuration error |
    /// | [`AlreadyExists`](crate::ErrorKind::AlreadyExists) | A keyspace, table or view that is there | Already exists |
    /// | [`FunctionFailed`](crate::ErrorKind::FunctionFailed) | A division by zero, an overflow, and the like | Function failure |
    /// | [`Unauthorized`](crate::ErrorKind::Unauthorized) | A change to the system's keyspaces | Unauthorized |
    pub fn execute(&self, statement: &str) -> Result<Rows> {
        self.session().run_in_place(&Parser::new(statement).sole_statement()?)
    }

    /// Parses and checks a statement once, to be run many times with values for its bind markers,
    /// `?` or `:name`. Such values are never read as CQL.
    ///
    /// # Errors
    ///
    /// Those of [`execute`](Self::execute) that need no values.
    pub fn prepare(&self, statement: &str) -> Result<Prepared> {
        self.session().prepare(statement)
    }

    /// A session, for `USE`, scripts and queries that can be interrupted.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// Statements that rebuild the database as it is now, here or in Cassandra, with each cell's
    /// timestamp and the time that it has left to live.
    ///
    /// # Errors
    ///
    /// [`SchemaMismatch`](crate::ErrorKind::SchemaMismatch) if a column of a dynamic table has values
    /// of several types, which CQL cannot declare. [`InvalidInput`](crate::ErrorKind::InvalidInput) for
    /// anything else that would not load, such as a table whose name CQL refuses.
    pub fn dump(&self) -> Result<Dump> {
        Dump::new(self)
    }
}
