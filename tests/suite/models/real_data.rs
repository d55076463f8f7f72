//! Public data sets, which are kept outside the repository.

use std::io::Write;

/// `None`, and says so, if it is missing. In CI that is a failure.
pub fn read(file: &str) -> Option<String> {
    let text = std::fs::read_to_string(format!("../shared/data/{file}"));
    if let Err(error) = &text {
        assert!(std::env::var_os("CI").is_none(), "{file}: {error}");
        // Where the harness cannot capture it.
        std::io::stderr().write_all(format!("SKIPPED: {file}: {error}\n").as_bytes()).unwrap();
    }
    text.ok()
}

/// Without the header. None of these files quotes a field.
pub fn csv_rows<const FIELDS: usize>(file: &str) -> Option<Vec<[String; FIELDS]>> {
    let fields =
        |line: &str| Vec::from_iter(line.split(',').map(str::to_owned)).try_into().unwrap();
    Some(read(file)?.lines().skip(1).map(fields).collect())
}
