//! Decodes and merges keys and rows of any bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::sim::Format;
use widerow_fuzz::{feed, seed_format};

fuzz_target!(init: seed_format("row", Format::Row), |bytes: &[u8]| feed(Format::Row, bytes));
