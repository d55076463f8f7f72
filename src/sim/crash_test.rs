//! Crashes an application, and checks its own invariant after each recovery.

use std::cell::RefCell;
use std::error::Error;
use std::fmt::{self, Display};
use std::ops::Range;

use fastrand::Rng;

use super::disk::{Crash, Fault, Lasting};
use super::draw::Draw;
use super::fuzz::{Failure, Subject};
use super::history::{InjectedFault, Setup};
use super::machine::Machine;
use super::run::{Verdict, without_panic};
use super::shrink::{Shrink, shrink};
use super::transcript::Transcript;
use super::words::{background, joined};
use crate::{Db, Options};

/// What an application's code returns. An `assert!` that fails counts as an error too.
pub type Checked = Result<(), Box<dyn Error>>;

/// A run is repeated for each of its file operations, so with that option it has at most so many steps.
const SHORT_RUN_STEPS: u32 = 12;
const BROKEN_INVARIANT: &str = "the invariant does not hold";
/// A fault that a step has made last until it is healed would otherwise keep the database shut for ever.
const FAILED_OPENS_BEFORE_HEALING: u32 = 20;

/// Runs an application on a [`Machine`] through many crashes, and finds the shortest run that breaks it.
///
/// The *workload* makes one step of the application. The *invariant* is checked after each recovery. Both get
/// a state, which stands for the world outside the machine: it survives a crash, so it is the place to
/// remember what the application has promised. Each run begins with an empty database and a default state.
///
/// ```
/// use widerow::sim::{Checked, CrashTest, Step};
/// use widerow::{Db, Table};
///
/// fn orders(db: &Db) -> widerow::Result<Table<u32, (), i64>> {
///     db.table("orders").partition_key("id").open()
/// }
///
/// fn place_order(step: &Step<'_>, confirmed: &mut Vec<u32>) -> Checked {
///     orders(step.db())?.put(step.number(), (), &100)?;
///     confirmed.push(step.number()); // The mistake: a power cut can still take it.
///     Ok(())
/// }
///
/// let failure = CrashTest::new().run(place_order, |db, confirmed| {
///     let missing = confirmed.len().saturating_sub(orders(db)?.scan().count());
///     if missing == 0 { Ok(()) } else { Err(format!("{missing} confirmed orders are gone").into()) }
/// });
/// assert!(failure.unwrap_err().to_string().ends_with("1 confirmed orders are gone"));
/// ```
#[must_use = "a crash test does nothing until it is run"]
pub struct CrashTest<'a> {
    seeds: Range<u64>,
    steps: u32,
    every_operation: bool,
    crashes: Vec<Crash>,
    failing_calls: bool,
    options: Options,
    on_open: Box<dyn Fn(&Db) -> Checked + 'a>,
}

/// What a [`CrashTest`] has put an application through.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Survived {
    /// Each began with an empty database.
    pub runs: u64,
    /// The calls of the workload.
    pub steps: u64,
    /// The invariant held after each.
    pub recoveries: u64,
}

/// One step of a [`CrashTest`]'s workload. Take every choice from it, or a failure cannot be replayed and shrunk.
#[derive(Debug)]
pub struct Step<'a> {
    machine: &'a Machine,
    db: &'a Db,
    number: u32,
    rng: RefCell<Rng>,
    notes: RefCell<Vec<String>>,
}

