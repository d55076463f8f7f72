//! The one way in for the tools that must see files: `admin`, `sim`, `lab` and `btree`.

// Which of these are used depends on the features.
#![allow(unused_imports)]

pub(crate) use super::context::{Event, Task};
pub(crate) use super::strategy::{Action, ReadCosts};
pub(crate) use super::version_set::{BUFFERS_KEPT_PLAIN, uncompressed_bytes};

pub(crate) mod manifest {
    pub(crate) use crate::storage::manifest::*;
}

pub(crate) mod memtable {
    pub(crate) use crate::storage::memtable::*;
}

pub(crate) mod sstable {
    pub(crate) use crate::storage::sstable::*;
}

pub(crate) mod wal {
    pub(crate) use crate::storage::wal::*;
}

#[cfg(feature = "lab")]
pub(crate) fn version_of(tree: &super::LsmTree) -> std::sync::Arc<super::read::Version> {
    tree.version.load_full()
}

#[cfg(feature = "sim")]
impl super::Store {
    /// The kinds of event since the last call.
    pub fn take_events(&self) -> std::collections::BTreeSet<Event> {
        self.context.take_events()
    }

    /// Runs one job of a strategy that is not the table's, and nothing else.
    pub fn run_next_job(
        &self,
        tree: &super::LsmTree,
        strategy: &dyn super::Strategy,
    ) -> crate::error::Result<()> {
        let choose = |state: &super::version_set::TableState| {
            let shape = super::Shape::new(&state.meta.runs, self.config().sizes.file_bytes);
            crate::threading::rank::outside(|| strategy.plan(&shape))
                .job
                .filter(|job| state.allows(job))
        };
        self.compactor.exclusively(|runner| runner.run_chosen(tree, choose)).map(drop)
    }
}
