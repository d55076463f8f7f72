//! YCSB's hash and its Zipf generator, which is that of Gray et al., SIGMOD 1994.

pub(in crate::lab) const YCSB_THETA: f64 = 0.99;
/// How many ranks YCSB draws from, whatever the number of records.
pub(in crate::lab) const YCSB_ITEMS: u64 = 10_000_000_000;

/// FNV-1a of the number's eight bytes, lowest first, made positive as a Java `long`.
pub(super) fn fnv(number: u64) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    number.to_le_bytes().into_iter().fold(0xcbf2_9ce4_8422_2325, step).cast_signed().unsigned_abs()
}

/// Draws ranks from 0, where rank k has a weight of 1 / (k + 1)^θ.
pub(super) struct Zipf {
    pub theta: f64,
    items: u64,
    /// The sum of all weights.
    zeta: f64,
}

impl Zipf {
    /// What YCSB draws from before it hashes the draw onto the records.
    pub const SCRAMBLED: Self =
        Self { theta: YCSB_THETA, items: YCSB_ITEMS, zeta: 26.469_028_201_783_02 };

    pub fn empty(theta: f64) -> Self {
        Self { theta, items: 0, zeta: 0.0 }
    }

    /// Takes time in proportion to the change.
    pub fn resize(&mut self, items: u64) {
        let weights = |from: u64, to: u64| -> f64 {
            (from..to).map(|rank| ((rank + 1) as f64).powf(-self.theta)).sum()
        };
        self.zeta += weights(self.items, items) - weights(items, self.items);
        self.items = items;
    }

    /// The rank for a uniform number in `0..1`.
    pub fn rank(&self, uniform: f64) -> u64 {
        let (items, first_two) = (self.items as f64, 1.0 + 0.5f64.powf(self.theta));
        let rank = match uniform * self.zeta {
            ..1.0 => 0,
            weight if weight < first_two => 1,
            _ => {
                let eta =
                    (1.0 - (2.0 / items).powf(1.0 - self.theta)) / (1.0 - first_two / self.zeta);
                (items * (eta * uniform - eta + 1.0).powf(1.0 / (1.0 - self.theta))) as u64
            }
        };
        rank.min(self.items - 1)
    }
}
