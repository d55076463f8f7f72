//! Prepared statements, which all connections share.
//!
//! A client keeps what it was told of a statement's markers and columns, and version 4 has no way to
//! correct that but to say that the statement is unknown. So once a change of schema has changed
//! them, each connection must prepare the statement again.
//!
//! A change from before a restart or an eviction is not known here. So a client that reads rows by the
//! columns that it has kept must prepare the query on each of its connections.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{OptionsBuilder, Weighter};
use xxhash_rust::xxh3::xxh3_128;

use super::protocol::{self, Code, Columns, ProtocolError, Reading};
use crate::cql::remote::Checked;
use crate::db::Db;
use crate::error::{Error, Result};

const MAX_TEXT_BYTES: usize = 256 << 10;
/// The memory of the statements that are kept, by an estimate that errs high.
const KEPT_BYTES: usize = 128 << 20;
const BYTES_PER_STATEMENT: usize = 4 << 10;
const BYTES_PER_BYTE_OF_TEXT: usize = 110;
const BYTES_PER_COLUMN: usize = 330;
const MOST_KEPT: usize = KEPT_BYTES / BYTES_PER_STATEMENT;
/// So few that each has room for the largest statement.
const SHARDS: usize = 2;

pub(super) type Id = [u8; 16];

/// A checked statement, with its markers and columns as a client is told of them.
pub(super) struct Statement {
    pub checked: Checked,
    pub text: Arc<str>,
    pub markers: Vec<u8>,
    pub columns: Option<Columns>,
    /// Whether its markers or columns have changed since it was first prepared.
    has_changed: bool,
    /// A hash of both, once it is prepared.
    shape: u64,
}

impl Statement {
    pub fn new(db: &Db, keyspace: &Arc<str>, text: &str) -> Result<Self> {
        Ok(Self::of(Checked::new(db, keyspace, text)?, text.into()))
    }

    fn of(checked: Checked, text: Arc<str>) -> Self {
        let columns = checked.columns().map(|all| Columns::new(checked.table(), &all));
        let markers = protocol::markers(&checked);
        Self { markers, columns, checked, text, has_changed: false, shape: 0 }
    }

    fn in_place_of(self, older: Option<&Self>) -> Self {
        let shape = FixedState::default().hash_one((&self.markers, &self.columns));
        let has_changed = older.is_some_and(|older| older.has_changed || older.shape != shape);
        Self { has_changed, shape, ..self }
    }
}

#[derive(Clone)]
struct ByMemory;

impl Weighter<Id, Arc<Statement>> for ByMemory {
    fn weight(&self, _: &Id, statement: &Arc<Statement>) -> u64 {
        let of_text = statement.text.len() * BYTES_PER_BYTE_OF_TEXT;
        (BYTES_PER_STATEMENT + of_text + statement.checked.table_width() * BYTES_PER_COLUMN) as u64
    }
}

pub(super) struct Statements(Cache<Id, Arc<Statement>, ByMemory, FixedState>);

/// The shape of each statement as one connection was last told of it.
#[derive(Default)]
pub(super) struct PreparedRevisions(HashMap<Id, u64, FixedState>);

impl Statements {
    pub fn new() -> Result<Self> {
        let mut options = OptionsBuilder::new();
        options.shards(SHARDS).estimated_items_capacity(MOST_KEPT);
        let options = options.weight_capacity(KEPT_BYTES as u64).build().map_err(Error::invalid)?;
        let (hasher, lifecycle) = (FixedState::default(), DefaultLifecycle::default());
        Ok(Self(Cache::with_options(options, ByMemory, hasher, lifecycle)))
    }

    /// The id depends on nothing but the text and its keyspace, so it holds after a restart.
    pub fn prepare(
        &self,
        db: &Db,
        keyspace: &Arc<str>,
        text: &str,
        told: &mut PreparedRevisions,
    ) -> Result<(Id, Arc<Statement>)> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::too_large("a prepared statement", text.len(), MAX_TEXT_BYTES));
        }
        let fresh = Statement::new(db, keyspace, text)?;
        let id = xxh3_128(format!("{} {text}", fresh.checked.keyspace()).as_bytes()).to_be_bytes();
        let statement = Arc::new(fresh.in_place_of(self.0.get(&id).as_deref()));
        self.0.insert(id, statement.clone());
        if told.0.len() >= MOST_KEPT {
            told.0.clear();
        }
        told.0.insert(id, statement.shape);
        Ok((id, statement))
    }

    /// The statement, checked against the schema of now.
    #[inline]
    pub fn find(
        &self,
        db: &Db,
        id: &[u8],
        told: &PreparedRevisions,
        reading: Reading,
    ) -> Result<Arc<Statement>, ProtocolError> {
        let unknown = |why| ProtocolError::new(Code::Unprepared(id.to_vec()), why);
        let found = Id::try_from(id).ok().and_then(|id| Some((id, self.0.get(&id)?)));
        let Some((id, mut statement)) = found else {
            return Err(unknown("the statement is not known, or no longer: prepare it again"));
        };
        if !statement.checked.is_current(db) {
            let fresh = Statement::of(statement.checked.again(db)?, statement.text.clone());
            statement = Arc::new(fresh.in_place_of(Some(&statement)));
            self.0.insert(id, statement.clone());
        }
        let is_trusting = reading == Reading::AsPrepared && statement.columns.is_some();
        let is_known = match told.0.get(&id) {
            Some(&shape) => shape == statement.shape,
            None => !statement.has_changed && !is_trusting,
        };
        match is_known {
            true => Ok(statement),
            false => Err(unknown("the statement's columns may have changed: prepare it again")),
        }
    }
}
