//! A database of format 1 is read without a change, and migrated through a crash at any step.

use std::fs;
use std::time::Duration;

use crate::sim::history::Setup;
use crate::sim::machine::directory_on;
use crate::sim::{Crash, Machine};
use crate::vfs::FileName;
use crate::{Db, Options, Table};

/// From the machine's first time to a minute after the database was stored.
const UNTIL_STORED: Duration = Duration::from_secs(1_800_000_060 - 1_735_689_600);

fn machine_with_format_1(seed: u64) -> Machine {
    let machine = Machine::new(seed);
    machine.advance_clock(UNTIL_STORED);
    let directory = directory_on(&machine.disk).unwrap();
    for entry in fs::read_dir("tests/data/format-1").unwrap().map(Result::unwrap) {
        let file = directory.create(FileName::parse(&entry.file_name()).unwrap()).unwrap();
        file.write_at(0, &fs::read(entry.path()).unwrap()).and_then(|()| file.sync()).unwrap();
    }
    directory.sync().unwrap();
    machine
}

fn open(machine: &Machine, options: Options) -> crate::Result<Db> {
    let setup = Setup { write_buffer_bytes: 1 << 20, file_bytes: 1 << 20, ..Setup::default() };
    machine.open_with(options, &setup)
}

/// As text, so that NaN equals itself.
fn contents(db: &Db) -> Vec<String> {
    let rows_of = |name: &String| {
        let table: Table = db.table(name).open().unwrap();
        format!("{name}: {:?}", Vec::from_iter(table.scan().map(Result::unwrap)))
    };
    db.table_names().iter().map(rows_of).collect()
}

fn format_version(machine: &Machine) -> u8 {
    let manifest = directory_on(&machine.disk).unwrap().open(FileName::Manifest).unwrap();
    manifest.read_at(8, 1).unwrap()[0]
}

#[test]
fn format_1_is_read_unchanged_and_survives_a_crash_at_each_step_of_its_migration() {
    let machine = machine_with_format_1(0);
    let changes = machine.disk.trace().changes;
    let whole = contents(&open(&machine, Options::new().read_only(true)).unwrap());
    assert!(whole.len() > 20);
    assert_eq!((machine.disk.trace().changes, format_version(&machine)), (changes, 1));

    for step in 0.. {
        let machine = machine_with_format_1(step.into());
        machine.crash_after(step, if step % 3 == 0 { Crash::Kill } else { Crash::PowerCut });
        let migrated = open(&machine, Options::new());
        if machine.crashes() == 0 {
            assert!(contents(&migrated.unwrap()) == whole && step > 50);
            return assert_eq!(format_version(&machine), 2);
        }
        let db = open(&machine, Options::new()).unwrap();
        assert!(contents(&db) == whole, "after a crash in step {step}");
    }
}
