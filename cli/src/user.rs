//! `widerow user`: the file of users and password hashes that `widerow serve --users` reads.

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use widerow::server::Users;

use crate::{encoding, terminal};

/// Far more than any password that is taken.
const MAX_INPUT_BYTES: u64 = 16 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// The file of users, which is created if there is none
    file: PathBuf,
    /// The user's name. The password is asked for, or read from standard input
    name: String,
    /// Remove the user
    #[arg(long)]
    remove: bool,
}

pub fn read(file: &Path) -> Result<Users> {
    parse(&encoding::read_file(file)?, file)
}

fn parse(text: &str, file: &Path) -> Result<Users> {
    text.parse().with_context(|| file.display().to_string())
}

pub fn run(Arguments { file, name, remove }: &Arguments) -> Result<()> {
    let old = if file.exists() || *remove { encoding::read_file(file)? } else { String::new() };
    let is_known = parse(&old, file)?.remove(name);
    let mut changed = Users::default();
    match remove {
        true => ensure!(is_known, "{} has no user {name}", file.display()),
        false => changed.set(name, &password()?)?,
    }
    let new = with_line(&old, name, &changed.to_string());
    replace(file, &new).with_context(|| format!("cannot write {}", file.display()))?;
    terminal::tell("Saved. A server reads the file when it starts.");
    Ok(())
}

/// `text` with `line` in place of the user's own, or else at its end. Comments stay where they are.
fn with_line(text: &str, name: &str, line: &str) -> String {
    let mut lines = Vec::from_iter(text.lines().map(|line| format!("{line}\n")));
    let is_own =
        |line: &&mut String| line.split_once(':').is_some_and(|(own, _)| own.trim() == name);
    match lines.iter_mut().find(is_own) {
        Some(own) => line.clone_into(own),
        None => lines.push(line.to_owned()),
    }
    lines.concat()
}

fn password() -> Result<String> {
    if !io::stdin().is_terminal() {
        let line = encoding::read_text(io::stdin().take(MAX_INPUT_BYTES))?;
        let line = line.trim_end_matches(['\r', '\n']);
        ensure!(!line.contains(['\r', '\n']), "expected a password on one line, and found more");
        return Ok(line.to_owned());
    }
    let password = rpassword::prompt_password("Password: ")?;
    ensure!(password == rpassword::prompt_password("Again: ")?, "the two passwords differ");
    Ok(password)
}

/// Whole or not at all. A new file is for its owner alone, and any other keeps its owner and mode.
fn replace(file: &Path, text: &str) -> Result<()> {
    let file = fs::canonicalize(file).or_else(|_| std::path::absolute(file))?;
    let directory = file.parent().context("it is no file")?;
    let mut fresh = tempfile::NamedTempFile::new_in(directory)?;
    if let Ok(old) = fs::metadata(&file) {
        // A file that root took over would lock out the server that runs as its owner.
        fchown(&fresh, Some(old.uid()), Some(old.gid())).context("cannot keep its owner")?;
        fresh.as_file().set_permissions(old.permissions())?;
    }
    fresh.write_all(text.as_bytes())?;
    fresh.as_file().sync_all()?;
    fresh.persist(&file)?;
    // Or a power cut could bring back a password that was changed.
    Ok(fs::File::open(directory)?.sync_all()?)
}
