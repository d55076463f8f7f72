//! Some columns of many rows at once. Typed scans, CQL and Arrow all read column blocks through this.

mod batch;
mod query;
mod values;

pub use batch::ColumnBatch;
pub(crate) use batch::Wanted;
pub(crate) use query::{Plan, SliceRows, SlicedQuery};
pub use values::ColumnValues;
