//! Zeroed memory for a memtable.

use std::ops::DerefMut;

use crate::vfs::pages;

/// From this size it is mapped: its unused end then costs nothing, and the system gets it all back
/// after a flush. An allocator would keep it, beside the next memtable set's pieces of other sizes. Huge
/// pages then spare a large memtable most of its page faults.
const MAPPED_BYTES: usize = 32 << 10;

pub(super) type Memory = Box<dyn DerefMut<Target = [u8]> + Send + Sync>;

pub(super) fn zeroed(bytes: usize) -> Memory {
    match (bytes >= MAPPED_BYTES).then(|| pages::anonymous(bytes)).flatten() {
        Some(map) => Box::new(map),
        None => Box::new(vec![0; bytes]),
    }
}
