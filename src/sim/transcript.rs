//! What a run did, and what came of it, for people to read.

use std::fmt::{self, Display};

use super::disk::Disk;

/// Keeps nothing unless it was begun, since most runs pass and nobody reads theirs.
#[derive(Default)]
pub(super) struct Transcript {
    lines: Option<Vec<String>>,
    operations: usize,
}

impl Transcript {
    pub fn begin(disk: &Disk) -> Self {
        disk.begin_narration();
        Self { lines: Some(Vec::new()), operations: 0 }
    }

    pub fn operation(&mut self, words: impl Display) {
        let Some(lines) = &mut self.lines else { return };
        self.operations += 1;
        lines.push(format!(
            "{:>4}  {}",
            self.operations,
            words.to_string().replace('\n', "\n      ")
        ));
    }

    /// Of the last operation.
    pub fn outcome(&mut self, words: impl Display) {
        self.lines.iter_mut().for_each(|lines| lines.push(format!("        → {words}")));
    }

    /// Adds the crashes and the failed calls since the last time.
    pub fn faults_of(&mut self, disk: &Disk) {
        if self.lines.is_some() {
            disk.take_narration().into_iter().for_each(|fault| self.outcome(fault));
        }
    }
}

impl Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().flatten().try_for_each(|line| writeln!(f, "{line}"))
    }
}
