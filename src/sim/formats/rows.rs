//! Keys and rows, decoded under each schema of the specimen, and merged.
//!
//! ```text
//! input:  split varint | key bytes | row bytes*
//! ```

use super::fixture::{Fixture, Nested};
use crate::codec::{Decoder, put_bytes, put_varint};
use crate::error::Malformed;
use crate::row::{LiveRow, MergedRow, RowKey, StoredRow, merge_versions};
use crate::sim::machine::directory_on;
use crate::storage::raw::wal;
use crate::time::{Millis, Stamp};
use crate::{Error, Result, Row, RowType, Schema, Value};

/// Each row in the log, with the one before it as another version.
pub(super) fn samples(fixture: &Fixture) -> Result<Vec<Vec<u8>>> {
    let (catalog, directory) = (&fixture.catalog, directory_on(&fixture.copy()?.disk)?);
    let (mut samples, mut previous) = (Vec::new(), None);
    let known = (catalog.flushed, catalog.durable);
    wal::replay(&directory, &catalog.segments, known, None, |_, mut mutations| {
        while let Some(mutation) = mutations.next()? {
            if mutation.range_end.is_some() {
                continue;
            }
            let mut sample = Vec::new();
            put_varint(&mut sample, mutation.key.partition_len as u64);
            put_bytes(&mut sample, mutation.key.bytes);
            put_bytes(&mut sample, mutation.row);
            if let Some(row) = previous.replace(mutation.row.to_vec()) {
                put_bytes(&mut sample, &row);
            }
            samples.push(sample);
        }
        Ok(())
    })?;
    Ok(samples)
}

pub(super) fn feed(fixture: &Fixture, bytes: &[u8], errors: &mut Vec<Error>) -> Result<()> {
    let mut input = Decoder(bytes);
    let key = RowKey { partition_len: input.number()?, bytes: input.bytes()? };
    key.bytes.get(..key.partition_len).ok_or(Malformed)?;
    let versions: Vec<_> = std::iter::from_fn(|| input.bytes().ok()).collect();
    let first = StoredRow::parse(versions.first().ok_or(Malformed)?)?;
    let row = LiveRow { row: first, deleted_through: Stamp::MIN, now: Millis(0) };

    let mut refusals = Vec::new();
    for schema in &fixture.schemas {
        std::hint::black_box(schema.keys.user_bytes(key));
        let decoded = [
            schema.keys.decode_partition::<Vec<Value>>(key).err(),
            schema.keys.decode_clustering::<Vec<Value>>(key).err(),
            decode::<Row>(schema, &row).err(),
        ];
        _ = decode::<Nested>(schema, &row);
        refusals.push(decoded.into_iter().flatten().collect::<Vec<_>>());
    }
    // A row belongs to one table, so the schema that suits it best is the one to report.
    errors.extend(refusals.into_iter().min_by_key(Vec::len).unwrap_or_default());
    Ok(check_merge(&versions)?)
}

fn decode<R: RowType>(schema: &Schema, row: &LiveRow<'_>) -> Result<R> {
    R::read(schema, &R::shape(), row)
}

fn check_merge(versions: &[&[u8]]) -> Result<(), Malformed> {
    let (versions, mut encoded) = (versions.iter().copied(), Vec::new());
    merge_versions(versions.clone(), &mut encoded)?;
    let merged = MergedRow::of(versions.clone())?;
    assert_eq!(merged, MergedRow::of(versions.clone().rev())?, "the order of versions counts");
    merged.encode(&mut encoded);
    assert_eq!(merged, MergedRow::of([&encoded[..]])?, "encoding changes a row");
    assert_eq!(merged, MergedRow::of(versions.chain([&encoded[..]]))?, "merging twice counts");
    Ok(())
}
