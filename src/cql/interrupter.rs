//! Stops queries that are running.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::{Error, ErrorKind, Result};

/// Stops the queries of a [`Session`](super::Session) from another thread or a signal handler. Its
/// clones all stop the same ones.
#[derive(Debug, Clone, Default)]
pub struct Interrupter(Arc<AtomicBool>);

impl Interrupter {
    /// From now until [`reset`](Self::reset), [`Rows`](super::Rows) that have more to read end with
    /// [`ErrorKind::Interrupted`], even in the middle of an aggregate or a filter. Writes are never
    /// interrupted.
    pub fn interrupt(&self) {
        self.0.store(true, Relaxed);
    }

    /// Lets queries run again.
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }

    /// Whether it has been interrupted since it was last reset.
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// The flag that [`interrupt`](Self::interrupt) sets, for a signal handler that takes one.
    pub fn flag(&self) -> &Arc<AtomicBool> {
        &self.0
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        match self.is_interrupted() {
            true => Err(Error::new(ErrorKind::Interrupted, "the query was interrupted")),
            false => Ok(()),
        }
    }
}
