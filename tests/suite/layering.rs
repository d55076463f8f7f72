//! Imports point one way.

use std::fs;
use std::path::{Path, PathBuf};

use crate::fixture::files_of;

/// A module may import only from the lines above its own.
type Layers = &'static [&'static [&'static str]];

const CRATE: Layers = &[
    &["error", "planted", "threading"],
    &["codec", "prefetch", "simd", "time", "value", "stats"],
    &["clock", "vfs"],
    &["row"],
    &["storage"],
    &["compaction", "schema"],
    &["table"],
    &["db"],
    &["options"],
    &["cql", "admin", "btree", "models"],
    &["lab", "server"],
    &["sim"],
];

const STORAGE: Layers = &[
    &["wal", "sstable"],
    &["memtable", "manifest", "batch"],
    &["read"],
    &["rewrite"],
    &["strategy"],
    &["garbage", "context"],
    &["lsm_tree"],
    &["version_set"],
    &["flush", "compaction"],
    &["write"],
    &["ingest"],
    &["store"],
    &["raw"],
];

const WRITE: Layers = &[
    &["conditional", "log_writer", "options", "snapshots", "txn_lock"],
    &["indexes"],
    &["state"],
    &["pipeline"],
    &["txn"],
    &["commit"],
];

const CQL: Layers = &[
    &["interrupter", "params", "position", "split"],
    &["syntax", "call", "rows"],
    &["catalog", "script"],
    &["types"],
    &["expr"],
    &["restrictions"],
    &["define"],
    &["describe"],
    &["read"],
    &["write", "dump"],
    &["plan"],
    &["prepared"],
    &["session"],
    &["remote"],
];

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

/// The children of a module, each with its files.
fn children_of(parent: &str) -> impl Iterator<Item = (String, Vec<(PathBuf, String)>)> + use<> {
    let named = |path: PathBuf| (path.file_stem().unwrap().display().to_string(), sources(&path));
    let children = files_of(&Path::new("src").join(parent)).into_iter().map(named);
    children.filter(|(name, files)| name != "lib" && name != "mod" && !files.is_empty())
}

fn modules() -> impl Iterator<Item = (String, Vec<(PathBuf, String)>)> {
    children_of("")
}

/// The first name of each path in `code` that goes on from one of the `prefixes`.
fn names_after<'a>(code: &'a str, prefixes: &'a [String]) -> impl Iterator<Item = &'a str> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let found = prefixes.iter().flat_map(|prefix| code.match_indices(prefix));
    let whole = found.filter(move |&(at, _)| !code[..at].ends_with(|c| is_in_name(c) || c == ':'));
    whole.map(move |(at, prefix)| {
        code[at + prefix.len()..].split(|c| !is_in_name(c)).next().unwrap()
    })
}

fn check_layers(parent: &str, layers: Layers) {
    let layer_of = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    for (module, files) in children_of(parent) {
        let own = layer_of(&module).unwrap_or_else(|| panic!("{parent}/{module} is in no layer"));
        for (path, code) in files {
            let depth = path.iter().count()
                - Path::new(parent).iter().count()
                - 1
                - usize::from(path.ends_with("mod.rs"));
            let absolute = format!("crate::{}::", parent.replace('/', "::")).replace("::::", "::");
            for used in names_after(&code, &[absolute, "super::".repeat(depth)]) {
                // What lib.rs re-exports is the public API, which lies above the handles.
                let Some(layer) =
                    layer_of(used).or(layer_of("options").filter(|_| used != "super"))
                else {
                    continue;
                };
                assert!(used == module || layer < own, "{} imports {used}", path.display());
            }
        }
    }
}

#[test]
fn each_module_imports_only_from_the_layers_below_it() {
    check_layers("", CRATE);
    check_layers("storage", STORAGE);
    check_layers("storage/write", WRITE);
    check_layers("cql", CQL);
}

/// The kernel's modules are private, so the compiler sees to it that there is no other way in.
#[test]
fn only_the_tools_that_must_see_files_use_the_raw_interface() {
    let others = modules()
        .filter(|(name, _)| !["storage", "admin", "sim", "lab", "btree"].contains(&&**name));
    for (path, code) in others.flat_map(|(_, files)| files) {
        let mut imports =
            code.split("crate::storage::").skip(1).map(|rest| rest.split(';').next().unwrap());
        assert!(!imports.any(|names| names.contains("raw")), "{path:?} uses storage::raw");
    }
    let (_, door) = &sources("src/storage/mod.rs".as_ref())[0];
    assert_eq!(
        Vec::from_iter(door.lines().filter(|line| line.contains(" mod "))),
        ["pub(crate) mod raw;"]
    );
}

/// A lock that is a private field can be taken only in its owner's module.
#[test]
fn no_lock_is_a_public_field() {
    for (path, code) in modules()
        .filter(|(name, _)| ["storage", "table"].contains(&&**name))
        .flat_map(|(_, files)| files)
    {
        let is_public_lock = |line: &&str| {
            line.trim_start().starts_with("pub")
                && [": Mutex<", ": LeafMutex<", ": RwLock<"].iter().any(|lock| line.contains(lock))
        };
        assert_eq!(code.lines().find(is_public_lock), None, "{path:?}");
    }
}

/// The scheduler of the interleaving tests would hang on a lock that it cannot see, and only these have ranks.
#[test]
fn the_engine_takes_its_locks_from_the_threading_module() {
    let scheduled = modules().filter(|(name, _)| ["storage", "table", "clock"].contains(&&**name));
    for (path, code) in scheduled.flat_map(|(_, files)| files) {
        assert!(!code.contains("parking_lot"), "{path:?} should use crate::threading");
    }
}

#[test]
fn only_the_vfs_knows_the_operating_system() {
    for (path, code) in modules().filter(|(name, _)| name != "vfs").flat_map(|(_, files)| files) {
        for word in ["target_os", "std::os", "libc::", "rustix"] {
            assert!(!code.contains(word), "{path:?} uses {word}");
        }
    }
}

#[test]
fn only_the_vfs_and_the_clock_touch_files_or_ask_the_time_of_day() {
    for (path, code) in modules().flat_map(|(_, files)| files) {
        for (ambient, owner) in [("std::fs", "src/vfs"), ("SystemTime::now", "src/clock.rs")] {
            assert!(!code.contains(ambient) || path.starts_with(owner), "{path:?} uses {ambient}");
        }
    }
}
