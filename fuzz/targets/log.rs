//! Replays a log segment of any bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::sim::Format;
use widerow_fuzz::{feed, seed_format};

fuzz_target!(init: seed_format("log", Format::Log), |bytes: &[u8]| feed(Format::Log, bytes));
