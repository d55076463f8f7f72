//! Sizes and times as people type them.

use std::time::Duration;

use anyhow::{Context, Result};

pub fn size(text: &str) -> Result<u64> {
    parse_size::parse_size(text).ok().context("a size is a number of bytes, such as 100 or 8MiB")
}

pub fn time(text: &str) -> Result<Duration> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    Ok(time.context("give a time with its unit, such as 60s, 5m or 2h. It must be above zero, and days are given in hours")?.unsigned_abs())
}
