//! `widerow user`: the file of users and password hashes that `widerow serve --users` reads.

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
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
    encoding::read_file(file)?.parse().with_context(|| file.display().to_string())
}

pub fn run(Arguments { file, name, remove }: &Arguments) -> Result<()> {
    let mut users = if file.exists() || *remove { read(file)? } else { Users::default() };
    match remove {
        true => ensure!(users.remove(name), "{} has no user {name}", file.display()),
        false => users.set(name, &password()?)?,
    }
    replace(file, &users).with_context(|| format!("cannot write {}", file.display()))?;
    terminal::tell("Saved. A server reads the file when it starts.");
    Ok(())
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

/// Whole or not at all. A new file is for its owner alone.
fn replace(file: &Path, users: &Users) -> Result<()> {
    let file = fs::canonicalize(file).or_else(|_| std::path::absolute(file))?;
    let mut fresh = tempfile::NamedTempFile::new_in(file.parent().context("it is no file")?)?;
    if let Ok(old) = fs::metadata(&file) {
        fresh.as_file().set_permissions(old.permissions())?;
    }
    write!(fresh, "{users}")?;
    fresh.as_file().sync_all()?;
    Ok(fresh.persist(file).map(drop)?)
}
