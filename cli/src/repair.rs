//! `widerow repair`: salvages what is left of a damaged database, and says what is lost.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use widerow::admin::RepairOptions;

use crate::exit::Finding;
use crate::{terminal, verify};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Also keep the intact commits past a tear in the log, which the next open would set aside
    #[arg(long)]
    past_tear: bool,
    /// Also set the database's time back to the system clock's, after a clock that was ahead
    #[arg(long)]
    reset_time: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let options =
        RepairOptions::new().past_tear(arguments.past_tear).reset_time(arguments.reset_time);
    let report = options.repair(&arguments.dir, verify::progress("Checking"))?;
    terminal::print(&report)?;
    if report.originals.is_none() && !arguments.reset_time {
        terminal::print("Nothing was changed.")?;
    }
    let dir = arguments.dir.display();
    ensure!(!report.has_losses(), Finding::Loss(format!("{dir} is repaired, but has lost data")));
    Ok(())
}
