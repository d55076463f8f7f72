//! `widerow repair`: salvages what is left of a damaged database, and says what is lost.

use std::path::PathBuf;

use anyhow::Result;
use widerow::admin;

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
    let progress = verify::progress("Checking");
    let report = match arguments.past_tear {
        true => admin::repair_past_tear(&arguments.dir, progress)?,
        false => admin::repair(&arguments.dir, progress)?,
    };
    terminal::print(&report)?;
    if report.originals.is_none() { terminal::print("Nothing was changed.") } else { Ok(()) }
}
