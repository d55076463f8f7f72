//! The race on typed rows: structs under a text partition key and a descending time.
//!
//! A [`trial`] loads one [`set`] into one set-up of one [`engine`], and measures every [`cell`] on
//! it. [`race`] runs the trials, and [`standings`] holds widerow against the best peer of each cell.

mod answers;
mod cell;
pub mod chart;
mod encoding;
mod engine;
mod load;
mod race;
mod reads;
mod set;
mod standings;
mod table;
mod trial;

pub use self::race::Race;
pub use self::trial::Trial;

#[cfg(test)]
mod tests;
