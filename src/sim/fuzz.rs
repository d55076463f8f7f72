//! The fuzzer's public face: check a history, and explain one that fails.

use std::fmt;

use super::coverage::Coverage;
use super::disk::Crash;
use super::draw::Draw;
use super::generate::FaultProfile;
use super::history::{History, InjectedFault, Op};
use super::run::{Report, run, transcript_of};
use super::shrink::shrink;

const SHORT_HISTORY_OPS: usize = 24;

#[derive(Clone)]
pub(super) enum Subject {
    Engine(History),
    #[cfg(feature = "lab")]
    BTree(super::BTreeHistory),
    /// A run of a [`CrashTest`](super::CrashTest), shrunk already, in words.
    Application(String),
}

/// A run that broke a promise. It prints as its operations and faults, and then what was expected and found.
#[derive(Clone)]
pub struct Failure {
    pub(super) subject: Subject,
    pub(super) position: usize,
    pub(super) what: String,
}

impl History {
    /// Runs it on a simulated machine, and compares every answer and every recovery with a model.
    /// A panic in the engine is a [`Failure`] too.
    pub fn check(&self) -> Result<Coverage, Failure> {
        self.report().map(|report| report.coverage)
    }

    /// Takes a seed's short history, and checks it again for each of its calls that change the disk,
    /// with a kill and then with a power cut in that call.
    pub fn crash_everywhere(seed: u64) -> Result<Coverage, Failure> {
        crash_in_each_call(seed, Self::generate, |history, injected| {
            let ops = injected.map(Op::Inject).into_iter().chain(history.ops.iter().cloned());
            Self { ops: ops.collect() }.report()
        })
    }

    fn report(&self) -> Result<Report, Failure> {
        run(self).passed(|| Subject::Engine(self.clone()))
    }

    /// The failure of the smallest history that can be made of its operations up to `position`.
    fn shrunk(&self, position: usize) -> Option<Failure> {
        let ops = self.ops.iter().take(position + 1).cloned().collect();
        let fails = |ops: &[Op]| Self { ops: ops.to_vec() }.check().is_err();
        Self { ops: shrink(ops, fails) }.check().err()
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        transcript_of(self).fmt(f)
    }
}

impl Report {
    pub(super) fn passed(mut self, subject: impl FnOnce() -> Subject) -> Result<Self, Failure> {
        match self.violation.take() {
            Some((position, what)) => Err(Failure { subject: subject(), position, what }),
            None => Ok(self),
        }
    }
}

/// `run` puts the injected fault, if there is one, before the history's first operation.
pub(super) fn crash_in_each_call<H>(
    seed: u64,
    generate: fn(Draw<'_>, FaultProfile, usize) -> H,
    run: fn(&H, Option<InjectedFault>) -> Result<Report, Failure>,
) -> Result<Coverage, Failure> {
    let mut draw = Draw::seeded(seed);
    let profile = draw.pick(&[FaultProfile::Calm, FaultProfile::Faults]);
    let history = generate(draw, profile, SHORT_HISTORY_OPS);
    let Report { mut coverage, trace, .. } = run(&history, None)?;
    let mut tears = Draw::seeded(!seed);
    for change in 0..trace.changes {
        for crash in [Crash::Kill, Crash::PowerCut] {
            let injected = InjectedFault::Crash { crash, after: Some(change), seed: tears.word() };
            coverage += run(&history, Some(injected))?.coverage;
        }
    }
    Ok(coverage)
}

impl Failure {
    /// A failure with as few and as plain operations as can be found. It runs thousands of histories.
    #[must_use]
    pub fn shrink(self) -> Self {
        let shrunk = match &self.subject {
            Subject::Engine(history) => history.shrunk(self.position),
            #[cfg(feature = "lab")]
            Subject::BTree(history) => history.shrunk(self.position),
            Subject::Application(_) => None,
        };
        shrunk.unwrap_or(self)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subject {
            Subject::Engine(history) => history.fmt(f),
            #[cfg(feature = "lab")]
            Subject::BTree(history) => history.fmt(f),
            Subject::Application(run) => run.fmt(f),
        }?;
        write!(f, "FAILED: {}", self.what)
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}
