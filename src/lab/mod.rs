//! The amplification lab. Needs the feature `lab`.

pub use crate::btree::{BTree, BTreeOptions, BTreeScan, BTreeStats, Merger};
