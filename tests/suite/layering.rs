//! Imports point one way.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fixture::files_of;

/// A module may import only from the lines above its own.
const LAYERS: &[&[&str]] = &[
    &["error", "planted", "threading"],
    &["codec", "prefetch", "time", "value", "stats"],
    &["clock", "vfs"],
    &["row", "status"],
    &["wal", "memtable", "sstable"],
    &["manifest"],
    &["tree"],
    &["compaction"],
    &["engine"],
    &["schema"],
    &["table"],
    &["db"],
    &["options"],
    &["cql", "admin", "btree", "models"],
    &["lab", "server"],
    &["sim"],
];

fn layer_of(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

/// The code of each file under `path`, without comments and tests.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return files_of(path).iter().flat_map(|path| sources(path)).collect();
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Vec::new();
    }
    let text = fs::read_to_string(path).unwrap();
    let code = text.lines().take_while(|&line| line != "mod tests {");
    let code: Vec<_> = code.filter(|line| !line.trim_start().starts_with("//")).collect();
    let is_test = path.iter().any(|part| part == "tests" || part == "tests.rs");
    if is_test { Vec::new() } else { vec![(path.to_owned(), code.join("\n"))] }
}

fn modules() -> impl Iterator<Item = (String, Vec<(PathBuf, String)>)> {
    let named = |path: PathBuf| (path.file_stem().unwrap().display().to_string(), sources(&path));
    files_of("src".as_ref()).into_iter().map(named).filter(|(name, _)| name != "lib")
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    for (module, files) in modules() {
        let own = layer_of(&module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for (path, code) in files {
            for rest in code.split("crate::").skip(1) {
                let used = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                // What lib.rs re-exports is the public API, which lies above the handles.
                let layer = layer_of(used).or(layer_of("options")).unwrap();
                assert!(used == module || layer < own, "{} imports {used}", path.display());
            }
        }
    }
}

/// The scheduler of the interleaving tests would hang on a lock that it cannot see.
#[test]
fn the_engine_takes_its_locks_from_the_threading_seam() {
    let scheduled =
        modules().filter(|(name, _)| ["wal", "memtable", "engine", "table"].contains(&&**name));
    for (path, code) in scheduled.flat_map(|(_, files)| files) {
        assert!(!code.contains("parking_lot"), "{path:?} should use crate::threading");
    }
}

#[test]
fn only_the_file_seam_knows_the_operating_system() {
    for (path, code) in modules().filter(|(name, _)| name != "vfs").flat_map(|(_, files)| files) {
        for word in ["target_os", "std::os", "libc::", "rustix"] {
            assert!(!code.contains(word), "{path:?} uses {word}");
        }
    }
}

#[test]
fn only_the_seams_touch_files_or_ask_the_time_of_day() {
    for (path, code) in modules().flat_map(|(_, files)| files) {
        for (ambient, seam) in [("std::fs", "src/vfs"), ("SystemTime::now", "src/clock.rs")] {
            assert!(!code.contains(ambient) || path.starts_with(seam), "{path:?} uses {ambient}");
        }
    }
}
