//! The rows that every engine stores.
//!
//! A key or a value is a pure function of its row's number and costs a few multiplications. So
//! making one neither hides an engine's speed nor takes its place in the processor's caches, and a
//! read can be checked without a copy of the data.

use std::sync::LazyLock;

use clap::{Args, value_parser};

pub type Key = [u8; 16];
pub type Value = [u8; VALUE_BYTES];

const VALUE_BYTES: usize = 100;
const LARGE_VALUE_BYTES: usize = 10_000;
const EVENTS_PER_USER: u64 = 200;
/// In milliseconds since 1970.
const FIRST_EVENT_TIME: i64 = 1_700_000_000_000;

/// How keys follow one another in the order of writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    Random,
    Ascending,
    /// Users take turns to append an [`Event`].
    Timeline,
    /// One timeline, in which each event comes after all before it in the order of reading.
    Queue,
    /// One timeline, whose events come in a random order.
    Wide,
    /// As `Random`, with values of 10 KB that live for an hour.
    Large,
}

impl Shape {
    pub fn has_events(self) -> bool {
        matches!(self, Self::Timeline | Self::Queue | Self::Wide)
    }
}

#[derive(Clone, Copy, Args)]
pub struct Size {
    /// The rows in each dataset; the number of reads follows from it
    #[arg(long, default_value_t = 2_000_000, value_parser = value_parser!(u64).range(EVENTS_PER_USER..))]
    pub rows: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Dataset {
    pub shape: Shape,
    /// Of timelines, at least [`EVENTS_PER_USER`].
    pub rows: u64,
}

impl Dataset {
    /// The key of `row`. Rows beyond the last have keys too, which no stored row shares.
    pub fn key(self, row: u64) -> Key {
        match self.shape {
            Shape::Random | Shape::Large => concatenate(scramble(row), scramble(!row)),
            Shape::Ascending => concatenate(0, row),
            Shape::Timeline | Shape::Queue | Shape::Wide => self.event(row).key(),
        }
    }

    pub fn event(self, row: u64) -> Event {
        match self.shape {
            Shape::Queue => Event { user: 0, time: FIRST_EVENT_TIME - row as i64 },
            Shape::Wide => Event { user: 0, time: (scramble(row) >> 1) as i64 },
            // Scrambled, or each turn of the users would be an ascending run of keys.
            _ => Event { user: (scramble(row % self.users()) >> 1) as i64, time: event_time(row) },
        }
    }

    /// Lends the value of a row, or of an [`edition`] of it.
    pub fn with_value<T>(self, row: u64, use_value: impl FnOnce(&[u8]) -> T) -> T {
        match self.shape {
            Shape::Large => use_value(large_value(row)),
            _ => use_value(&value(row)),
        }
    }

    /// The number of timelines. A user's rows are this far apart, so any stretch of this many rows
    /// holds one event of each user.
    pub fn users(self) -> u64 {
        self.rows / EVENTS_PER_USER
    }
}

/// The key of a row of a timeline. Neither field is negative.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub user: i64,
    pub time: i64,
}

impl Event {
    /// The layout for an engine of plain ordered keys: the user, then the inverted time, so that a
    /// forward scan of a user's [prefix](Self::prefix) meets the newest event first.
    pub fn key(self) -> Key {
        concatenate(self.user as u64, !self.time as u64)
    }

    pub fn prefix(user: i64) -> [u8; 8] {
        user.to_be_bytes()
    }

    /// The time in a [key](Self::key), or `None` if it has the wrong length.
    pub fn time_in(key: &[u8]) -> Option<i64> {
        Some(!i64::from_be_bytes(key.get(8..)?.try_into().ok()?))
    }
}

pub fn event_time(row: u64) -> i64 {
    FIRST_EVENT_TIME + row as i64
}

/// What stands for a row in the functions of values, once it has been overwritten so many `times`.
pub fn edition(row: u64, times: u16) -> u64 {
    row | u64::from(times) << 40
}

/// Hexadecimal digits, cut from a pool that is far larger than any block that an engine compresses.
fn large_value(row: u64) -> &'static [u8] {
    static POOL: LazyLock<Vec<u8>> = LazyLock::new(|| {
        (0..1 << 18).flat_map(|word| format!("{:016x}", scramble(word)).into_bytes()).collect()
    });
    let start = scramble(row) as usize % (POOL.len() - LARGE_VALUE_BYTES);
    &POOL[start..][..LARGE_VALUE_BYTES]
}

/// Fifty random bytes, twice: it compresses by half, in the way of `db_bench`'s values.
pub fn value(row: u64) -> Value {
    const HALF: usize = VALUE_BYTES / 2;
    let mut value = [0; VALUE_BYTES];
    let mut word = first_word(row);
    for bytes in value.as_chunks_mut().0.iter_mut().take(HALF.div_ceil(8)) {
        *bytes = word.to_le_bytes();
        word = word.rotate_left(29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }
    value.copy_within(..HALF, HALF);
    value
}

/// The check for timed reads: the length, and the first eight bytes, which no two rows share. The
/// other bytes are left to the hash of the contents.
pub fn is_value_of(row: u64, bytes: &[u8]) -> bool {
    bytes.len() == VALUE_BYTES && bytes.starts_with(&first_word(row).to_le_bytes())
}

fn first_word(row: u64) -> u64 {
    // The top byte keeps it apart from the words of keys.
    scramble(row | 1 << 56)
}

fn concatenate(high: u64, low: u64) -> Key {
    (u128::from(high) << 64 | u128::from(low)).to_be_bytes()
}

/// SplitMix64's output function. It is a bijection, so distinct rows never collide.
pub fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

/// The row that has this key among random ones: the inverse of [`scramble`].
pub fn row_of_random(key: &Key) -> u64 {
    let mut bits = (u128::from_be_bytes(*key) >> 64) as u64;
    bits = (bits ^ (bits >> 31) ^ (bits >> 62)).wrapping_mul(0x3196_42b2_d24d_8ec3);
    bits = (bits ^ (bits >> 27) ^ (bits >> 54)).wrapping_mul(0x96de_1b17_3f11_9089);
    (bits ^ (bits >> 30) ^ (bits >> 60)).wrapping_sub(0x9e37_79b9_7f4a_7c15)
}
