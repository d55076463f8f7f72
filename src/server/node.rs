//! What all the connections of a server share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::events::Audience;
use super::settings::Settings;
use super::statements::Statements;
use super::traces::Traces;
use super::users::Gate;
use crate::db::Db;
use crate::error::Result;

pub(super) struct Node {
    pub db: Db,
    /// Without the users, who have gone to the gate.
    pub settings: Settings,
    pub gate: Option<Gate>,
    pub statements: Statements,
    pub audience: Audience,
    pub traces: Traces,
    /// Whether answers are dropped, as those are that are on their way when a simulated machine loses power.
    pub is_muted: Arc<AtomicBool>,
}

impl Node {
    pub fn new(db: &Db, mut settings: Settings) -> Result<Arc<Self>> {
        settings.check()?;
        Ok(Arc::new(Self {
            db: db.clone(),
            gate: settings.users.take().map(Gate::new).transpose()?,
            settings,
            statements: Statements::new()?,
            audience: Audience::default(),
            traces: Traces::default(),
            is_muted: Arc::default(),
        }))
    }
}
