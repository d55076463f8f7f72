//! The native part of the Python package. `package/widerow/_native.pyi` documents what it offers.
//!
//! `database`, `rows`, `partitioner` and `sim` are what Python sees. Values cross as `objects` or as `arrow`, and
//! whatever comes in is then made to `fit` its column.

mod arrow;
mod database;
mod errors;
mod fit;
mod load;
mod objects;
mod partitioner;
mod process;
mod rows;
mod sim;
mod unread;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        database::Database, partitioner::Partitioner, rows::Rows, sim::Machine, sim::crash_test,
    };
}
