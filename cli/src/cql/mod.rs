//! `widerow cql`: runs a script, or on a terminal a shell, and prints what statements return.
//!
//! A whole script is parsed before the database is opened, so a syntax error changes nothing.

mod completion;
mod connection;
mod runner;
mod shell;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::Result;
use widerow::cql::Script;

use self::connection::Connection;
use self::runner::{Printing, Runner};
use crate::{encoding, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Run these statements [default: those on standard input, or on a terminal a shell]
    #[arg(short, long, value_name = "STATEMENTS", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run the statements in this file, or for - those on standard input
    #[arg(short, long, conflicts_with = "execute")]
    file: Option<PathBuf>,
    #[command(flatten)]
    printing: Printing,
    /// Refuse statements that write, as happens anyway while another process has the database open
    #[arg(long)]
    read_only: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let path = arguments.file.as_deref().filter(|&path| path != Path::new("-"));
    let in_file = |error: anyhow::Error| match path {
        Some(path) => error.context(path.display().to_string()),
        None => error,
    };
    let connection = Connection::new(arguments.dir.clone(), !arguments.read_only);
    let text = match (&arguments.execute, path) {
        (Some(statements), _) => statements.clone(),
        (None, Some(path)) => encoding::read_file(path)?,
        (None, None) if arguments.file.is_none() && io::stdin().is_terminal() => {
            return connection.close_after(|connection| shell::run(connection, arguments.printing));
        }
        (None, None) => encoding::read_text(io::stdin())?,
    };
    let script = Script::parse(&text).map_err(|error| in_file(error.into()))?;
    if script.statements().next().is_none() {
        terminal::tell("warning: there are no statements to run");
        return Ok(());
    }
    connection.close_after(|connection| {
        let mut runner = Runner::new(connection, script, arguments.printing)?;
        script.statements().try_for_each(|statement| runner.run(&statement)).map_err(in_file)
    })
}
