//! `widerow dump`: a whole database as CQL. Another process may be writing to it meanwhile.

use std::path::PathBuf;

use anyhow::Result;

use crate::{database, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    database::close_after(database::open_read_only(&arguments.dir)?, |db| {
        terminal::stream(|out| {
            db.dump()?.try_for_each(|statement| Ok(writeln!(out, "{}", statement?)?))
        })
    })
}
