//! `Graph`: its walks give what a list of the edges gives, and read no further than they go.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use widerow::models::{Along, Graph, Scope};
use widerow::{Db, ErrorKind, Result};

use super::real_data::csv_rows;
use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused};

const NODES: [&str; 10] = ["", "a", "aa", "b", "c", "d", "e", "f", "g", "h"];

/// The cost of each start, label and end.
#[derive(Clone, Default)]
struct Edges(BTreeMap<[String; 3], u32>);

#[derive(Clone, Copy)]
struct Way {
    forward: bool,
    backward: bool,
    label: Option<&'static str>,
}

impl Way {
    fn along(self) -> Along<'static> {
        match (self.forward, self.backward) {
            (true, true) => Along::either(self.label),
            (true, false) => Along::outgoing(self.label),
            _ => Along::incoming(self.label),
        }
    }
}

impl Edges {
    fn steps(&self, way: Way) -> Vec<(&str, &str, u64)> {
        let edges =
            self.0.iter().filter(|([_, label, _], _)| way.label.is_none_or(|own| own == label));
        let both = edges.flat_map(|([from, _, to], &cost)| {
            [(way.forward, (&**from, &**to, cost.into())), (way.backward, (to, from, cost.into()))]
        });
        both.filter_map(|(is_taken, step)| is_taken.then_some(step)).collect()
    }

    /// By relaxing every edge until nothing changes.
    fn distances<'a>(steps: &[(&'a str, &'a str, u64)], start: &'a str) -> BTreeMap<&'a str, u64> {
        let (mut distances, mut has_changed) = (BTreeMap::from([(start, 0)]), true);
        while std::mem::take(&mut has_changed) {
            for &(from, to, cost) in steps {
                let Some(through) = distances.get(from).map(|so_far| so_far + cost) else {
                    continue;
                };
                if distances.get(to).is_none_or(|&known| through < known) {
                    distances.insert(to, through);
                    has_changed = true;
                }
            }
        }
        distances
    }

    fn ask(&self, view: &Graph<u32, impl Scope>, [from, to]: [&str; 2], way: Way) -> Result<()> {
        let (along, priced) = (way.along(), self.steps(way));
        let counted = Vec::from_iter(priced.iter().map(|&(from, to, _)| (from, to, 1)));
        let length_of = |path: &[String], steps: &[(&str, &str, u64)]| {
            assert_eq!([&path[0], &path[path.len() - 1]], [from, to]);
            let cost = |[a, b]: &[String; 2]| {
                steps.iter().filter(|step| (step.0, step.1) == (a, b)).map(|step| step.2).min()
            };
            path.array_windows().map(|pair| cost(pair).unwrap()).sum::<u64>()
        };
        let mut neighbours =
            Vec::from_iter(priced.iter().filter(|step| step.0 == from).map(|step| step.1));
        neighbours.sort_unstable();
        neighbours.dedup();
        assert_eq!(view.neighbours(from, along)?, neighbours);

        let hops = Self::distances(&counted, from);
        for k in [0, 1, 2, 3, u64::MAX] {
            let expected = hops.iter().filter(|(_, hops)| **hops == k).map(|(node, _)| *node);
            assert_eq!(view.hops_away(from, along, k as usize)?, Vec::from_iter(expected));
        }
        let path = view.shortest_path(from, to, along)?;
        assert_eq!(path.map(|path| length_of(&path, &counted)), hops.get(to).copied());
        let path = view.cheapest_path(from, to, along, |edge| edge.properties.into())?;
        let cheapest = Self::distances(&priced, from).get(to).map(|&cost| (cost, cost));
        assert_eq!(path.map(|(cost, path)| (cost, length_of(&path, &priced))), cheapest);

        let Some(label) = way.label else { return Ok(()) };
        let mut shared = BTreeMap::<String, u64>::new();
        for [source, _, other] in
            self.0.keys().filter(|[_, own, other]| own == label && other != from)
        {
            if self.0.contains_key(&[source, label, from].map(str::to_owned)) {
                *shared.entry(other.clone()).or_default() += 1;
            }
        }
        let mut shared = Vec::from_iter(shared);
        shared.sort_by_key(|(_, count)| Reverse(*count));
        assert_eq!(view.also_linked(from, label, 3)?, shared[..shared.len().min(3)]);
        Ok(())
    }

    fn call(&mut self, view: &Graph<u32, impl Scope>, Dice { rng, .. }: Dice<'_>) -> Result<()> {
        let (from, label, to) = (pick(rng, &NODES), pick(rng, &["x", "xy"]), pick(rng, &NODES));
        let (edge, cost) = ([from, label, to].map(str::to_owned), rng.u32(..9));
        match rng.u8(..20) {
            0..9 => {
                self.0.insert(edge, cost);
                view.link(from, label, to, cost)?;
            }
            9..12 => assert_eq!(self.0.remove(&edge), view.unlink(from, label, to)?),
            12 => {
                self.0.retain(|[start, _, end], _| start != from && end != from);
                view.remove_node(from)?;
            }
            13 => assert_eq!(view.edge(from, label, to)?, self.0.get(&edge).copied()),
            _ => {
                let (forward, backward) = pick(rng, &[(true, false), (false, true), (true, true)]);
                self.ask(
                    view,
                    [from, to],
                    Way { forward, backward, label: rng.bool().then_some(label) },
                )?;
            }
        }
        Ok(())
    }
}

