//! A compaction strategy of your own, measured in the lab beside two of ours.
//!
//!     cargo run --release --example own_strategy --features lab

use widerow::compaction::{Job, Leveled, Plan, Shape, SizeTiered, Strategy, Target};
use widerow::lab::{Contender, Failure, Lab, Outcome, Workload};

/// Keeps at most so many runs, which bounds the cost of every read whatever the table's size.
struct AtMost(usize);

impl Strategy for AtMost {
    fn name(&self) -> &str {
        "at-most"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        if shape.runs.len() <= self.0 {
            return Plan::default();
        }
        let mut runs: Vec<_> = shape.runs.iter().collect();
        runs.sort_by_key(|run| run.plain_bytes());

        // Take the two smallest, and each further run that is no larger than all before it.
        let (mut taken, mut bytes) = (0, 0);
        while let Some(run) = runs.get(taken).filter(|run| taken < 2 || run.plain_bytes() <= bytes)
        {
            (taken, bytes) = (taken + 1, bytes + run.plain_bytes());
        }
        let files = runs[..taken].iter().flat_map(|run| run.files());
        Plan::new(Some(Job::merge(files, Target::new_run(1))), bytes)
    }
}

fn compare(rows: u64) -> Result<Vec<Outcome>, Failure> {
    let among = [
        Contender::new(AtMost(3)).named("at most 3"),
        Contender::new(AtMost(6)).named("at most 6"),
        Contender::new(Leveled::default()),
        Contender::new(SizeTiered::default()),
    ];
    Ok(Lab::new().run(&Workload::named("mixed", Some(rows))?, &among)?.engines)
}

fn main() -> Result<(), Failure> {
    println!("{:12} {:>6} {:>6} {:>6}", "", "write", "read", "space");
    for of in compare(200_000)? {
        let (write, read, space) =
            (of.write_amplification, of.read_amplification, of.space_amplification);
        println!("{:12} {write:6.2} {read:6.2} {space:6.2}", of.name);
    }
    Ok(())
}

#[test]
fn it_keeps_its_limit_and_a_lower_one_costs_more_writes() {
    let engines = compare(12_000).unwrap();
    assert!(engines[0].shape.len() <= 3 && engines[1].shape.len() <= 6);
    assert!(engines[0].write_amplification > engines[1].write_amplification);
}
