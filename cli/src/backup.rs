//! `widerow backup`: copies a database, which another process may be writing.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;

use crate::{database, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// A new or empty directory for the copy
    dest: PathBuf,
}

pub fn run(Arguments { dir, dest }: &Arguments) -> Result<()> {
    let spinner = terminal::spinner("Backing up");
    let made = database::close_after(database::open_read_only(dir)?, |db| Ok(db.backup(dest)?))?;
    drop(spinner);
    let (written, linked) = (HumanBytes(made.written_bytes), HumanBytes(made.linked_bytes));
    let dest = dest.display();
    terminal::print(format_args!("Backed up to {dest}: {written} written, {linked} hard-linked."))
}
