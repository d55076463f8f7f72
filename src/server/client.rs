//! One connection as its requests see it, on whichever thread they run.

use std::net::SocketAddr;
use std::sync::Arc;

use super::node::Node;
use super::response_sink::ResponseSink;
use crate::cql::Interrupter;
use crate::cql::remote::{Host, SystemRow};
use crate::value::Value;

pub(super) struct Client {
    pub node: Arc<Node>,
    pub sink: Arc<dyn ResponseSink>,
    pub address: SocketAddr,
    /// The address at which it has reached the server.
    pub dialed: SocketAddr,
    /// Set once nobody is left to read its results.
    pub interrupter: Interrupter,
}

impl Client {
    pub fn new(
        node: Arc<Node>,
        sink: Arc<dyn ResponseSink>,
        address: SocketAddr,
        dialed: SocketAddr,
    ) -> Self {
        Self { node, sink, address, dialed, interrupter: Interrupter::default() }
    }

    /// Gives up on the connection and on its queries.
    pub fn abandon(&self) {
        self.interrupter.interrupt();
        self.sink.hang_up();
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
