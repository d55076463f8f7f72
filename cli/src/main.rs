//! The `widerow` program: its commands, and how it ends.
//!
//! Each command is a module of its name, with its `Arguments` and its `run`.
//!
//! Results go to standard output; progress, warnings and errors to standard error.

mod amounts;
mod backup;
mod compact;
mod cql;
mod database;
mod dump;
mod encoding;
mod exit;
mod export;
mod flush;
mod formula;
mod fuzz;
mod grid;
mod import;
mod inspect;
mod lab;
mod names;
mod repair;
mod rows;
mod serve;
mod stats;
mod terminal;
mod user;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tracing::level_filters::LevelFilter;

/// Query, serve, load and inspect a widerow database.
#[derive(Parser)]
#[command(name = "widerow", version)]
enum Command {
    /// Run CQL statements or a shell for them; CREATE makes the database if there is none
    Cql(cql::Arguments),
    /// Serve the database to Cassandra's drivers and cqlsh, creating it if there is none
    Serve(Box<serve::Arguments>),
    /// Set the password of a user of `serve`, or remove the user
    User(user::Arguments),
    /// Load a CSV or JSON file into a table; with --key, the table and the database are created if missing
    Import(import::Arguments),
    /// Print a table as CSV or JSON that `import` reads back
    Export(export::Arguments),
    /// Print CQL that rebuilds the database, here or in Cassandra
    Dump(dump::Arguments),
    /// Show write, read and space amplification, by cause
    Stats(stats::Arguments),
    /// Write whatever is only in the log to sorted files
    Flush(flush::Arguments),
    /// Merge each table's files into one sorted run, dropping dead data
    Compact(compact::Arguments),
    /// Make a consistent copy, even while another process writes
    Backup(backup::Arguments),
    /// Check every checksum and invariant, changing nothing
    Verify(verify::Arguments),
    /// Salvage what is left of a damaged database, keeping the originals
    Repair(repair::Arguments),
    /// Print a log, an SSTable or a manifest for people to read
    Inspect(inspect::Arguments),
    /// Measure every compaction strategy and a B-tree on one workload
    Lab(Box<lab::Arguments>),
    /// Crash a simulated database at random, and check each recovery against a model
    Fuzz(fuzz::Arguments),
}

fn main() -> ExitCode {
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::tell(format_args!("error: {error:#}"));
            exit::status_of(&error)
        }
    }
}

fn run(command: Command) -> Result<()> {
    terminal::log_up_to(match &command {
        Command::Serve(arguments) => arguments.log,
        // The faults that they report are simulated.
        Command::Fuzz(_) => LevelFilter::OFF,
        _ => LevelFilter::WARN,
    });
    match command {
        Command::Cql(arguments) => cql::run(&arguments),
        Command::Serve(arguments) => serve::run(&arguments),
        Command::User(arguments) => user::run(&arguments),
        Command::Import(arguments) => import::run(&arguments),
        Command::Export(arguments) => export::run(&arguments),
        Command::Dump(arguments) => dump::run(&arguments),
        Command::Stats(arguments) => stats::run(&arguments),
        Command::Flush(arguments) => flush::run(&arguments),
        Command::Compact(arguments) => compact::run(&arguments),
        Command::Backup(arguments) => backup::run(&arguments),
        Command::Verify(arguments) => verify::run(&arguments),
        Command::Repair(arguments) => repair::run(&arguments),
        Command::Inspect(arguments) => inspect::run(&arguments),
        Command::Lab(arguments) => lab::run(&arguments),
        Command::Fuzz(arguments) => fuzz::run(&arguments),
    }
}
