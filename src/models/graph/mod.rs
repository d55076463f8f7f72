//! Labelled edges. A node is a partition that holds its edges in both directions, so that each step of
//! a walk, either way, is one short scan.

mod traversal;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::scope::view;
use super::{Held, Scope, Storable, invalid};
use crate::{Db, Reader, Result, Scan, Table};

/// Directed edges between text nodes, each with a label and properties of type `E`. There is one edge
/// at most for each start, label and end. A node exists through its edges alone.
///
/// ```
/// use widerow::models::{Along, Graph};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let routes: Graph<u32> = Graph::open(&db, "routes")?;
/// routes.link("ABE", "flight", "ATL", 853)?;
/// routes.link("ATL", "flight", "LAX", 5406)?;
/// let path = routes.shortest_path("ABE", "LAX", Along::outgoing("flight"))?;
/// assert_eq!(path.unwrap_or_default(), ["ABE", "ATL", "LAX"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Graph<E = (), S = Db> {
    tables: Arc<Tables<E>>,
    scope: S,
}

/// Whether the edge comes in, its label, and the node at its other end.
type HalfEdge = (bool, String, String);
const OUTGOING: bool = false;
const INCOMING: bool = true;

struct Tables<E> {
    edges: Table<String, HalfEdge, Held<E>>,
}

view!(Graph<E>, edges);

/// An edge of a [`Graph`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edge<E> {
    /// The node that it leaves.
    pub from: String,
    /// Its label.
    pub label: String,
    /// The node that it enters.
    pub to: String,
    /// Its properties.
    pub properties: E,
}

/// Which edges to follow: those with one label, or with `None` all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Along<'a> {
    sides: &'static [bool],
    label: Option<&'a str>,
}

impl<'a> Along<'a> {
    /// From their starts to their ends.
    pub fn outgoing(label: impl Into<Option<&'a str>>) -> Self {
        Self { sides: &[OUTGOING], label: label.into() }
    }

    /// From their ends to their starts.
    pub fn incoming(label: impl Into<Option<&'a str>>) -> Self {
        Self { sides: &[INCOMING], label: label.into() }
    }

    /// Both ways.
    pub fn either(label: impl Into<Option<&'a str>>) -> Self {
        Self { sides: &[OUTGOING, INCOMING], label: label.into() }
    }

    fn reversed(self) -> Self {
        match self.sides {
            [OUTGOING] => Self::incoming(self.label),
            [INCOMING] => Self::outgoing(self.label),
            _ => self,
        }
    }
}

impl<E: Storable> Graph<E> {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let edges = db.table(name).partition_key("node").clustering_key("incoming");
        let edges = edges.clustering_key("label").clustering_key("other").open()?;
        Ok(Self { tables: Arc::new(Tables { edges }), scope: db.clone() })
    }
}

impl<E: Storable, S: Scope> Graph<E, S> {
    /// Adds an edge, or gives it new properties.
    pub fn link(&self, from: &str, label: &str, to: &str, properties: E) -> Result<()> {
        let (edges, held) = (&self.tables.edges, Held { value: properties });
        self.scope.change(|_, batch| {
            batch.put(edges, from, (OUTGOING, label, to), &held)?;
            batch.put(edges, to, (INCOMING, label, from), &held)
        })
    }

    /// Removes an edge, and returns its properties.
    pub fn unlink(&self, from: &str, label: &str, to: &str) -> Result<Option<E>> {
        let edges = &self.tables.edges;
        self.scope.change(|transaction, batch| {
            let Some(held) = transaction.read(edges)?.get(from, (OUTGOING, label, to))? else {
                return Ok(None);
            };
            batch.delete(edges, from, (OUTGOING, label, to))?;
            batch.delete(edges, to, (INCOMING, label, from)).map(|()| Some(held.value))
        })
    }

    /// Removes all edges that leave or enter a node.
    pub fn remove_node(&self, node: &str) -> Result<()> {
        let edges = &self.tables.edges;
        self.scope.change(|transaction, batch| {
            let mut halves = transaction.read(edges)?.partition(node);
            while let Some(half) = halves.next_ref()? {
                let (side, label, other) = half.clustering_key()?;
                batch.delete(edges, other, (!side, label, node))?;
            }
            batch.delete_partition(edges, node)
        })
    }

    /// The properties of an edge.
    pub fn edge(&self, from: &str, label: &str, to: &str) -> Result<Option<E>> {
        let held = self.scope.read(&self.tables.edges)?.get(from, (OUTGOING, label, to))?;
        Ok(held.map(|held| held.value))
    }

