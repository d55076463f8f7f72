//! Races `widerow serve` against one Cassandra node, with one client. `run` starts it.

mod load;
mod node;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::load::{Client, Workload};
use crate::node::Node;

/// Cassandra's figures stop improving within five.
const WARM_UP_ROUNDS: usize = 6;
const MEASURED_ROUNDS: usize = 3;
const STARTS: usize = 3;
const CASSANDRA_PORT: &str = "49042";

/// Thousands of requests a second, microseconds of CPU for each, and the 99th percentile in ms.
type Figures = [f64; 3];

struct Setup {
    widerow: String,
    cassandra: String,
    syncs: bool,
}

impl Setup {
    fn start_both(&self, heap: &str) -> Result<[Node; 2]> {
        let mut widerow = Command::new(&self.widerow);
        widerow.args(["serve", "--temp", "--listen", "127.0.0.1:0", "--log", "warn"]);
        let widerow = Node::start(widerow.args(self.syncs.then_some("--sync")))?;
        let mut cassandra = Command::new(&self.cassandra);
        cassandra.arg(CASSANDRA_PORT).env("HEAP", heap);
        cassandra.env("SYNC", if self.syncs { "batch" } else { "periodic" });
        Ok([widerow, Node::start(&mut cassandra)?])
    }
}

fn median(all: impl IntoIterator<Item = f64>) -> f64 {
    let mut all = Vec::from_iter(all);
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

fn print_row(name: &str, [ours, theirs]: [f64; 2]) {
    println!("| {name} | {ours:.1} | {theirs:.1} | {:.3} |", ours / theirs);
}

/// With Cassandra on a small heap, at which it starts sooner and holds less.
async fn race_at_rest(setup: &Setup) -> Result<()> {
    let mut all = [Vec::new(), Vec::new()];
    for _ in 0..STARTS {
        for (node, all) in setup.start_both("512M")?.iter().zip(&mut all) {
            let _connected = Client::connect(&node.address).await?;
            node.settle().await?;
            all.push([node.start_time.as_secs_f64() * 1e3, node.resident_mib()?]);
        }
    }
    for (at, name) in ["Start, ms", "Memory at rest, MiB"].into_iter().enumerate() {
        print_row(name, all.each_ref().map(|all| median(all.iter().map(|one| one[at]))));
    }
    Ok(())
}

/// The CPU time takes in the background work that the requests leave behind.
async fn measure(node: &Node, client: &Client, workload: Workload) -> Result<Figures> {
    let (cpu_before, start) = (node.cpu_time()?, Instant::now());
    let times = client.run(workload).await?;
    let (elapsed, requests) = (start.elapsed(), times.len() as f64);
    let cpu = node.settle().await? - cpu_before;
    let p99: Duration = times[times.len() * 99 / 100];
    Ok([
        requests / elapsed.as_secs_f64() / 1e3,
        cpu.as_secs_f64() * 1e6 / requests,
        p99.as_secs_f64() * 1e3,
    ])
}

async fn race_under_load(setup: &Setup) -> Result<()> {
    let nodes = setup.start_both("2G")?;
    let clients =
        [Client::connect(&nodes[0].address).await?, Client::connect(&nodes[1].address).await?];
    let mut measured = Workload::ALL.map(|_| Vec::new());
    for round in 0..WARM_UP_ROUNDS + MEASURED_ROUNDS {
        for (workload, measured) in Workload::ALL.into_iter().zip(&mut measured) {
            let ours = measure(&nodes[0], &clients[0], workload).await?;
            let theirs = measure(&nodes[1], &clients[1], workload).await?;
            eprintln!("round {round}, {}: {ours:.1?} against {theirs:.1?}", workload.name());
            measured.extend((round >= WARM_UP_ROUNDS).then_some([ours, theirs]));
        }
    }
    for (workload, rounds) in Workload::ALL.into_iter().zip(measured) {
        let units = ["thousands a second", "CPU µs each", "99th percentile, ms"];
        for (at, unit) in units.into_iter().enumerate() {
            let both = [0, 1].map(|node| median(rounds.iter().map(|round| round[node][at])));
            print_row(&format!("{}: {unit}", workload.name()), both);
        }
    }
    print_row("Memory after the race, MiB", [nodes[0].resident_mib()?, nodes[1].resident_mib()?]);
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let setup = match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [widerow, cassandra, rest @ ..] if rest.is_empty() || rest == ["--sync"] => Setup {
            widerow: widerow.clone(),
            cassandra: cassandra.clone(),
            syncs: !rest.is_empty(),
        },
        _ => bail!("usage: benches/wire/run [--sync]"),
    };
    println!("| | widerow | Cassandra | Ratio |\n|---|---|---|---|");
    race_at_rest(&setup).await?;
    race_under_load(&setup).await
}
