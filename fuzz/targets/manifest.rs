//! Opens and uses a database whose manifest is any bytes.

#![no_main]

use libfuzzer_sys::fuzz_target;
use widerow::sim::Format;
use widerow_fuzz::{feed, seed_format};

fuzz_target!(init: seed_format("manifest", Format::Manifest), |bytes: &[u8]| feed(Format::Manifest, bytes));