impl Step<'_> {
    /// The database. After a crash, the next step has another handle.
    pub fn db(&self) -> &Db {
        self.db
    }

    /// The machine, whose clock stands still unless a step moves it.
    pub fn machine(&self) -> &Machine {
        self.machine
    }

    /// It rises within a run, so it makes a unique key. A shrunk run leaves out some numbers.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// A random number below `limit`, or 0 if that is 0.
    pub fn below(&self, limit: u64) -> u64 {
        self.rng.borrow_mut().u64(..limit.max(1))
    }

    /// Says what this step does, for the report of a failure.
    pub fn note(&self, words: impl Display) {
        self.notes.borrow_mut().push(words.to_string());
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Event {
    Step { number: u32, seed: u64 },
    Background(u8),
    Inject(InjectedFault),
}

impl Shrink for Event {
    fn simpler(&self) -> Vec<Self> {
        let Self::Inject(InjectedFault::Crash { crash, after, seed }) = *self else {
            return Vec::new();
        };
        let earlier = (0..after.unwrap_or(0)).map(Some);
        [None]
            .into_iter()
            .chain(earlier)
            .map(|after| Self::Inject(InjectedFault::Crash { crash, after, seed }))
            .collect()
    }

    fn injected(&mut self) -> Option<&mut InjectedFault> {
        if let Self::Inject(injected) = self { Some(injected) } else { None }
    }
}

impl Default for CrashTest<'_> {
    fn default() -> Self {
        Self {
            seeds: 0..100,
            steps: 50,
            every_operation: false,
            crashes: vec![Crash::PowerCut, Crash::Kill],
            failing_calls: true,
            options: Options::new(),
            on_open: Box::new(|_| Ok(())),
        }
    }
}

impl<'a> CrashTest<'a> {
    /// 100 seeds of 50 steps, with power cuts, kills and failing calls.
    pub fn new() -> Self {
        Self::default()
    }

    /// Each seed decides the steps' random numbers, the background work and the crashes of one run.
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        Self { seeds, ..self }
    }

    /// How often a run calls the workload.
    pub fn steps(self, steps: u32) -> Self {
        Self { steps, ..self }
    }

    /// Also takes each seed's first twelve steps, and runs them again for each call that changes the disk,
    /// with each kind of crash in that call.
    pub fn every_operation(self, every_operation: bool) -> Self {
        Self { every_operation, ..self }
    }

    /// Whether the power fails too. Without, the process is only killed, which unsynced commits survive.
    pub fn power_cuts(self, power_cuts: bool) -> Self {
        Self {
            crashes: power_cuts
                .then_some(Crash::PowerCut)
                .into_iter()
                .chain([Crash::Kill])
                .collect(),
            ..self
        }
    }

    /// Whether calls to the disk fail now and then. A write that reports an error may have taken effect.
    pub fn failing_calls(self, failing_calls: bool) -> Self {
        Self { failing_calls, ..self }
    }

    /// For each open, as [`Machine::open`] takes them.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// What the application does after each open, such as creating its tables. Crashes strike that too.
    pub fn on_open(self, on_open: impl Fn(&Db) -> Checked + 'a) -> Self {
        Self { on_open: Box::new(on_open), ..self }
    }

    /// Runs every seed.
    ///
    /// # Errors
    ///
    /// The shortest run that was found in which the invariant fails, or in which the application reports an
    /// error while the disk works.
    pub fn run<S: Default>(
        &self,
        workload: impl Fn(&Step<'_>, &mut S) -> Checked,
        invariant: impl Fn(&Db, &S) -> Checked,
    ) -> Result<Survived, Failure> {
        let mut survived = Survived::default();
        for seed in self.seeds.clone() {
            let application =
                Application { test: self, seed, workload: &workload, invariant: &invariant };
            let events = self.draw_events(seed);
            application.check(&events, &mut survived)?;
            if self.every_operation {
                let is_late = |event: &Event| matches!(event, Event::Step { number, .. } if *number > SHORT_RUN_STEPS);
                let short = events.iter().take_while(|event| !is_late(event));
                let calm: Vec<_> =
                    short.filter(|event| !matches!(event, Event::Inject(_))).copied().collect();
                let changes = application.check(&calm, &mut survived)?;
                self.with_each_crash(&calm, changes)
                    .try_for_each(|run| application.check(&run, &mut survived).map(drop))?;
            }
        }
        Ok(survived)
    }

    fn draw_events(&self, seed: u64) -> Vec<Event> {
        let mut draw = Draw::seeded(seed);
        let mut events = Vec::new();
        for number in 1..=self.steps {
            let (after, tear) = (draw.below(20), draw.word());
            if draw.percent(12) {
                let after = draw.percent(75).then_some(after);
                events.push(Event::Inject(InjectedFault::Crash {
                    crash: draw.pick(&self.crashes),
                    after,
                    seed: tear,
                }));
            } else if self.failing_calls && draw.percent(6) {
                let fault = draw.pick(Fault::ALL);
                events.push(Event::Inject(InjectedFault::Fail {
                    fault,
                    lasting: Lasting::Once,
                    after,
                    seed: tear,
                }));
            }
            events.push(Event::Step { number, seed: seed.rotate_left(32) ^ u64::from(number) });
            events.extend(
                draw.maybe(50, |draw| {
                    Event::Background(draw.byte_below(Machine::BACKGROUND_CHOICES))
                }),
            );
        }
        events
    }

    /// `events` with a crash in each of their first so many changes to the disk.
    fn with_each_crash(&self, events: &[Event], changes: u32) -> impl Iterator<Item = Vec<Event>> {
        let injected_faults = (0..changes).flat_map(|change| {
            self.crashes.iter().map(move |&crash| InjectedFault::Crash {
                crash,
                after: Some(change),
                seed: change as u16,
            })
        });
        injected_faults.map(move |injected| [&[Event::Inject(injected)], events].concat())
    }
}

