//! `widerow inspect`: prints a log, an SSTable or a manifest for people.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use widerow::admin;

use crate::exit::Finding;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of a database, or its directory for the manifest
    path: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut damaged = 0;
    terminal::stream(|out| {
        damaged = admin::inspect(&arguments.path, |line| anyhow::Ok(writeln!(out, "{line}")?))?;
        Ok(())
    })?;
    let places = terminal::counted(damaged, "place");
    let path = arguments.path.display();
    ensure!(damaged == 0, Finding::Damage(format!("{path} is damaged in {places}")));
    Ok(())
}
