//! Shows that the checks pass a sound engine and catch a faulty one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::*;
use crate::dataset::{Event, Key, Value};
use crate::engine::{Client, Setup};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    LosesARow,
    CorruptsALastByte,
    GetsTheNextRow,
    ReadsBackwards,
    StopsEarly,
    KeepsOldValues,
    KeepsDeletedRows,
}

#[derive(Clone)]
struct Model {
    rows: Arc<Mutex<BTreeMap<Key, Vec<u8>>>>,
    fault: Fault,
}

impl Model {
    fn rows(&self) -> MutexGuard<'_, BTreeMap<Key, Vec<u8>>> {
        self.rows.lock().unwrap()
    }
}

impl Store for Model {
    type Tuning = Fault;
    type Client<'a> = &'a Self;

    const SETUPS: &[Setup<Fault>] = &[];

    fn open(_: &Path, &fault: &Fault, _: Workload) -> Result<Self> {
        Ok(Self { rows: Arc::default(), fault })
    }

    fn settle(&self) -> Result<()> {
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn client(&self) -> &Self {
        self
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        for (index, (key, value)) in self.rows().iter().enumerate() {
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

impl Client for &Model {
    fn put(&mut self, key: &Key, value: &[u8]) -> Result<()> {
        if self.fault != Fault::KeepsOldValues || !self.rows().contains_key(key) {
            self.rows().insert(*key, value.to_vec());
        }
        Ok(())
    }

    fn put_all(&mut self, rows: &[(Key, Value)]) -> Result<()> {
        rows.iter().try_for_each(|(key, value)| self.put(key, value))
    }

    fn remove(&mut self, event: Event) -> Result<()> {
        if self.fault != Fault::KeepsDeletedRows {
            self.rows().remove(&event.key());
        }
        Ok(())
    }

    fn get<T>(&mut self, key: &Key, inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        let rows = self.rows();
        let value = match self.fault {
            Fault::GetsTheNextRow => {
                rows.range(*key..).chain(&*rows).nth(1).map(|(_, value)| value)
            }
            _ => rows.get(key),
        };
        Ok(value.map(|value| inspect(value)))
    }

    fn newest(&mut self, user: i64, limit: usize, mut visit: impl FnMut(i64, &[u8])) -> Result<()> {
        let start = Event { user, time: i64::MAX }.key();
        self.scan_from(&start, limit, |key, value| visit(Event::time_in(key).unwrap(), value))
    }

    fn scan_from(
        &mut self,
        start: &Key,
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<()> {
        let rows = self.rows();
        let mut found: Vec<_> = rows.range(*start..).take(limit).collect();
        match self.fault {
            Fault::ReadsBackwards => found.reverse(),
            Fault::StopsEarly => found.truncate(limit - 1),
            _ => {}
        }
        found.into_iter().for_each(|(key, value)| visit(key, value));
        Ok(())
    }
}

fn run(workload: Workload, fault: Fault) -> Result<()> {
    let directory = tempfile::tempdir()?;
    // Not a multiple of the number of users, so their timelines differ in length.
    let terms = Terms {
        rows: 1_234,
        reads: None,
        pace: NonZeroU64::new(100_000),
        directory: directory.path(),
    };
    let model = Model::open(terms.directory, &fault, workload)?;
    let open = || Ok(model.clone());
    if workload.start() != Start::Empty {
        workload.load(open, terms)?;
    }
    let (store, contents, _) = workload.run(open, terms)?;
    contents.verify(&store)
}

#[test]
fn a_sound_engine_passes_every_workload() {
    assert_eq!(Workload::ALL, Workload::value_variants());
    for &workload in Workload::ALL {
        run(workload, Fault::None).unwrap();
    }
}

#[test]
fn each_fault_is_caught() {
    for (workload, fault, complaint) in [
        (GetsHit, Fault::LosesARow, "the contents are"),
        (GetsHit, Fault::CorruptsALastByte, "the contents are"),
        (GetsHit, Fault::GetsTheNextRow, "wrong value"),
        (GetsMiss, Fault::GetsTheNextRow, "never written"),
        (Newest50, Fault::ReadsBackwards, "wrong order"),
        (Newest50, Fault::StopsEarly, "gave 49 events"),
        (Scans50, Fault::ReadsBackwards, "wrong order"),
        (Scans50, Fault::StopsEarly, "gave 49 rows"),
        (YcsbA, Fault::KeepsOldValues, "wrong value"),
        (Overwrites, Fault::KeepsOldValues, "the contents are"),
        (LargeOverwrites, Fault::KeepsOldValues, "the contents are"),
        (Queue, Fault::KeepsDeletedRows, "not at the head"),
    ] {
        let error = run(workload, fault).unwrap_err().to_string();
        assert!(error.contains(complaint), "{workload}: {error}");
    }
}