struct Application<'a, S> {
    test: &'a CrashTest<'a>,
    seed: u64,
    workload: &'a dyn Fn(&Step<'_>, &mut S) -> Checked,
    invariant: &'a dyn Fn(&Db, &S) -> Checked,
}

impl<S: Default> Application<'_, S> {
    /// Returns how many changes the events have made to the disk.
    fn check(&self, events: &[Event], survived: &mut Survived) -> Result<u32, Failure> {
        let mut run = Run::new(self, *survived);
        let breaks_invariant = match run.play(events) {
            Ok(changes) => {
                *survived = run.survived;
                return Ok(changes);
            }
            Err(what) => what.starts_with(BROKEN_INVARIANT),
        };
        let mut run = Run::new(self, Survived::default());
        run.transcript = Transcript::begin(&run.machine.disk);
        let what = run.play(&self.shortest(events, breaks_invariant)).err().unwrap_or_else(|| {
            "the run failed once and then passed, so the application has choices of its own"
                .to_owned()
        });
        let subject = Subject::Application(format!(
            "The shortest run that fails, from seed {}:\n{}",
            self.seed, run.transcript
        ));
        Err(Failure { subject, position: 0, what })
    }

    fn shortest(&self, events: &[Event], breaks_invariant: bool) -> Vec<Event> {
        let play = |events: &[Event]| Run::new(self, Survived::default()).play(events);
        // Leaving out a step that others depend on makes those fail, which is another failure than ours.
        let fails = |events: &[Event]| {
            play(events).is_err_and(|what| what.starts_with(BROKEN_INVARIANT) == breaks_invariant)
        };
        let mut shortest = shrink(events.to_vec(), |events| fails(events));
        // A step may be there only to bring the crash to the right call. So try without it, with a crash in each call.
        while shortest.len() <= SHORT_RUN_STEPS as usize {
            let calm: Vec<_> = shortest
                .iter()
                .filter(|event| !matches!(event, Event::Inject(_)))
                .copied()
                .collect();
            let shorter = (0..calm.len()).find_map(|at| {
                let without = [&calm[..at], &calm[at + 1..]].concat();
                let Ok(changes) = play(&without) else { return fails(&without).then_some(without) };
                self.test.with_each_crash(&without, changes).find(|events| fails(events))
            });
            let Some(shorter) = shorter else { break };
            shortest = shrink(shorter, |events| fails(events));
        }
        shortest
    }
}

/// One life of a machine, from its empty disk on.
struct Run<'a, S> {
    application: &'a Application<'a, S>,
    machine: Machine,
    /// With the machine's number of crashes at its open.
    db: Option<(Db, u64)>,
    state: S,
    survived: Survived,
    transcript: Transcript,
}

