//! The file that `--report` names.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use widerow::lab::Comparison;

use crate::terminal;

pub struct Report<'a>(&'a Path);

impl<'a> Report<'a> {
    /// Finds out now, and not after the run, if the file cannot be made. It changes nothing yet.
    pub fn new(path: &'a Path) -> Result<Self> {
        let report = Self(path);
        ensure!(!path.is_dir(), "{}: it is a directory", report.failure());
        // So that a slip cannot overwrite the workload's own file.
        let is_page = ["html", "htm", "svg"].iter().any(|ending| report.ends_in(ending));
        ensure!(is_page, "{}: its name must end in .html or .svg", report.failure());
        if !path.exists() {
            let place = std::path::absolute(path).with_context(|| report.failure())?;
            tempfile::tempfile_in(place.parent().unwrap_or(&place))
                .with_context(|| report.failure())?;
        }
        Ok(report)
    }

    pub fn write(&self, comparison: &Comparison) -> Result<()> {
        let content = if self.ends_in("svg") { comparison.to_svg() } else { comparison.to_html() };
        std::fs::write(self.0, content).with_context(|| self.failure())?;
        terminal::tell(format_args!("Wrote {}.", self.0.display()));
        Ok(())
    }

    fn ends_in(&self, ending: &str) -> bool {
        self.0.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
    }

    fn failure(&self) -> String {
        format!("cannot write the report to {}", self.0.display())
    }
}
