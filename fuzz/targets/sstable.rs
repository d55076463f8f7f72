//! Reads and compacts an SSTable of any bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::sim::Format;
use widerow_fuzz::{feed, seed_format};

fuzz_target!(init: seed_format("sstable", Format::SsTable), |bytes: &[u8]| feed(Format::SsTable, bytes));
