//! `widerow compact`: merges each table's files into one run, and says what that gained.

use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use widerow::Db;
use widerow::stats::TableStats;

use crate::terminal::{counted, printable};
use crate::{database, names, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Compact this table alone
    table: Option<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let db = database::open(&arguments.dir)?;
    terminal::print(database::close_after(db, |db| compact(db, arguments.table.as_deref()))?)
}

fn compact(db: &Db, only: Option<&str>) -> Result<String> {
    let only = only.map(|typed| database::table(db, typed)).transpose()?;
    let _spinner = terminal::spinner("Compacting");
    let before = db.stats().tables;
    match &only {
        Some(table) => table.compact()?,
        None => db.compact()?,
    }
    let lines: Vec<_> = (before.iter().zip(&db.stats().tables))
        .filter(|(table, _)| only.as_ref().is_none_or(|only| only.name() == table.name))
        .map(|(before, after)| {
            let name = names::quote_table(&before.name);
            format!("Compacted {} from {} to {}.", printable(&name), size(before), size(after))
        })
        .collect();
    Ok(if lines.is_empty() { "There are no tables.".to_owned() } else { lines.join("\n") })
}

fn size(table: &TableStats) -> String {
    let runs = counted(table.runs.len() as u64, "run");
    format!("{} in {runs}", HumanBytes(table.usage.space.sstable_bytes))
}