    /// A node's edges, read as they are asked for: outgoing ones first, then by label and other node.
    pub fn edges(
        &self,
        node: &str,
        along: Along<'_>,
    ) -> Result<impl Iterator<Item = Result<Edge<E>>> + use<E, S>> {
        Ok(self.fixed()?.edges(node, along))
    }

    /// The nodes at the other ends of a node's edges, in order.
    pub fn neighbours(&self, node: &str, along: Along<'_>) -> Result<Vec<String>> {
        Ok(self.fixed()?.neighbours(node, along)?.into_iter().collect())
    }

    /// The nodes that take exactly `hops` edges to reach and no fewer, in order.
    pub fn hops_away(&self, node: &str, along: Along<'_>, hops: usize) -> Result<Vec<String>> {
        let graph = self.fixed()?;
        traversal::hops_away(node, hops, |node| graph.neighbours(node, along))
    }

    /// The nodes of a path with the fewest edges, both ends included. `None` if there is no path.
    pub fn shortest_path(
        &self,
        from: &str,
        to: &str,
        along: Along<'_>,
    ) -> Result<Option<Vec<String>>> {
        let (graph, ways) = (self.fixed()?, [along, along.reversed()]);
        traversal::shortest_path([from, to], |end, node| graph.neighbours(node, ways[end]))
    }

    /// The lowest sum of `cost` over the edges of any path, and that path's nodes.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if that sum overflows.
    pub fn cheapest_path(
        &self,
        from: &str,
        to: &str,
        along: Along<'_>,
        cost: impl Fn(&Edge<E>) -> u64,
    ) -> Result<Option<(u64, Vec<String>)>> {
        let graph = self.fixed()?;
        let found = traversal::cheapest_path([from, to], |node| {
            let priced =
                |edge: Edge<E>| (cost(&edge), if edge.from == node { edge.to } else { edge.from });
            graph.edges(node, along).map(|edge| edge.map(priced)).collect()
        })?;
        let Some((sum, nodes)) = found else { return Ok(None) };
        let overflow = |_| invalid(format_args!("the cheapest path costs {sum}, past 64 bits"));
        Ok(Some((sum.try_into().map_err(overflow)?, nodes)))
    }

    /// "Who bought this also bought": the `n` other nodes that share the most sources of `label` edges
    /// with `node`, each with how many it shares.
    pub fn also_linked(&self, node: &str, label: &str, n: usize) -> Result<Vec<(String, u64)>> {
        let graph = self.fixed()?;
        let sources = graph.neighbours(node, Along::incoming(label))?;
        traversal::most_shared(node, &sources, n, |source| {
            graph.neighbours(source, Along::outgoing(label))
        })
    }

    fn fixed(&self) -> Result<Fixed<E>> {
        self.scope.read(&self.tables.edges)?.snapshot().map(Fixed)
    }
}

/// The graph as of one instant.
struct Fixed<E>(Reader<String, HalfEdge, Held<E>>);

impl<E: Storable> Fixed<E> {
    fn scans(&self, node: &str, along: Along<'_>) -> Vec<Scan<String, HalfEdge, Held<E>>> {
        let scan = |&side: &bool| match along.label {
            Some(label) => self.0.partition(node).prefix((side, label)),
            None => self.0.partition(node).prefix((side,)),
        };
        along.sides.iter().map(scan).collect()
    }

    fn neighbours(&self, node: &str, along: Along<'_>) -> Result<BTreeSet<String>> {
        let mut others = Vec::new();
        for mut scan in self.scans(node, along) {
            while let Some(half) = scan.next_ref()? {
                others.push(half.clustering_key()?.2);
            }
        }
        Ok(others.into_iter().collect())
    }

    fn edges(
        &self,
        node: &str,
        along: Along<'_>,
    ) -> impl Iterator<Item = Result<Edge<E>>> + use<E> {
        let (halves, node) = (self.scans(node, along).into_iter().flatten(), node.to_owned());
        let sees_loops_twice = along.sides.len() > 1;
        halves.filter_map(move |half| match half {
            Err(error) => Some(Err(error)),
            Ok(((INCOMING, _, other), _)) if sees_loops_twice && other == node => None,
            Ok(((side, label, other), Held { value: properties })) => {
                let (from, to) =
                    if side == INCOMING { (other, node.clone()) } else { (node.clone(), other) };
                Some(Ok(Edge { from, label, to, properties }))
            }
        })
    }
}
