//! A scratch directory to run the program in. The database is always `db`.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox in which `statements` have run.
    pub fn after(statements: &str) -> Self {
        let sandbox = Self::new();
        sandbox.cql(statements).succeeds();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_widerow"));
        command.args(arguments).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.pipe("", arguments)
    }

    pub fn pipe(&self, input: &str, arguments: &[&str]) -> Outcome {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn cql(&self, statements: &str) -> Outcome {
        self.run(&["cql", "db", "-e", statements])
    }

    /// Imports `csv` into table `t`.
    pub fn import(&self, csv: impl AsRef<[u8]>, options: &[&str]) -> Outcome {
        self.write("in.csv", csv);
        self.run(&[&["import", "db", "t", "in.csv"], options].concat())
    }

    #[track_caller]
    pub fn print(&self, format: &str, query: &str) -> String {
        self.run(&["cql", "db", "--format", format, "-e", query]).succeeds().stdout
    }

    #[track_caller]
    pub fn rows(&self, query: &str) -> Vec<Value> {
        self.print("json", query).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    #[track_caller]
    pub fn stats(&self, options: &[&str]) -> Value {
        let printed = self.run(&[&["stats", "db", "--json"], options].concat()).succeeds();
        serde_json::from_str(&printed.stdout).unwrap()
    }
}

#[derive(Debug)]
#[must_use]
pub struct Outcome {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

pub struct Success {
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeds(self) -> Success {
        self.exits_with(0)
    }

    #[track_caller]
    pub fn exits_with(self, code: i32) -> Success {
        assert_eq!(self.code, Some(code), "{self:?}");
        Success { stdout: self.stdout, stderr: self.stderr }
    }

    /// Asserts an orderly failure whose message has all the phrases.
    #[track_caller]
    pub fn fails_saying(self, phrases: &[&str]) {
        assert!(matches!(self.code, Some(1 | 2)), "{self:?}");
        assert!(self.stdout.is_empty(), "{self:?}");
        assert_says(&self.stderr, phrases);
    }
}

#[track_caller]
pub fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}
