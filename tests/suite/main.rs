//! Tests of the public API. They share one binary, so that the suite links once.

#![allow(clippy::unwrap_used, clippy::expect_used, reason = "a panic is how a test fails")]

mod admin;
mod backup;
mod clock;
#[cfg(feature = "cql")]
mod columns;
mod counters;
#[cfg(feature = "cql")]
mod cql;
#[cfg(feature = "sim")]
mod crash_tests;
mod damage;
mod dead_data;
mod dead_ranges;
mod deletes;
mod directory;
mod events;
mod expiry;
mod faults;
mod fixture;
#[cfg(all(feature = "cql", feature = "lab", feature = "models"))]
mod format;
mod get_many;
mod keys;
#[cfg(feature = "lab")]
mod lab;
mod large_rows;
mod layering;
mod load;
mod many_tables;
#[cfg(all(feature = "models", feature = "sim"))]
mod models;
mod optimistic;
#[cfg(all(feature = "models", feature = "sim"))]
mod public_data;
mod read_only;
mod recovery;
mod refusals;
mod resources;
mod rows;
mod scale;
mod serializability;
mod series;
mod shapes;
mod silent_damage;
mod strategies;
mod threads;
mod transactions;
mod versions;

// What `models::built_outside` finds under `crate`.
#[cfg(all(feature = "models", feature = "sim"))]
use widerow::*;
