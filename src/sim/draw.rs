//! The source of a history's choices: a seed, or bytes that a coverage-guided fuzzer mutates.

use fastrand::Rng;

pub(super) enum Draw<'a> {
    Seeded(Rng),
    /// Once they run out, every choice is the first.
    Bytes(&'a [u8]),
}

impl Draw<'_> {
    pub fn seeded(seed: u64) -> Self {
        Self::Seeded(Rng::with_seed(seed))
    }

    pub fn is_spent(&self) -> bool {
        matches!(self, Self::Bytes([]))
    }

    /// A number below `limit`, which is from 1 to 65,536.
    pub fn below(&mut self, limit: u32) -> u32 {
        match self {
            Self::Seeded(rng) => rng.u32(..limit),
            Self::Bytes(bytes) => {
                let mut byte = || u32::from(bytes.split_off_first().copied().unwrap_or(0));
                (if limit <= 256 { byte() } else { byte() << 8 | byte() }) % limit
            }
        }
    }

    pub fn byte_below(&mut self, limit: u8) -> u8 {
        self.below(limit.into()) as u8
    }

    pub fn word(&mut self) -> u16 {
        self.below(1 << 16) as u16
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.below(100) >= 100 - chance
    }

    pub fn maybe<T>(&mut self, chance: u32, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.percent(chance).then(|| draw(self))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize]
    }

    /// A position, with a chance in proportion to its weight. Not all may be zero.
    pub fn weighted(&mut self, weights: &[u32]) -> usize {
        let mut rest = self.below(weights.iter().sum());
        let found = weights.iter().position(|&weight| {
            let hit = rest < weight;
            rest = rest.saturating_sub(weight);
            hit
        });
        found.unwrap_or(0)
    }
}
