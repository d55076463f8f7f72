//! `widerow cql`: runs a script, or on a terminal a shell, and prints what statements return.
//!
//! A whole script is parsed before the database is opened, so a syntax error changes nothing.

mod completion;
mod csv;
mod print;
mod shell;
mod table;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use widerow::cql::{Script, Session, Statement};
use widerow::{Db, ErrorKind};

pub use self::csv::print as print_csv;
use self::print::Printing;
pub use self::print::columns_of;
use crate::{database, encoding, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Run these statements [default: those on standard input, or on a terminal a shell]
    #[arg(short, long, value_name = "STATEMENTS", allow_hyphen_values = true)]
    execute: Option<String>,
    /// Run the statements in this file
    #[arg(short, long, conflicts_with = "execute")]
    file: Option<PathBuf>,
    #[command(flatten)]
    printing: Printing,
    /// Change no file and take no lock, as happens anyway while another process has the database open
    #[arg(long)]
    read_only: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let path = arguments.file.as_deref().filter(|&path| path != Path::new("-"));
    let in_file = |error: anyhow::Error| match path {
        Some(path) => error.context(path.display().to_string()),
        None => error,
    };
    let text = match (&arguments.execute, path) {
        (Some(statements), _) => statements.clone(),
        (None, Some(path)) => encoding::read_file(path)?,
        (None, None) if arguments.file.is_none() && io::stdin().is_terminal() => {
            return database::close_after(arguments.open()?, |db| shell::run(db, arguments));
        }
        (None, None) => encoding::read_text(io::stdin())?,
    };
    let script = Script::parse(&text).map_err(|error| in_file(error.into()))?;
    if script.statements().next().is_none() {
        terminal::tell("warning: there are no statements to run");
    }
    database::close_after(arguments.open()?, |db| {
        let mut session = db.session();
        script
            .statements()
            .try_for_each(|one| arguments.run_one(&mut session, &one, arguments.printing))
    })
}

impl Arguments {
    fn open(&self) -> Result<Db> {
        match self.read_only {
            true => database::open_read_only(&self.dir),
            false => database::open_or_share(&self.dir),
        }
    }

    fn run_one(&self, session: &mut Session, statement: &Statement, how: Printing) -> Result<()> {
        let (line, dir) = (statement.line(), self.dir.display());
        print::run(session, statement, how).map_err(|error| {
            match error.downcast_ref().map(widerow::Error::kind) {
                Some(ErrorKind::ReadOnly) if !self.read_only => anyhow!(
                    "line {line}: the database {dir} is in use by another process, so it can only be read"
                ),
                // The library's errors name their line themselves.
                Some(_) => error,
                None => error.context(format!("line {line}")),
            }
        })
    }
}