impl Model for Edges {
    type View = Graph<u32>;

    fn open(db: &Db) -> Result<Self::View> {
        Graph::open(db, "v")
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, _: &Db) -> bool {
        NODES.iter().all(|node| {
            let edges = view.edges(node, Along::either(None)).unwrap().map(Result::unwrap);
            let mut found = Vec::from_iter(
                edges.map(|edge| ([edge.from, edge.label, edge.to], edge.properties)),
            );
            found.sort();
            self.0
                .clone()
                .into_iter()
                .filter(|([from, _, to], _)| from == node || to == node)
                .eq(found)
        })
    }
}

#[test]
fn it_equals_a_list_of_edges() {
    trial::run::<Edges>(15);
}

#[test]
fn walks_over_real_flights_equal_those_over_a_list_of_them() {
    let Some(rows) = csv_rows("flights-airport.csv") else { return };
    let (fixture, mut edges, rng) =
        (Fixture::new(), Edges::default(), &mut fastrand::Rng::with_seed(1));
    let flights = Graph::open(&fixture.db, "flights").unwrap();
    for [from, to, count] in &rows {
        flights.link(from, "flight", to, count.parse().unwrap()).unwrap();
        edges.0.insert([from, "flight", to].map(str::to_owned), count.parse().unwrap());
    }
    assert_eq!(edges.0.len(), 5_366);
    for round in 0..12 {
        let ends = [0, 1].map(|end| &*rows[rng.usize(..rows.len())][end]);
        let way = Way { forward: round % 3 != 0, backward: round % 3 != 1, label: Some("flight") };
        edges.ask(&flights, ends, way).unwrap();
    }
}

#[test]
fn a_walk_reads_the_same_bytes_however_many_edges_lie_beyond_its_frontier() {
    let bytes_read = |nodes: u32| {
        let fixture = Fixture::new();
        let ring: Graph = Graph::open(&fixture.db, "ring").unwrap();
        let name = |node: u32| format!("{:05}", node % nodes);
        for (node, step) in (0..nodes).flat_map(|node| [(node, 1), (node, 7)]) {
            ring.link(&name(node), "next", &name(node + step), ()).unwrap();
        }
        let (along, before) = (Along::outgoing("next"), fixture.db.stats().total.reads);
        assert_eq!(ring.hops_away("00000", along, 3).unwrap().len(), 4);
        assert_eq!(ring.shortest_path("00000", "00030", along).unwrap().unwrap().len(), 7);
        let after = fixture.db.stats().total.reads;
        (after.reads - before.reads, after.bytes_returned - before.bytes_returned)
    };
    assert_eq!(bytes_read(500), bytes_read(5_000));
}

#[test]
fn an_edge_whose_second_direction_is_refused_leaves_no_first_in_a_transaction() {
    let fixture = Fixture::new();
    let graph: Graph = Graph::open(&fixture.db, "graph").unwrap();
    let (transaction, long) = (fixture.db.transaction().unwrap(), "n".repeat(40_000));
    // It fits as a partition key, but not in a clustering key beside its label.
    assert_refused(
        graph.within(&transaction).link(&long, &long, "b", ()),
        ErrorKind::TooLarge,
        "key",
    );
    transaction.commit().unwrap();
    assert_eq!(graph.edge(&long, &long, "b").unwrap(), None);
}

#[test]
fn a_cheapest_path_whose_cost_overflows_is_refused() {
    let fixture = Fixture::new();
    let roads: Graph<u64> = Graph::open(&fixture.db, "roads").unwrap();
    roads.link("a", "road", "b", u64::MAX).unwrap();
    roads.link("b", "road", "c", 1).unwrap();
    let cheapest =
        |to| roads.cheapest_path("a", to, Along::outgoing("road"), |edge| edge.properties);
    assert_eq!(cheapest("b").unwrap().unwrap().0, u64::MAX);
    assert_refused(cheapest("c"), ErrorKind::InvalidInput, "past 64 bits");
}
