//! Finds the dead data that is worth a job of its own, under any strategy.

mod blob_gc;
mod estimate;
mod picker;

pub(crate) use blob_gc::{BlobGcPolicy, BlobUsage};
pub(crate) use estimate::GarbageEstimate;
pub(crate) use picker::{Finding, GarbagePicker};
