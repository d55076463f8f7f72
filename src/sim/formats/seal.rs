//! Gives mutated bytes the checksums that they need.

use crate::codec::{Decoder, placed_checksum};
use crate::storage::raw::wal::HEADER_BYTES;
use crate::vfs::FileNumber;

const CRC_BYTES: usize = 4;
/// A record with this in place of its checksum stays damaged.
const UNSEALED: [u8; CRC_BYTES] = [0xff; CRC_BYTES];
/// A block's head ends in its stored and its plain length.
const BLOCK_HEAD_BYTES: usize = 11;

const MANIFEST_HEAD_BYTES: usize = 12;

pub(super) fn manifest(mut bytes: Vec<u8>) -> Vec<u8> {
    // Each record ends in the checksum of all before it, and so does a manifest of any other version.
    let next_end = |&start: &usize| {
        let len = u32::from_le_bytes(*bytes.get(start..)?.first_chunk()?);
        Some(start + len as usize + 2 * CRC_BYTES).filter(|&end| end < bytes.len())
    };
    let mut ends: Vec<_> =
        std::iter::successors(Some(MANIFEST_HEAD_BYTES), next_end).skip(1).collect();
    ends.push(bytes.len());
    let (mut hasher, mut hashed) = (crc32fast::Hasher::new(), 0);
    for start in ends.into_iter().filter_map(|end| end.checked_sub(CRC_BYTES)) {
        if start >= hashed {
            hasher.update(&bytes[hashed..start]);
            bytes[start..][..CRC_BYTES].copy_from_slice(&hasher.clone().finalize().to_le_bytes());
            hashed = start;
        }
    }
    bytes
}

pub(super) fn log(number: FileNumber, mut bytes: Vec<u8>) -> Vec<u8> {
    let mut offset = 0;
    while let Some(record) = record_at(&mut bytes, offset) {
        let (crc, covered) = record.split_at_mut(CRC_BYTES);
        if *crc != UNSEALED {
            crc.copy_from_slice(&placed_checksum(number.0, offset as u64, covered).to_le_bytes());
        }
        offset += record.len();
    }
    bytes
}

fn record_at(bytes: &mut [u8], offset: usize) -> Option<&mut [u8]> {
    let payload_bytes = Decoder(bytes.get(offset + CRC_BYTES..)?).u32().ok()?;
    bytes[offset..].get_mut(..HEADER_BYTES + payload_bytes as usize)
}

/// Ordinary reads ignore the mark in a block's head, so that stays as it is.
pub(super) fn sstable(number: FileNumber, mut bytes: Vec<u8>) -> Vec<u8> {
    let mut offset = 0;
    while let Some((covered, crc)) = block_at(&mut bytes, offset) {
        *crc = placed_checksum(number.0, offset as u64, covered).to_le_bytes();
        offset += covered.len() + CRC_BYTES;
    }
    bytes
}

fn block_at(bytes: &mut [u8], offset: usize) -> Option<(&mut [u8], &mut [u8; CRC_BYTES])> {
    let stored = Decoder(bytes.get(offset + BLOCK_HEAD_BYTES - 8..)?).u32().ok()?;
    bytes[offset..]
        .get_mut(..BLOCK_HEAD_BYTES + stored as usize + CRC_BYTES)?
        .split_last_chunk_mut()
}
