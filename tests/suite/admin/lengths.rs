//! Files that claim to be far larger than the memory.

use std::fs;
use std::path::Path;

use widerow::{Db, ErrorKind, admin};

use super::{closed_with, rows, rows_in, verify};
use crate::fixture::assert_refused;

/// The file becomes sparse, and takes no more room.
fn inflate(file: &Path) {
    fs::File::options().write(true).open(file).unwrap().set_len(1 << 40).unwrap();
}

#[test]
fn a_wild_mirror_fails_nothing() {
    let (fixture, _) = closed_with(10);
    inflate(&fixture.path().join("widerow.manifest.copy"));
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..10));
    assert_eq!(verify(fixture.path()).damage, []);
}

#[test]
fn a_wild_manifest_or_sstable_is_damage_and_its_excess_is_never_read() {
    let (fixture, sstable) = closed_with(10);
    let (manifest, sound) = (fixture.path().join("widerow.manifest"), verify(fixture.path()));
    inflate(&manifest);
    inflate(&sstable);
    assert_refused(Db::open(fixture.path()), ErrorKind::Corruption, "longer than any manifest");
    let found = verify(fixture.path());
    assert!(found.damage.len() == 2 && found.bytes < sound.bytes, "{found}");
    #[cfg(feature = "cql")]
    for file in [manifest, sstable] {
        assert_eq!(admin::inspect(file, |_| Ok::<_, widerow::Error>(())).unwrap(), 1);
    }
    admin::repair(fixture.path(), |_| {}).unwrap();
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..10));
}
