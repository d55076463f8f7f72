//! The token of a partition, as Cassandra's `Murmur3Partitioner` computes it.
//!
//! Its hash is not the standard Murmur3: it takes the last bytes as signed. So no crate will do.

use super::{AsKey, KeyBuffer};
use crate::error::Result;
use crate::schema::Column;

const C1: u64 = 0x87c3_7b91_1142_53d5;
const C2: u64 = 0x4cf5_ad43_2745_937f;

/// `values` has one for each column.
pub(super) fn of<P>(columns: &[Column], values: &impl AsKey<P>) -> Result<i64> {
    let (mut serialized, mut position) = (KeyBuffer::new(), 0);
    values.try_for_each(|value| {
        position += 1;
        columns[position - 1].with_converted(value, |value| {
            value.with_bytes(|bytes| put_component(bytes, columns.len(), &mut serialized));
            Ok(())
        })
    })?;
    Ok(match murmur3(&serialized) {
        // The least token stands for both ends of the ring, and only the key of no bytes has it.
        _ if serialized.is_empty() => i64::MIN,
        i64::MIN => i64::MAX,
        token => token,
    })
}

#[inline]
fn put_component(bytes: &[u8], components: usize, out: &mut KeyBuffer) {
    if components == 1 {
        return out.extend_from_slice(bytes);
    }
    out.extend_from_slice(&(bytes.len() as u16).to_be_bytes());
    out.extend_from_slice(bytes);
    out.push(0);
}

fn murmur3(bytes: &[u8]) -> i64 {
    let mix1 = |word: u64| word.wrapping_mul(C1).rotate_left(31).wrapping_mul(C2);
    let mix2 = |word: u64| word.wrapping_mul(C2).rotate_left(33).wrapping_mul(C1);
    let (blocks, tail) = bytes.as_chunks::<16>();
    let (mut h1, mut h2) = (0u64, 0u64);
    for block in blocks {
        let block = u128::from_le_bytes(*block);
        h1 = (h1 ^ mix1(block as u64)).rotate_left(27).wrapping_add(h2);
        h1 = h1.wrapping_mul(5).wrapping_add(0x52dc_e729);
        h2 = (h2 ^ mix2((block >> 64) as u64)).rotate_left(31).wrapping_add(h1);
        h2 = h2.wrapping_mul(5).wrapping_add(0x3849_5ab5);
    }
    let mut words = [0u64; 2];
    for (index, byte) in tail.iter().enumerate() {
        words[index / 8] ^= i64::from(byte.cast_signed()).cast_unsigned() << (index % 8 * 8);
    }
    h1 ^= mix1(words[0]) ^ bytes.len() as u64;
    h2 ^= mix2(words[1]) ^ bytes.len() as u64;
    h1 = h1.wrapping_add(h2);
    h2 = h2.wrapping_add(h1);
    avalanche(h1).wrapping_add(avalanche(h2)).cast_signed()
}

fn avalanche(mut hash: u64) -> u64 {
    hash = (hash ^ hash >> 33).wrapping_mul(0xff51_afd7_ed55_8ccd);
    hash = (hash ^ hash >> 33).wrapping_mul(0xc4ce_b9fe_1a85_ec53);
    hash ^ hash >> 33
}
