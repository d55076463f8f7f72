//! The inputs of the decoders' fuzz targets.

use std::sync::Arc;

use crate::sim::Format;
use crate::storage::raw::manifest::{self, ManifestState};
use crate::storage::raw::sstable::FileInfo;
use crate::{Error, ErrorKind};

const FORMATS: [Format; 4] = [Format::Log, Format::SsTable, Format::Manifest, Format::Row];

#[test]
fn every_sample_is_valid() {
    for format in FORMATS {
        let samples = format.samples().unwrap();
        assert!(!samples.is_empty());
        for sample in samples {
            let errors = format.feed(&sample);
            assert!(errors.is_empty(), "{format:?}: {errors:?}");
        }
    }
}

#[test]
fn mutated_samples_get_past_the_checksums_and_are_refused_in_good_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in FORMATS {
        let (samples, mut errors) = (format.samples().unwrap(), Vec::new());
        for _ in 0..300 {
            let mut bytes = rng.choice(&samples).unwrap().clone();
            let at = rng.usize(..bytes.len());
            bytes[at] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            errors.extend(format.feed(&bytes).pop());
        }
        let is_refusal = |kind| !matches!(kind, ErrorKind::Internal | ErrorKind::Io);
        assert!(errors.iter().all(|error| is_refusal(error.kind())), "{format:?}: {errors:?}");
        let stopped = errors.iter().filter(|error| error.to_string().contains("checksum")).count();
        assert!(errors.len() > 20 && stopped < errors.len() / 2, "{format:?}: {errors:?}");
    }
}

/// Feeds the sample manifest, changed.
fn with_catalog(change: impl FnOnce(&mut ManifestState)) -> Vec<Error> {
    let sample = &Format::Manifest.samples().unwrap()[0];
    let directory =
        crate::sim::machine::directory_on(&crate::sim::machine::Machine::new(0).disk).unwrap();
    let mut catalog = manifest::decode(&directory, sample).unwrap().unwrap();
    change(&mut catalog);
    let checkpoint = postcard::to_stdvec(&(0_u32, catalog, false)).unwrap();
    let len = (checkpoint.len() as u32).to_le_bytes();
    Format::Manifest.feed(&[&sample[..12], &len, &checkpoint, &[0; 4]].concat())
}

#[test]
fn counters_that_add_up_to_more_than_a_word_are_no_panic() {
    let errors = with_catalog(|catalog| {
        for table in catalog.tables.values_mut() {
            (table.totals.writes.user_bytes, table.totals.writes.log_bytes) = (u64::MAX, u64::MAX);
        }
    });
    assert!(errors.is_empty(), "{errors:?}");
}

fn oldest_file(catalog: &mut ManifestState) -> &mut FileInfo {
    Arc::make_mut(&mut catalog.tables.values_mut().next().unwrap().runs[0].files[0])
}

fn member(catalog: &mut ManifestState) -> &mut FileInfo {
    let runs = catalog.tables.values_mut().flat_map(|table| &mut table.runs);
    Arc::make_mut(runs.flat_map(|run| &mut run.files).find(|file| file.compound.is_some()).unwrap())
}

#[test]
fn a_manifest_that_contradicts_itself_is_refused() {
    let changes: [fn(&mut ManifestState); 11] = [
        |catalog| catalog.last_file.0 = 1,
        |catalog| catalog.last_file.0 = u64::MAX,
        |catalog| catalog.last_table.0 = 1,
        |catalog| catalog.totals.writes.manifest_bytes = u64::MAX,
        |catalog| catalog.segments.push(catalog.segments[0]),
        |catalog| catalog.tables.values_mut().for_each(|table| table.runs[0].files.clear()),
        |catalog| oldest_file(catalog).plain_bytes = u64::MAX,
        |catalog| oldest_file(catalog).end.clear(),
        |catalog| member(catalog).compound.as_mut().unwrap().offset = u64::MAX,
        |catalog| member(catalog).compound.as_mut().unwrap().file_bytes += 1,
        |catalog| member(catalog).compound.as_mut().unwrap().file = member(catalog).number,
    ];
    for (position, change) in changes.into_iter().enumerate() {
        let errors = with_catalog(change);
        let is_refused = errors[0].to_string().contains("it contradicts itself");
        assert!(is_refused && errors[0].kind() == ErrorKind::Corruption, "{position}: {errors:?}");
    }
}

/// The file claims to end among rows that a span hides, so the seek past them stops short.
#[test]
fn a_scan_ends_where_a_file_has_rows_past_its_bounds() {
    let errors = with_catalog(|catalog| oldest_file(catalog).end = b"d\0\x01".to_vec());
    assert!(errors[0].to_string().contains(".sst is damaged"), "{errors:?}");
}

/// A block's keys must share the prefix of its first and last, so such rows cannot be written.
#[test]
fn a_compaction_refuses_rows_that_are_out_of_order() {
    let sample = &Format::SsTable.samples().unwrap()[0];
    let refusals = (0..60).filter(|&at| {
        let mut bytes = sample.clone();
        bytes[at] = 0;
        Format::SsTable.feed(&bytes).iter().any(|error| error.to_string().contains("out of order"))
    });
    assert!(refusals.count() > 0);
}
