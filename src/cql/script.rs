//! Text that has been parsed, and not yet held against any database.

use super::position::Position;
use super::syntax::{self, Parser, ast};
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
        while parser.next_statement()?.is_some() {}
        Ok(Self { text })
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
    pub(super) command: ast::Command,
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
