//! Sizes as people type them.

use anyhow::{Context, Result};

pub fn parse(text: &str) -> Result<u64> {
    parse_size::parse_size(text).ok().context("a size is a number of bytes, such as 100 or 8MiB")
}
