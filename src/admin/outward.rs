//! Damage that shows without a look at the contents: a file is missing, cannot be read, or has the
//! wrong length.

use std::ops::Range;

use crate::vfs::Remains;

pub(super) struct Outward {
    pub bytes: Range<u64>,
    pub problem: String,
}

/// In the order of the file. `expected` is the length that the manifest gives it.
pub(super) fn outward_damage(remains: &Remains, expected: Option<u64>) -> Vec<Outward> {
    let Some(len) = remains.len else {
        return vec![Outward { bytes: 0..u64::MAX, problem: "the file is missing".to_owned() }];
    };
    let unreadable = remains.unreadable.iter().map(|bytes| Outward {
        bytes: bytes.clone(),
        problem: format!("the drive cannot read {} bytes", bytes.end - bytes.start),
    });
    let wrong_length = expected.filter(|&expected| expected != len).map(|expected| Outward {
        bytes: len.min(expected)..u64::MAX,
        problem: format!("the file has {len} bytes, and should have {expected}"),
    });
    unreadable.chain(wrong_length).collect()
}
