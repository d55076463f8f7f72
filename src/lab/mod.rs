//! The amplification lab: plays one workload to several engines under one set of counters.
//!
//! ```
//! use widerow::compaction::{Leveled, SizeTiered};
//! use widerow::lab::{Contender, Lab, Workload};
//!
//! let workload = Workload::named("ycsb-a", Some(1000))?;
//! let among = [Contender::new(Leveled::default()), Contender::new(SizeTiered::default())];
//! let comparison = Lab::new().run(&workload, &among)?;
//! for engine in &comparison.engines {
//!     println!("{} writes each byte {:.1} times", engine.name, engine.write_amplification);
//! }
//! # Ok::<(), widerow::lab::Failure>(())
//! ```
//!
//! A [`Lab`] takes [`Contender`]s and a [`Script`], which is a [`Workload`] or a list of your own
//! operations. [`Lab::run`] measures a [`Comparison`], with an [`Outcome`] for each contender.
//! [`Lab::predict`] works out a [`Forecast`], with a [`Prediction`] for each.
//!
//! An experiment fails unless all engines that keep their data give the same answers, and each one's
//! compaction comes to rest.

mod advice;
mod contender;
mod failure;
mod outcome;
mod predict;
mod report;
mod runner;
mod script;
mod store;
mod sweep;
mod trial;
mod words;
mod workload;

pub use advice::Advice;
pub use contender::Contender;
pub use failure::Failure;
pub use outcome::{Comparison, Counters, Latency, Level, Outcome, PhaseOutcome, Sample};
pub use predict::{Forecast, Prediction};
pub use runner::{Lab, Pace, Progress};
pub use script::{Columns, Operation, Outline, RowId, Script};
pub use sweep::Sweep;
pub use workload::{Keys, Mix, Phase, Skew, Workload};

pub use crate::btree::{BTree, BTreeOptions, BTreeScan};
