//! Reads the public data sets.

use crate::public_data;

/// `None` if the test must be skipped.
pub fn read(file: &str) -> Option<String> {
    Some(std::fs::read_to_string(public_data::find(&format!("data/{file}"))?).unwrap())
}

/// Without the header. None of these files quotes a field.
pub fn csv_rows<const FIELDS: usize>(file: &str) -> Option<Vec<[String; FIELDS]>> {
    let fields =
        |line: &str| Vec::from_iter(line.split(',').map(str::to_owned)).try_into().unwrap();
    Some(read(file)?.lines().skip(1).map(fields).collect())
}
