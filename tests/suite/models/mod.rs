//! The views, held against brute-force models on random input, through crashes, and on real data.

mod cache;
mod collections;
mod documents;
mod graph;
mod key_value;
mod opening;
mod places;
mod real_data;
mod social;
mod time_series;
mod trial;

/// The views' source, built as another crate would build it, so that it can use the public API alone.
#[path = "../../../src/models/mod.rs"]
#[allow(dead_code, unused_imports, clippy::all)]
mod built_outside;
