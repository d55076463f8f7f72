//! The bytes of a manifest: a checkpoint of the whole state, and the changes since.
//!
//! ```text
//! manifest:  magic | format version u32 | checkpoint record | change record*
//! record:    length u32 | plain length or 0 varint | postcard, plain or lz4 | [may grow u8] | crc u32 of all the file before it
//! ```
//!
//! So the first two fields and the last are as in every other version, and any release can tell a newer format
//! from damage.

use serde::Serialize;

use super::change::Change;
use super::{MAX_BYTES, ManifestState, format_1};
use crate::codec::{Decoder, put_varint};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::storage::sstable::decompress;
use crate::storage::wal::written_len;
use crate::vfs::Directory;

const MAGIC: [u8; 8] = *b"widerow\n";
/// Covers every file of a database.
const FORMAT_VERSION: u32 = 2;
const HEAD_BYTES: usize = MAGIC.len() + size_of::<u32>();
/// The CRC-32 of any bytes that end in their own. So a record's checksum can be had without those before it.
const RESIDUE: u32 = 0x2144_df1c;

/// A record of this size lists many files, whose stamps and keys have much in common.
const LEAST_COMPRESSED_BYTES: usize = 4096;

fn head() -> Vec<u8> {
    [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()
}

/// `before` is the CRC of the file up to the record.
fn checksum(before: u32, covered: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(before);
    hasher.update(covered);
    hasher.finalize().to_le_bytes()
}

/// The record that is to lie at `offset`. Only a checkpoint has `may_grow`.
fn record(
    content: &impl Serialize,
    may_grow: Option<bool>,
    offset: usize,
    before: u32,
) -> Result<Vec<u8>> {
    let plain = postcard::to_extend(content, Vec::new())
        .map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
    if plain.len() as u64 > MAX_BYTES {
        return Err(Error::too_large("the manifest", plain.len(), MAX_BYTES as usize));
    }
    let compressed = (plain.len() >= LEAST_COMPRESSED_BYTES).then(|| lz4_flex::compress(&plain));
    let mut bytes = vec![0; 4];
    put_varint(&mut bytes, compressed.as_ref().map_or(0, |_| plain.len() as u64));
    bytes.extend(compressed.unwrap_or(plain));
    bytes.extend(may_grow.map(u8::from));
    let (len, end) = (bytes.len() - 4, offset + bytes.len() + 4);
    if end as u64 > MAX_BYTES {
        return Err(Error::too_large("the manifest", end, MAX_BYTES as usize));
    }
    bytes[..4].copy_from_slice(&(len as u32).to_le_bytes());
    bytes.extend(checksum(before, &bytes));
    Ok(bytes)
}

/// A whole manifest. If `may_grow` is false, as it is for a closed database, any byte after it is damage.
pub(super) fn checkpoint(state: &ManifestState, may_grow: bool) -> Result<Vec<u8>> {
    Ok([head(), record(state, Some(may_grow), HEAD_BYTES, crc32fast::hash(&head()))?].concat())
}

pub(super) fn change(change: &Change, offset: usize) -> Result<Vec<u8>> {
    record(change, None, offset, RESIDUE)
}

/// The content and the end of each record, up to the first that is not whole.
fn records(bytes: &[u8]) -> impl Iterator<Item = (&[u8], usize)> {
    let mut input = Decoder(bytes.strip_prefix(&head()[..]).unwrap_or_default());
    let mut before = crc32fast::hash(&head());
    let next = move || {
        let content = take_record(&mut input, std::mem::replace(&mut before, RESIDUE)).ok()?;
        Some((content, bytes.len() - input.0.len()))
    };
    std::iter::from_fn(next).fuse()
}

fn take_record<'a>(input: &mut Decoder<'a>, before: u32) -> Result<&'a [u8], Malformed> {
    let len = input.clone().u32()? as usize;
    let covered = input.take(len.saturating_add(4))?;
    (input.array()? == checksum(before, covered)).then_some(&covered[4..]).ok_or(Malformed)
}

/// The end of a checkpoint that changes may follow.
fn end_of_growing(bytes: &[u8]) -> Option<usize> {
    records(bytes).next().filter(|(checkpoint, _)| checkpoint.ends_with(&[1])).map(|(_, end)| end)
}

