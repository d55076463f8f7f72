//! Text that has been parsed, and not yet held against any database.

use super::position::Position;
use super::syntax::ast::Command;
use super::syntax::{self, Parser};
use crate::error::Result;

/// Statements with semicolons between them, all known to parse.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let script = widerow::cql::Script::parse(
///     "CREATE TABLE visits (page text PRIMARY KEY, total counter);
///      UPDATE visits SET total += 1 WHERE page = '/'; -- The first of many.",
/// )?;
/// let mut session = db.session();
/// for statement in script.statements() {
///     session.run(&statement)?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, Copy)]
pub struct Script<'a> {
    text: &'a str,
    writes: bool,
    creates: bool,
}

impl<'a> Script<'a> {
    /// Parses all of `text`, so that a script with a syntax error runs not even in part. It keeps
    /// nothing but the text, so a long one takes no more memory.
    ///
    /// # Errors
    ///
    /// [`Syntax`](crate::ErrorKind::Syntax) for what is not CQL, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for CQL that widerow does not support.
    /// The message starts with the line and column.
    pub fn parse(text: &'a str) -> Result<Self> {
        let mut parser = Parser::new(text);
        let mut script = Self { text, writes: false, creates: false };
        while let Some(Statement { command, .. }) = parser.next_statement()? {
            script.writes |=
                !matches!(command, Command::Select(_) | Command::Use(_) | Command::Describe(_));
            script.creates |=
                matches!(command, Command::Define(define) if define.change.is_creation());
        }
        Ok(script)
    }

    /// Whether any statement needs the database open for writing.
    pub fn writes(&self) -> bool {
        self.writes
    }

    /// Whether any statement is a `CREATE`.
    pub fn creates(&self) -> bool {
        self.creates
    }

    /// Whether a shell has read enough: `text` ends with the semicolon of a statement, or is blank.
    pub fn is_complete(text: &str) -> bool {
        syntax::is_complete(text)
    }

    /// The statements, in order. A batch is one statement.
    pub fn statements(self) -> impl Iterator<Item = Statement> + 'a {
        let mut parser = Parser::new(self.text);
        std::iter::from_fn(move || parser.next_statement().ok()?)
    }
}

/// One parsed statement. It belongs to no database, and may be run any number of times.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(super) command: Command,
    pub(super) at: Position,
    /// How many bind markers it has.
    pub(super) markers: usize,
}

impl Statement {
    /// The line of its script on which it starts, counted from 1.
    pub fn line(&self) -> usize {
        self.at.line
    }
}
