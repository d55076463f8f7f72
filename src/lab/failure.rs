//! Why an experiment gave no result.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;

use crate::error::Error;

/// Why an experiment gave no result. Its files are removed all the same.
#[derive(Debug)]
#[non_exhaustive]
pub enum Failure {
    /// A setting makes no sense or is past its limit. Nothing was run.
    Refused(String),
    /// An engine reported an error.
    #[non_exhaustive]
    Engine {
        /// Its name.
        engine: String,
        /// The error.
        error: Error,
    },
    /// Two engines that both keep all data answered differently.
    #[non_exhaustive]
    Disagreement {
        /// Their names.
        engines: [String; 2],
        /// The operations, counted from 1, among which the first difference lies. `None` if all
        /// reads agreed, and the rows that remained did not.
        operations: Option<RangeInclusive<u64>>,
    },
    /// Compaction never finished, so the figures would flatter the strategy.
    #[non_exhaustive]
    Unsettled {
        /// The engine's name.
        engine: String,
        /// What was left to do.
        reason: String,
    },
    /// A [`Script`](super::Script) could not give its operations.
    Script(Box<dyn std::error::Error + Send + Sync>),
    /// The callback of [`Lab::run_with_progress`](super::Lab::run_with_progress) asked to stop.
    Interrupted,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => f.write_str(reason),
            Self::Engine { engine, error } => write!(f, "{engine} failed: {error}"),
            Self::Disagreement { engines: [a, b], operations: Some(among) } => write!(
                f,
                "{a} and {b} gave different answers, first among operations {} to {}",
                among.start(),
                among.end()
            ),
            Self::Disagreement { engines: [a, b], operations: None } => {
                write!(f, "{a} and {b} hold different rows after the same operations")
            }
            Self::Unsettled { engine, reason } => {
                write!(f, "compaction did not settle under {engine}: {reason}")
            }
            Self::Script(error) => write!(f, "{error:#}"),
            Self::Interrupted => f.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Failure {}

/// Refuses the experiment, with a message, unless a condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::lab::Failure::Refused(format!($($message)+)));
        }
    };
}

pub(super) use require;