pub(super) fn was_appended_to(bytes: &[u8]) -> bool {
    end_of_growing(bytes).is_some_and(|end| end < bytes.len())
}

/// The bytes of the last checkpoint or change, which the counters in it leave out.
pub(super) fn last_written(bytes: &[u8]) -> usize {
    let ends = records(bytes).fold([0, 0], |[_, last], (_, end)| [last, end]);
    if ends[0] == 0 { without_tail(bytes).len() } else { ends[1] - ends[0] }
}

/// The bytes without a last change that is not whole.
pub(super) fn without_tail(bytes: &[u8]) -> &[u8] {
    records(bytes).last().map_or(bytes, |(_, end)| &bytes[..end])
}

/// The offset from which a manifest has lost changes. A change reaches the mirror only once it is durable in the
/// manifest, so this tells damage from a change that a crash cut short. The mirror must have been read first.
pub(crate) fn lost_changes(manifest: &[u8], mirror: &[u8]) -> Option<usize> {
    let (checkpoint_end, end) = (end_of_growing(manifest)?, without_tail(manifest).len());
    let crc = checkpoint_end - 4..checkpoint_end;
    // Room for a change is zeros.
    let has_more = mirror.get(end..)?.iter().any(|&byte| byte != 0);
    (has_more && mirror[crc.clone()] == manifest[crc]).then_some(end)
}

/// Whether a whole change ends the bytes, although one before it is flawed. Nothing is appended after a tear.
fn has_inner_flaw(bytes: &[u8]) -> bool {
    let tail = &bytes[without_tail(bytes).len()..];
    let written = written_len(tail);
    (0..written).any(|start| {
        let mut input = Decoder(&tail[start..]);
        let end = |len: u32| start + 2 * size_of::<u32>() + len as usize;
        input.clone().u32().is_ok_and(|len| (written..=written + 4).contains(&end(len)))
            && take_record(&mut input, RESIDUE).is_ok()
    })
}

/// The state after the last whole change, or how the bytes are damaged. A newer format is no damage, but an error.
pub(crate) fn decode(
    directory: &Directory,
    bytes: &[u8],
) -> Result<Result<ManifestState, &'static str>> {
    let mut records = records(bytes);
    let state = match records.next().ok_or_else(|| other_version(bytes)) {
        Ok(([.., 0], end)) if end < bytes.len() => return Ok(Err("it has bytes past its end")),
        Ok(_) if has_inner_flaw(bytes) => return Ok(Err("a change in it fails its checksum")),
        Ok(([checkpoint @ .., 0 | 1], _)) => unpack(checkpoint).and_then(|state| {
            records.try_fold(state, |state, (change, _)| unpack::<Change>(change)?.apply(state))
        }),
        Err(Ok((1, body))) => parse(body).map(format_1::ManifestState::upgrade),
        Err(Ok((version, _))) if version > FORMAT_VERSION => {
            let path = directory.path().display();
            let message = format!(
                "{path} has format version {version}, and this widerow reads up to {FORMAT_VERSION}: upgrade widerow"
            );
            return Err(Error::new(ErrorKind::NewerFormat, message));
        }
        Ok(_) | Err(Ok(_)) => Err(Malformed),
        Err(Err(_)) => return Ok(Err("it fails its checksum")),
    };
    Ok(state.map_err(|_| "its catalog is malformed"))
}

fn unpack<T: serde::de::DeserializeOwned>(content: &[u8]) -> Result<T, Malformed> {
    let mut input = Decoder(content);
    match input.number::<u32>()? {
        0 => parse(input.0),
        len if u64::from(len) > MAX_BYTES => Err(Malformed),
        len => parse(&decompress(input.0, len).ok_or(Malformed)?),
    }
}

fn parse<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).map_err(|_| Malformed)
}

/// The version, and what lies between it and the last checksum.
fn other_version(bytes: &[u8]) -> Result<(u32, &[u8]), Malformed> {
    let (covered, crc) = bytes.split_last_chunk().ok_or(Malformed)?;
    let mut input = Decoder(covered);
    if input.array()? != MAGIC || crc32fast::hash(covered) != u32::from_le_bytes(*crc) {
        return Err(Malformed);
    }
    Ok((input.u32()?, input.0))
}
