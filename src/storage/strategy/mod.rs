//! The strategies, which see only metadata and propose jobs. `crate::compaction` is their public face.

mod adaptive;
mod fifo;
mod job;
mod lazy_leveling;
mod leveled;
mod plan;
mod read_cost;
mod size_tiered;
mod stored;
#[cfg(test)]
mod tests;
mod tiers;
mod time_window;
mod unified;

pub use adaptive::Adaptive;
pub use fifo::Fifo;
pub(crate) use job::{Action, may_hide};
pub use job::{Job, Target};
pub use lazy_leveling::LazyLeveling;
pub use leveled::Leveled;
pub use plan::{LAST_LEVEL, Plan, Shape, Strategy};
pub(crate) use read_cost::ReadCosts;
pub use size_tiered::SizeTiered;
pub(crate) use stored::{built_in, check_name, discards, spec_of};
pub use time_window::TimeWindow;
pub use unified::Unified;

use crate::storage::manifest::Run;
use crate::storage::sstable::FileInfo;
