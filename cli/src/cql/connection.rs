//! Opens the database no further than the statements need.
//!
//! Queries take no lock and change no file, so they cannot get in an application's way. Only `CREATE` makes
//! a missing database, so a mistyped path is an error.

use std::path::PathBuf;

use anyhow::Result;
use widerow::cql::{Script, Session};
use widerow::{Db, ErrorKind, quote_name};

use crate::database;

pub struct Connection {
    pub dir: PathBuf,
    /// Whether a statement that writes may take the lock.
    pub may_write: bool,
    open: Option<Open>,
}

struct Open {
    db: Db,
    session: Session,
    is_writable: bool,
}

impl Connection {
    pub fn new(dir: PathBuf, may_write: bool) -> Self {
        Self { dir, may_write, open: None }
    }

    /// Opens the database to read, if there is one yet.
    pub fn open_if_present(&mut self) -> Result<()> {
        let found = database::find_with(database::options().read_only(true), &self.dir)?;
        found.map_or(Ok(()), |db| self.switch_to(db, false))
    }

    /// A session that can run `script`. While another process has the database open, it can only read.
    pub fn session_for(&mut self, script: Script<'_>) -> Result<&mut Session> {
        let is_writable = self.open.as_ref().is_some_and(|open| open.is_writable);
        if self.may_write && script.writes() && !is_writable {
            match database::options().create_if_missing(script.creates()).open(&self.dir) {
                Ok(db) => self.switch_to(db, true)?,
                Err(error) if matches!(error.kind(), ErrorKind::InUse | ErrorKind::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let open = match self.open.take() {
            Some(open) => open,
            None => Open::new(database::open_read_only(&self.dir)?, false),
        };
        Ok(&mut self.open.insert(open).session)
    }

    /// The database and its current keyspace, once it is open.
    pub fn current(&self) -> Option<(&Db, &str)> {
        self.open.as_ref().map(|open| (&open.db, open.session.keyspace()))
    }

    /// Does the work and closes the database, whatever came of it.
    pub fn close_after(mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let outcome = work(&mut self);
        match self.open {
            Some(Open { db, .. }) => database::close_after(db, |_| outcome),
            None => outcome,
        }
    }

    fn switch_to(&mut self, db: Db, is_writable: bool) -> Result<()> {
        let mut open = Open::new(db, is_writable);
        if let Some((_, keyspace)) = self.current() {
            open.session.execute(&format!("USE {}", quote_name(keyspace)))?;
        }
        self.open = Some(open);
        Ok(())
    }
}

impl Open {
    fn new(db: Db, is_writable: bool) -> Self {
        Self { session: db.session(), db, is_writable }
    }
}
