//! Shows that the checks pass a sound engine and catch a faulty one.

use std::collections::BTreeMap;
use std::path::Path;

use super::*;
use crate::dataset::{Event, Key, Value};
use crate::engine::Setup;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    LosesARow,
    CorruptsALastByte,
    GetsTheNextRow,
    ReadsOldestFirst,
    StopsEarly,
}

struct Model {
    rows: BTreeMap<Key, Value>,
    fault: Fault,
}

impl Store for Model {
    type Tuning = Fault;
    type Reader<'a> = &'a Self;

    const SETUPS: &[Setup<Fault>] = &[];

    fn open(_: &Path, &fault: &Fault, _: Shape) -> Result<Self> {
        Ok(Self { rows: BTreeMap::new(), fault })
    }

    fn put(&mut self, key: &Key, value: &Value) -> Result<()> {
        self.rows.insert(*key, *value);
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn reader(&self) -> &Self {
        self
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for (index, (key, value)) in self.rows.iter().enumerate() {
            match (index, self.fault) {
                (0, Fault::LosesARow) => {}
                (0, Fault::CorruptsALastByte) => {
                    visit(key, &[&value[..99], &[!value[99]]].concat())
                }
                _ => visit(key, value),
            }
        }
        Ok(())
    }
}

impl Reader for &Model {
    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let value = match self.fault {
            Fault::GetsTheNextRow => {
                self.rows.range(*key..).chain(&self.rows).nth(1).map(|(_, value)| value)
            }
            _ => self.rows.get(key),
        };
        Ok(value.map(|value| inspect(value)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let from_newest = self.rows.range(Event { user, time: i64::MAX }.key()..);
        let mut events: Vec<_> = from_newest.take(limit).collect();
        match self.fault {
            Fault::ReadsOldestFirst => events.reverse(),
            Fault::StopsEarly => events.truncate(limit - 1),
            _ => {}
        }
        for (key, value) in events {
            visit(Event::time_in(key).unwrap(), value);
        }
        Ok(())
    }
}

fn run(workload: Workload, fault: Fault) -> Result<Timing> {
    // Not a multiple of the number of users, so their timelines differ in length.
    let dataset = Dataset { shape: workload.shape(), rows: 1_234 };
    let mut model = Model::open(Path::new(""), &fault, dataset.shape)?;
    if workload.only_reads() {
        load(&mut model, dataset)?;
    }
    workload.run(&mut model, dataset, None)
}

#[test]
fn a_sound_engine_passes_every_workload() {
    for &workload in Workload::value_variants() {
        run(workload, Fault::None).unwrap();
    }
}

#[test]
fn each_fault_is_caught() {
    for (workload, fault, complaint) in [
        (Workload::GetsHit, Fault::LosesARow, "the contents are"),
        (Workload::GetsHit, Fault::CorruptsALastByte, "the contents are"),
        (Workload::GetsHit, Fault::GetsTheNextRow, "wrong value"),
        (Workload::GetsMiss, Fault::GetsTheNextRow, "never written"),
        (Workload::Newest50, Fault::ReadsOldestFirst, "wrong order"),
        (Workload::Newest50, Fault::StopsEarly, "gave 49 events"),
    ] {
        let error = run(workload, fault).unwrap_err().to_string();
        assert!(error.contains(complaint), "{workload}: {error}");
    }
}
