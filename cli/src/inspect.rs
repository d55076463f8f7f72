//! `widerow inspect`: prints a log, an SSTable or a manifest for people.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use widerow::admin;

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// A file of a database, or its directory for the manifest
    path: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let shown = admin::inspect(&arguments.path, |line| anyhow::Ok(writeln!(out, "{line}")?));
    let damaged = match shown.and_then(|damaged| Ok(out.flush().map(|()| damaged)?)) {
        Ok(damaged) => damaged,
        Err(error) => {
            let unwritten = Err(error.downcast::<io::Error>()?);
            return terminal::ignore_closed_pipe(unwritten).context("cannot write the result");
        }
    };
    let places = terminal::counted(damaged, "place");
    ensure!(damaged == 0, "{} is damaged in {places}", arguments.path.display());
    Ok(())
}
