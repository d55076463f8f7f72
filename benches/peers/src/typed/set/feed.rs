//! A feed: rows that are mostly text, in many short partitions.

use std::iter::{repeat_n, repeat_with};
use std::sync::LazyLock;

use anyhow::Result;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{Record, SEED, START};
use crate::dataset::scramble;

const POSTS_PER_USER: u64 = 100;
const HOUR_MILLIS: i64 = 3_600_000;
const AUTHORS_PER_USER: u64 = 12;
const KINDS: [&str; 3] = ["post", "reply", "share"];
const VOCABULARY: usize = 20_000;

/// Common words are shorter, as in a language.
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(SEED);
    let word = |rank: usize| {
        let letters = 2 + rank.ilog10() as usize + rng.usize(..3);
        repeat_with(|| rng.lowercase()).take(letters).collect()
    };
    (1..=VOCABULARY).map(word).collect()
});

/// Holds each word as often as Zipf's law has it, so that a draw is one look-up.
static URN: LazyLock<Vec<u16>> = LazyLock::new(|| {
    (0..VOCABULARY).flat_map(|word| repeat_n(word as u16, 10 * VOCABULARY / (word + 1))).collect()
});

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Post {
    pub author: String,
    pub kind: String,
    pub likes: i64,
    pub reply_to: Option<i64>,
    pub body: String,
}

impl Record for Post {
    const SUMMED: &str = "likes";

    /// The first of the user's authors.
    type Source = u64;

    fn partitions(rows: u64) -> u64 {
        rows.div_ceil(POSTS_PER_USER)
    }

    fn source(user: u64, rng: &mut Rng) -> (String, u64) {
        (format!("{:016x}{:08x}", scramble(user), rng.u32(..)), user * AUTHORS_PER_USER)
    }

    fn next(first_author: &mut u64, turn: i64, rng: &mut Rng) -> (i64, Self) {
        let mut words = [""; 50];
        let words = &mut words[..rng.usize(3..=50)];
        words.fill_with(|| &WORDS[usize::from(URN[rng.usize(..URN.len())])]);
        let author = scramble(*first_author + rng.u64(..AUTHORS_PER_USER)) % 1_000_000;
        let post = Self {
            author: format!("user{author:06}"),
            kind: KINDS[rng.usize(..KINDS.len())].to_owned(),
            // Half have none, and one in a hundred has a hundred or more.
            likes: 10_000 / rng.i64(1..=10_000) - 1,
            reply_to: (rng.u32(..5) == 0).then(|| rng.i64(0..)),
            body: words.join(" "),
        };
        (START + turn * HOUR_MILLIS + rng.i64(0..HOUR_MILLIS), post)
    }

    fn summand(&self) -> f64 {
        self.likes as f64
    }

    fn summand_in(value: &[u8]) -> Result<f64> {
        let ((_author, _kind, likes), _) = postcard::take_from_bytes::<(&[u8], &[u8], i64)>(value)?;
        Ok(likes as f64)
    }

    fn mark(&self) -> u64 {
        (self.likes ^ self.reply_to.unwrap_or(0)) as u64 ^ (self.body.len() as u64) << 32
    }
}
