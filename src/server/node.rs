//! What all the connections of a server share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::events::Subscribers;
use super::memory::Memory;
use super::settings::Settings;
use super::statements::Statements;
use super::traces::Traces;
use super::users::Authenticator;
use crate::db::Db;
use crate::error::Result;

pub(super) struct Node {
    pub db: Db,
    /// Without the users, who have gone to the authenticator.
    pub settings: Settings,
    pub authenticator: Option<Authenticator>,
    pub statements: Statements,
    pub subscribers: Subscribers,
    pub traces: Traces,
    pub memory: Arc<Memory>,
    /// Whether answers are dropped, as those are that are on their way when a simulated machine loses power.
    pub is_muted: Arc<AtomicBool>,
}

impl Node {
    pub fn new(db: &Db, mut settings: Settings) -> Result<Arc<Self>> {
        settings.check()?;
        Ok(Arc::new(Self {
            db: db.clone(),
            authenticator: settings.users.take().map(Authenticator::new).transpose()?,
            memory: Memory::new(settings.max_buffered_bytes),
            settings,
            statements: Statements::new()?,
            subscribers: Subscribers::default(),
            traces: Traces::default(),
            is_muted: Arc::default(),
        }))
    }
}
