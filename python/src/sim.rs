//! The simulated machine, and the crash test that runs on it.

use std::cell::RefCell;
use std::time::Duration;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyList;
use widerow::Options;
use widerow::sim::{self, Checked, Crash, CrashTest, Fault, Lasting, Rot};

use crate::database::{Database, durability_named};
use crate::errors::{Result, invalid};

const CRASHES: &[(&str, Crash)] = &[
    ("power_cut", Crash::PowerCut),
    ("kill", Crash::Kill),
    ("kill_and_evict", Crash::KillAndEvict),
];
const FAULTS: &[(&str, Fault)] = &[
    ("disk_full", Fault::DiskFull),
    ("disk_full_copy_on_write", Fault::DiskFullCopyOnWrite),
    ("read_only", Fault::ReadOnly),
    ("no_descriptors", Fault::NoDescriptors),
    ("interrupted", Fault::Interrupted),
    ("io", Fault::Io),
    ("read_fails", Fault::ReadFails),
    ("write_fails", Fault::WriteFails),
    ("sync_fails", Fault::SyncFails),
];
const ROTS: &[(&str, Rot)] = &[
    ("flipped_bit", Rot::FlippedBit),
    ("zeroed_sector", Rot::ZeroedSector),
    ("misplaced_sector", Rot::MisplacedSector),
    ("truncated", Rot::Truncated),
    ("missing", Rot::Missing),
];

fn named<T: Copy>(all: &[(&str, T)], name: &str) -> widerow::Result<T> {
    all.iter().find(|(own, _)| *own == name).map(|&(_, found)| found).ok_or_else(|| {
        let names = Vec::from_iter(all.iter().map(|(own, _)| format!("'{own}'")));
        invalid(format_args!("expected one of {}, not {name:?}", names.join(", ")))
    })
}

#[pyclass(frozen, module = "widerow._native")]
pub struct Machine(sim::Machine);

#[pymethods]
impl Machine {
    #[new]
    fn new(seed: u64) -> Self {
        Self(sim::Machine::new(seed))
    }

    fn open(&self, durability: &str) -> Result<Database> {
        Ok(self.0.open(Options::new().durability(durability_named(durability)?))?.into())
    }

    fn run_background(&self, db: &Database) -> Result<()> {
        self.0.run_background(db.db()?);
        Ok(())
    }

    fn crash(&self, kind: &str, after: Option<u32>) -> Result<()> {
        let crash = named(CRASHES, kind)?;
        after.map_or_else(|| self.0.crash(crash), |changes| self.0.crash_after(changes, crash));
        Ok(())
    }

    fn crashes(&self) -> u64 {
        self.0.crashes()
    }

    fn fail(&self, fault: &str, after: u32, until_healed: bool) -> Result<()> {
        self.0.fail_after(
            after,
            named(FAULTS, fault)?,
            if until_healed { Lasting::UntilHealed } else { Lasting::Once },
        );
        Ok(())
    }

    fn heal(&self) {
        self.0.heal();
    }

    fn rot(&self, kind: &str) -> Result<Option<String>> {
        Ok(self.0.rot(named(ROTS, kind)?))
    }

    fn move_clock(&self, millis: i64) {
        move_clock(&self.0, millis);
    }
}

fn move_clock(machine: &sim::Machine, millis: i64) {
    let by = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 { machine.rewind_clock(by) } else { machine.advance_clock(by) }
}

/// Returns the report of a failure, or else the runs, steps and recoveries.
///
/// `application` has the settings of `widerow.sim.crash_test`, and its methods catch what the user's code raises.
#[pyfunction]
pub fn crash_test(application: &Bound<'_, PyAny>) -> Result<(Option<String>, [u64; 3])> {
    let py = application.py();
    // Such as Ctrl-C. Once there is one, every call fails, which ends the test.
    let interruption = RefCell::new(None);
    let call = |act: &dyn Fn() -> PyResult<Option<String>>| -> Checked {
        if interruption.borrow().is_some() {
            return Err("interrupted".into());
        }
        match act() {
            Ok(problem) => problem.map_or(Ok(()), |problem| Err(problem.into())),
            Err(error) if error.is_instance_of::<PyException>(py) => Err(error.into()),
            Err(error) => {
                interruption.replace(Some(error));
                Ok(())
            }
        }
    };
    let setting = |name| application.getattr(name);
    let test = CrashTest::new()
        .seeds(setting("first_seed")?.extract()?..setting("end_seed")?.extract()?)
        .steps(setting("steps")?.extract()?)
        .every_operation(setting("every_operation")?.extract()?)
        .power_cuts(setting("power_cuts")?.extract()?)
        .failing_calls(setting("failing_calls")?.extract()?)
        .options(
            Options::new()
                .durability(durability_named(&setting("durability")?.extract::<String>()?)?),
        )
        .on_open(|db| {
            call(&|| application.call_method1("open", (Database::from(db.clone()),))?.extract())
        });
    let outcome = test.run(
        |step, run: &mut Run| {
            let notes = PyList::empty(py);
            let outcome = call(&|| {
                let arguments = (&run.0, step.number(), step.below(u64::MAX), &notes);
                let (problem, millis) = application.call_method1("step", arguments)?.extract()?;
                move_clock(step.machine(), millis);
                Ok(problem)
            });
            notes.iter().for_each(|note| step.note(note));
            outcome
        },
        |_, run| call(&|| application.call_method1("check", (&run.0,))?.extract()),
    );
    match (interruption.take(), outcome) {
        (Some(error), _) => Err(error.into()),
        (None, Ok(survived)) => Ok((None, [survived.runs, survived.steps, survived.recoveries])),
        (None, Err(failure)) => Ok((Some(failure.to_string()), [0; 3])),
    }
}

/// An empty list, in which Python keeps the state of one run.
struct Run(Py<PyList>);

impl Default for Run {
    fn default() -> Self {
        Self(Python::attach(|py| PyList::empty(py).unbind()))
    }
}
