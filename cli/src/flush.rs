//! `widerow flush`: moves to SSTables what a process that died has left in the log.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;

use crate::{database, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let spinner = terminal::spinner("Flushing");
    let bytes = database::close_after(database::open(&arguments.dir)?, |db| {
        db.flush()?;
        Ok(HumanBytes(db.stats().total.space.sstable_bytes))
    })?;
    drop(spinner);
    terminal::print(format_args!("Flushed: the log is empty, and SSTables hold {bytes}."))
}
