//! How a commit is stamped and synced.

use crate::storage::wal::Durability;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WriteOptions {
    pub durability: Durability,
    pub stamping: Stamping,
    pub syncer: Syncer,
}

impl From<Durability> for WriteOptions {
    fn from(durability: Durability) -> Self {
        Self { durability, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stamping {
    /// Each write wins over those before it.
    #[default]
    InOrder,
    /// All have one stamp, as in CQL.
    #[cfg_attr(not(feature = "cql"), allow(dead_code))]
    Shared,
}

/// Who syncs a commit of [`Durability::Sync`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Syncer {
    #[default]
    Commit,
    /// The caller syncs once for many commits, before it acknowledges any.
    #[cfg_attr(not(feature = "server"), allow(dead_code))]
    Caller,
}
