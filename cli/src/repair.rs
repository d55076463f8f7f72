//! `widerow repair`: salvages what is left of a damaged database, and says what is lost.

use std::path::PathBuf;

use anyhow::Result;
use widerow::admin;

use crate::{terminal, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let report = admin::repair(&arguments.dir, verify::progress("Checking"))?;
    terminal::print(&report)?;
    if report.originals.is_none() { terminal::print("Nothing was changed.") } else { Ok(()) }
}
