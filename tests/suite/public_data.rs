//! Public data sets and recordings, which are kept outside the repository. All test binaries share this file.

use std::env::var_os;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A file or folder in `WIDEROW_SHARED`, by default `shared` beside the repository.
///
/// If it is missing, this says that the test is skipped. In CI that is a failure.
pub fn find(name: &str) -> Option<PathBuf> {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let repository = folders.find(|folder| folder.join("DESIGN.md").exists()).unwrap();
    let shared = var_os("WIDEROW_SHARED").map_or(repository.join("../shared"), PathBuf::from);
    let path = shared.join(name);
    if !path.exists() {
        assert!(var_os("CI").is_none(), "{} is missing", path.display());
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        // In one piece, and not by `eprintln!`, which the harness hides for a test that passes.
        let line = format!("SKIPPED {test} since {} is missing\n", path.display());
        _ = std::io::stderr().write_all(line.as_bytes());
    }
    path.exists().then_some(path)
}
