//! The fuzzer's public face: check a history, and explain one that fails.

use std::fmt;

use super::coverage::Coverage;
use super::disk::Crash;
use super::draw::Draw;
use super::generate::Weather;
use super::history::{History, Op, Strike};
use super::run::{Report, run};
use super::shrink::shrink;

const SHORT_HISTORY_OPS: usize = 24;

#[derive(Clone)]
pub(super) enum Subject {
    Engine(History),
    #[cfg(feature = "lab")]
    BTree(super::BTreeHistory),
}

/// A history in which the engine, or the B-tree, did wrong. It prints as that history and what happened.
#[derive(Clone)]
pub struct Failure {
    subject: Subject,
    position: usize,
    what: String,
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
        crash_in_each_call(seed, Self::generate, |history, strike| {
            let ops = strike.map(Op::Strike).into_iter().chain(history.ops.iter().cloned());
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

impl Report {
    pub(super) fn passed(mut self, subject: impl FnOnce() -> Subject) -> Result<Self, Failure> {
        match self.violation.take() {
            Some((position, what)) => Err(Failure { subject: subject(), position, what }),
            None => Ok(self),
        }
    }
}

/// `run` puts the strike, if there is one, before the history's first operation.
pub(super) fn crash_in_each_call<H>(
    seed: u64,
    generate: fn(Draw<'_>, Weather, usize) -> H,
    run: fn(&H, Option<Strike>) -> Result<Report, Failure>,
) -> Result<Coverage, Failure> {
    let mut draw = Draw::seeded(seed);
    let weather = draw.pick(&[Weather::Calm, Weather::Faults]);
    let history = generate(draw, weather, SHORT_HISTORY_OPS);
    let Report { mut coverage, trace, .. } = run(&history, None)?;
    let mut tears = Draw::seeded(!seed);
    for change in 0..trace.changes {
        for crash in [Crash::Kill, Crash::PowerCut] {
            let strike = Strike::Crash { crash, after: Some(change), seed: tears.word() };
            coverage += run(&history, Some(strike))?.coverage;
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
        };
        shrunk.unwrap_or(self)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, position, what } = self;
        let (history, len): (&dyn fmt::Display, _) = match subject {
            Subject::Engine(history) => (history, history.ops.len()),
            #[cfg(feature = "lab")]
            Subject::BTree(history) => (history, history.len()),
        };
        if *position < len {
            write!(f, "{history}At operation {}: {what}", position + 1)
        } else {
            write!(f, "{history}At the end (check, sync, power cut, check): {what}")
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{self}")
    }
}

impl std::error::Error for Failure {}
