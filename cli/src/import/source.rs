//! The bytes to import, which can be read from their start any number of times.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::terminal;

pub struct Source {
    file: File,
    /// Fixed at the start, so that lines appended after the check are not loaded unchecked.
    length: u64,
    name: String,
}

impl Source {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::spool(io::stdin(), "standard input".to_owned());
        }
        let name = path.display().to_string();
        let cannot_open = || format!("cannot open {name}");
        let file = File::open(path).with_context(cannot_open)?;
        let metadata = file.metadata().with_context(cannot_open)?;
        ensure!(!metadata.is_dir(), "{name} is a directory; name a CSV or JSON file");
        if metadata.is_file() {
            Ok(Self { file, length: metadata.len(), name })
        } else {
            Self::spool(file, name)
        }
    }

    fn spool(mut pipe: impl Read, name: String) -> Result<Self> {
        let cannot_copy = || {
            let directory = std::env::temp_dir();
            format!("cannot copy {name} to a temporary file in {}", directory.display())
        };
        let mut file = tempfile::tempfile().with_context(cannot_copy)?;
        let length = io::copy(&mut pipe, &mut file).with_context(cannot_copy)?;
        Ok(Self { file, length, name })
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// What messages call the input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes from the start, with a progress bar for `activity`.
    pub fn read(&mut self, activity: &'static str) -> Result<impl Read> {
        self.file.rewind()?;
        Ok(terminal::progress_bar(activity, self.length).wrap_read((&self.file).take(self.length)))
    }
}
