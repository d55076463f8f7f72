//! A simulated disk that crashes and fails, and the fuzzer that runs on it. Needs the feature `sim`.
//!
//! `kill -9` cannot find a missing sync, since the page cache outlives the process. A [`Machine`]
//! can: it loses whatever was not synced, tears sectors, fails any call and lets files rot. Use one to
//! test how your own application recovers, as `examples/crash_test.rs` does.
//!
//! A [`History`] tests widerow itself, and is what `widerow fuzz` runs. Against a plain model, it
//! checks that:
//!
//! - every get, scan and snapshot is right, under any options and any schedule of compactions;
//! - a recovered state is a prefix of the commits, with each that was acknowledged at the
//!   [`Durability`](crate::Durability) which the crash respects;
//! - a batch is whole or absent, and so is a write that reported an error;
//! - what one open has shown is never lost;
//! - a read-only open, beside the writer or after a crash, shows a state that the database was in
//!   during the open, and changes no file;
//! - a backup is whole, or after a crash or a fault is no database at all;
//! - a call fails only while the disk does, and a full disk can still be opened and read;
//! - with damaged files, each call gives the right answer or reports corruption;
//! - time never runs back past a commit or a close, no file is left behind, and nothing panics.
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
mod disk;
mod draw;
mod fit;
mod formats;
mod fuzz;
mod generate;
mod history;
mod machine;
mod model;
mod oracle;
mod run;
mod shrink;
#[cfg(test)]
mod tests;
mod values;

#[cfg(feature = "lab")]
pub use btree::BTreeHistory;
pub use coverage::Coverage;
#[cfg(all(test, feature = "lab"))]
pub(crate) use disk::Disk;
pub use disk::{Crash, Fault, Lasting, Rot};
pub use formats::Format;
pub use fuzz::Failure;
pub use history::History;
pub use machine::Machine;

#[cfg(all(feature = "server", feature = "sim"))]
pub use crate::server::unplugged::Wire;
