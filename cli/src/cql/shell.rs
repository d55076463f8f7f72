//! The shell: reads statements from a terminal until it is told to stop.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Completer, CompletionType, Config, Editor, Helper, Highlighter, Hinter};
use signal_hook::consts::SIGINT;
use widerow::cql::Script;

use super::completion::Names;
use super::connection::Connection;
use super::runner::{Printing, Runner};
use crate::terminal;

const HISTORY_FILE: &str = ".widerow_history";
const HISTORY_ENTRIES: usize = 2000;
const HELP: &str = "\
A statement ends with ; and may take several lines. DESCRIBE TABLES; lists the tables.

  TRACING ON, TRACING OFF   Show what each query touched
  EXIT, QUIT, Ctrl-D        Leave
  Tab                       Complete a keyword, a table or a column
  Up, Ctrl-R                Go back to an earlier statement, or search for one
  Ctrl-C                    Cancel the query, or what has been typed";

/// What the shell itself understands, with or without a semicolon.
enum Command {
    Exit,
    Help,
    Tracing(bool),
}

impl Command {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches(';').to_lowercase();
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            ["exit" | "quit"] => Some(Self::Exit),
            ["help" | "?"] => Some(Self::Help),
            ["tracing", state @ ("on" | "off")] => Some(Self::Tracing(state == "on")),
            _ => None,
        }
    }
}

#[derive(Helper, Completer, Hinter, Highlighter)]
struct Assistant {
    #[rustyline(Completer)]
    names: Names,
}

impl Validator for Assistant {
    fn validate(&self, typed: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        Ok(match parts_of(typed.input()).pop().is_none_or(Script::is_complete) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

pub fn run(connection: &mut Connection, mut printing: Printing) -> Result<()> {
    connection.open_if_present()?;
    let config = Config::builder()
        .behavior(rustyline::Behavior::PreferTerm)
        .completion_type(CompletionType::List)
        .history_ignore_space(true)
        .max_history_size(HISTORY_ENTRIES)?;
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config.build())?;
    let mut history = std::env::home_dir().map(|home| home.join(HISTORY_FILE));
    if let Some(path) = &history {
        // The file is missing until a first statement is kept.
        _ = editor.load_history(path);
    }
    terminal::tell(format_args!("widerow {}. Type HELP for help.", env!("CARGO_PKG_VERSION")));
    loop {
        let (db, keyspace) = connection.current().unzip();
        let keyspace = keyspace.unwrap_or("main");
        editor.set_helper(Some(Assistant { names: Names::new(db, keyspace) }));
        let text = match editor.readline(&format!("{keyspace}> ")) {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            text => text.context("cannot read from the terminal")?,
        };
        if editor.add_history_entry(&text)?
            && let Some(Err(error)) = history.as_ref().map(|path| editor.append_history(path))
        {
            terminal::tell(format_args!(
                "warning: cannot keep the history in ~/{HISTORY_FILE}: {error}"
            ));
            history = None;
        }
        for part in parts_of(&text) {
            match Command::parse(part) {
                Some(Command::Exit) => return Ok(()),
                Some(Command::Help) => terminal::tell(HELP),
                Some(Command::Tracing(is_on)) => printing.trace = is_on,
                None => {
                    if let Err(error) = run_typed(part, connection, printing) {
                        terminal::tell(format_args!("error: {error:#}"));
                        break;
                    }
                }
            }
        }
    }
}

/// Splits what was pasted at once into scripts and the shell's commands. A command takes a whole line.
fn parts_of(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n') {
        if Command::parse(line).is_some() && Script::is_complete(&text[start..end]) {
            parts.extend([&text[start..end], line]);
            start = end + line.len();
        }
        end += line.len();
    }
    parts.push(&text[start..]);
    parts
}

fn run_typed(text: &str, connection: &mut Connection, printing: Printing) -> Result<()> {
    let script = Script::parse(text)?;
    if script.statements().next().is_none() {
        return Ok(());
    }
    let mut runner = Runner::new(connection, script, printing)?;
    let interrupter = runner.session.interrupter().clone();
    interrupter.reset();
    let handler = signal_hook::flag::register(SIGINT, interrupter.flag().clone())?;
    let outcome = script.statements().try_for_each(|statement| {
        ensure!(!interrupter.is_interrupted(), "interrupted before line {}", statement.line());
        let start = Instant::now();
        runner.run(&statement)?;
        terminal::tell(format_args!("Time: {:.3} ms", start.elapsed().as_secs_f64() * 1e3));
        Ok(())
    });
    signal_hook::low_level::unregister(handler);
    outcome
}
