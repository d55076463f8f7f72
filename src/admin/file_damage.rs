//! Damage that shows without a look at the contents: a file is missing, cannot be read, or has the
//! wrong length.

use std::ops::Range;

use crate::vfs::SalvageReader;

pub(super) struct FileDamage {
    pub bytes: Range<u64>,
    pub problem: String,
}

/// In the order of the file. `expected` is the length that the manifest gives it.
pub(super) fn outward_damage(remains: &SalvageReader, expected: Option<u64>) -> Vec<FileDamage> {
    let Some(len) = remains.len else {
        return vec![FileDamage { bytes: 0..u64::MAX, problem: "the file is missing".to_owned() }];
    };
    let unreadable = remains.unreadable.iter().map(|bytes| FileDamage {
        bytes: bytes.clone(),
        problem: format!("the drive cannot read {} bytes", bytes.end - bytes.start),
    });
    let wrong_length = expected.filter(|&expected| expected != len).map(|expected| FileDamage {
        bytes: len.min(expected)..u64::MAX,
        problem: format!("the file has {len} bytes, and should have {expected}"),
    });
    unreadable.chain(wrong_length).collect()
}