impl<'a, S: Default> Run<'a, S> {
    fn new(application: &'a Application<'a, S>, survived: Survived) -> Self {
        let machine = Machine::new(application.seed);
        Self {
            application,
            machine,
            db: None,
            state: S::default(),
            survived,
            transcript: Transcript::default(),
        }
    }

    /// It ends with a crash, so that the invariant is checked on all that was done.
    fn play(&mut self, events: &[Event]) -> Verdict<u32> {
        self.survived.runs += 1;
        events.iter().try_for_each(|&event| self.perform(event))?;
        self.open()?;
        let changes = self.machine.disk.trace().changes;
        self.machine.heal();
        self.perform(Event::Inject(InjectedFault::Crash {
            crash: self.application.test.crashes[0],
            after: None,
            seed: 0,
        }))?;
        self.open().map(|_| changes)
    }

    fn perform(&mut self, event: Event) -> Verdict {
        match event {
            Event::Inject(injected) => {
                self.transcript.operation(injected);
                injected.inject_into(&self.machine.disk);
                self.machine.disk.take_narration();
            }
            Event::Background(choice) => {
                let db = self.open()?;
                self.transcript.operation(background(choice));
                Machine::run_in_background(&db, choice);
            }
            Event::Step { number, seed } => {
                let db = self.open()?;
                let step = Step {
                    machine: &self.machine,
                    db: &db,
                    number,
                    rng: Rng::with_seed(seed).into(),
                    notes: RefCell::default(),
                };
                let outcome =
                    attempt(&self.machine, || (self.application.workload)(&step, &mut self.state));
                let notes = step.notes.into_inner();
                let colon = if notes.is_empty() { "" } else { ": " };
                self.transcript
                    .operation(format_args!("step {number}{colon}{}", joined(notes, "; ")));
                self.survived.steps += 1;
                outcome.map_err(|error| {
                    format!("step {number} fails while the disk works: {error}")
                })?;
            }
        }
        self.transcript.faults_of(&self.machine.disk);
        Ok(())
    }

    /// The database, recovered and checked if it has crashed.
    fn open(&mut self) -> Verdict<Db> {
        let test = self.application.test;
        let mut opens = 0;
        loop {
            let crashes = self.machine.crashes();
            if let Some((db, _)) = self.db.as_ref().filter(|(_, at_open)| *at_open == crashes) {
                return Ok(db.clone());
            }
            self.db = None;
            opens += 1;
            if opens > FAILED_OPENS_BEFORE_HEALING {
                self.machine.heal();
            }
            self.transcript.operation("open");
            let mut opened = None;
            let outcome = attempt(&self.machine, || {
                let db = self
                    .machine
                    .open_with(test.options.clone(), &Setup::from_seed(self.application.seed))?;
                (test.on_open)(&db).map(|()| opened = Some(db))
            });
            self.transcript.faults_of(&self.machine.disk);
            outcome.map_err(|error| format!("the open fails while the disk works: {error}"))?;
            if let Some(db) =
                opened.as_ref().filter(|_| crashes > 0 && self.machine.crashes() == crashes)
            {
                self.machine.disk.set_calm(true);
                without_panic(|| {
                    (self.application.invariant)(db, &self.state).map_err(|error| error.to_string())
                })
                .map_err(|error| format!("{BROKEN_INVARIANT}: {error}"))?;
                self.machine.disk.set_calm(false);
                self.survived.recoveries += 1;
            }
            self.db = opened.map(|db| (db, crashes));
        }
    }
}

/// Runs the application's code. A panic always counts, but an error only if the disk has given no cause for one.
fn attempt(machine: &Machine, act: impl FnOnce() -> Checked) -> Verdict {
    let failures = machine.disk.trace().failures;
    let outcome = without_panic(|| Ok(act().map_err(|error| error.to_string())))?;
    if machine.disk.trace().failures > failures { Ok(()) } else { outcome }
}

impl fmt::Debug for CrashTest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CrashTest")
            .field("seeds", &self.seeds)
            .field("steps", &self.steps)
            .finish_non_exhaustive()
    }
}

impl Display for Survived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} recoveries, in {} runs with {} steps", self.recoveries, self.runs, self.steps)
    }
}
