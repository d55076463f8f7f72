//! Gives mutated bytes the checksums that they need.

use crate::codec::{Decoder, placed_checksum};
use crate::storage::raw::wal::HEADER_BYTES;
use crate::vfs::FileNumber;

const CRC_BYTES: usize = 4;
/// A record with this in place of its checksum stays damaged.
const UNSEALED: [u8; CRC_BYTES] = [0xff; CRC_BYTES];
/// A block's head ends in its stored and its plain length.
const BLOCK_HEAD_BYTES: usize = 11;

pub(super) fn manifest(mut bytes: Vec<u8>) -> Vec<u8> {
    if let Some((covered, crc)) = bytes.split_last_chunk_mut() {
        *crc = crc32fast::hash(covered).to_le_bytes();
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
