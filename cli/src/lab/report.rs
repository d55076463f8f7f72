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
        if !path.exists() {
            let place = std::path::absolute(path).with_context(|| report.failure())?;
            tempfile::tempfile_in(place.parent().unwrap_or(&place))
                .with_context(|| report.failure())?;
        }
        Ok(report)
    }

    pub fn write(&self, comparison: &Comparison) -> Result<()> {
        let is_chart = self.0.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("svg"));
        let content = if is_chart { comparison.to_svg() } else { comparison.to_html() };
        std::fs::write(self.0, content).with_context(|| self.failure())?;
        terminal::tell(format_args!("Wrote {}.", self.0.display()));
        Ok(())
    }

    fn failure(&self) -> String {
        format!("cannot write the report to {}", self.0.display())
    }
}
