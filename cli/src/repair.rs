//! `widerow repair`: salvages what is left of a damaged database, and says what is lost.

use std::path::PathBuf;

use anyhow::Result;
use widerow::admin::RepairOptions;

use crate::{terminal, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Also keep the intact commits past a tear in the log, which the next open would drop
    #[arg(long)]
    past_tear: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options = RepairOptions::new().past_tear(arguments.past_tear);
    let report = options.repair(&arguments.dir, verify::progress("Checking"))?;
    terminal::print(&report)?;
    if report.originals.is_none() { terminal::print("Nothing was changed.") } else { Ok(()) }
}
