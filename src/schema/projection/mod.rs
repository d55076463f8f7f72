//! Some columns of many rows at once. Typed scans, CQL and Arrow all read column blocks through this.

mod batch;
mod query;
mod values;

pub use batch::ColumnBatch;
pub(crate) use batch::Wanted;
#[cfg(feature = "cql")]
pub(crate) use query::SliceRows;
pub(crate) use query::{Plan, SlicedQuery};
pub use values::ColumnValues;
