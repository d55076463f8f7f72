//! Keeps a forked child away from its parent's database.
//!
//! The child shares the log's mapping and the lock, and has none of the engine's threads. So a write, or
//! the flush of a close, would damage what the parent has committed.

use widerow::{Error, ErrorKind, Result};

pub struct OfProcess<T> {
    process: u32,
    /// `None` only while it is dropped.
    value: Option<T>,
}

impl<T> OfProcess<T> {
    pub fn new(value: T) -> Self {
        Self { process: std::process::id(), value: Some(value) }
    }

    pub fn get(&self) -> Result<&T> {
        self.value.as_ref().filter(|_| self.process == std::process::id()).ok_or_else(foreign)
    }

    pub fn get_mut(&mut self) -> Result<&mut T> {
        self.value.as_mut().filter(|_| self.process == std::process::id()).ok_or_else(foreign)
    }
}

fn foreign() -> Error {
    let remedy = "open it again in this one, with read_only=True while the other has it";
    Error::new(ErrorKind::InUse, format_args!("another process opened this database: {remedy}"))
}

impl<T> Drop for OfProcess<T> {
    fn drop(&mut self) {
        if self.get().is_err() {
            std::mem::forget(self.value.take());
        }
    }
}
