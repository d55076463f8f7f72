//! What all the connections of a server share, and what each of them lends to its requests.

use std::net::SocketAddr;
use std::sync::Arc;

use super::events::Audience;
use super::outlet::Outlet;
use super::settings::Settings;
use super::statements::Statements;
use super::traces::Traces;
use super::users::Gate;
use crate::cql::Interrupter;
use crate::cql::remote::{Host, SystemRow};
use crate::db::Db;
use crate::error::Result;
use crate::value::Value;

pub(super) struct Node {
    pub db: Db,
    pub settings: Settings,
    pub gate: Option<Gate>,
    pub statements: Statements,
    pub audience: Audience,
    pub traces: Traces,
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
        }))
    }
}

pub(super) struct Client {
    pub node: Arc<Node>,
    pub outlet: Arc<dyn Outlet>,
    pub address: SocketAddr,
    /// The address at which it has reached the server.
    pub dialed: SocketAddr,
    /// Set once nobody is left to read its results.
    pub interrupter: Interrupter,
}

impl Client {
    /// Gives up on the connection and on its queries.
    pub fn abandon(&self) {
        self.interrupter.flag().store(true, std::sync::atomic::Ordering::Relaxed);
        self.outlet.hang_up();
    }
}

impl Host for Client {
    fn local(&self) -> SystemRow {
        let address = Value::Inet(self.dialed.ip().to_canonical());
        let port = Value::Int(self.dialed.port().into());
        let addresses = ["broadcast_address", "listen_address", "rpc_address"];
        let ports = ["broadcast_port", "listen_port", "rpc_port"];
        let mut cells = vec![("data_center", self.node.settings.data_center.as_str().into())];
        cells.extend(addresses.map(|name| (name, address.clone())));
        cells.extend(ports.map(|name| (name, port.clone())));
        cells
    }

    fn traces(&self, table: &str) -> Vec<SystemRow> {
        self.node.traces.rows(table)
    }
}
