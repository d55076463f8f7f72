//! A simulated disk that crashes and fails, and the fuzzer that runs on it. Needs the feature `sim`.
//!
//! `kill -9` cannot find a missing sync, since the page cache outlives the process. A [`Machine`]
//! can: it loses whatever was not synced, tears sectors, fails any call and lets files rot. A [`CrashTest`] runs
//! your own application on one, and finds the shortest run that breaks its invariant.
//!
//! A [`History`] tests widerow itself against a plain model, and is what `widerow fuzz` runs.
//! `docs/fuzzing.md` lists what it checks.
//!
//! ```
//! let coverage = widerow::sim::History::from_seed(7).check().map_err(|failure| failure.shrink())?;
//! println!("{coverage}");
//! # Ok::<(), widerow::sim::Failure>(())
//! ```
//!
//! A seed replays exactly within one release of widerow. What it generates, and which call a count
//! leads to, may change with any release. So loop over seeds, and keep no single one as a test.

#[cfg(feature = "lab")]
mod btree;
mod coverage;
mod crash_test;
mod disk;
mod draw;
mod fit;
mod formats;
mod fuzz;
mod generate;
mod history;
mod layout;
mod machine;
mod model;
mod oracle;
mod run;
mod shrink;
#[cfg(test)]
mod tests;
mod transcript;
mod values;
mod words;

#[cfg(feature = "lab")]
pub use btree::BTreeHistory;
pub use coverage::Coverage;
pub use crash_test::{Checked, CrashTest, Step, Survived};
#[cfg(all(test, feature = "lab"))]
pub(crate) use disk::Disk;
pub use disk::{Crash, Fault, Lasting, Rot};
pub use formats::Format;
pub use fuzz::Failure;
pub use history::History;
pub use machine::Machine;

#[cfg(feature = "server")]
pub use crate::server::loopback::Wire;
