//! Zeroed memory for a memtable.

#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use bytemuck::Zeroable;
use memmap2::MmapMut;

use crate::vfs::pages;

/// From this size it is mapped: its unused end then costs nothing, and the system gets it all back
/// after a flush. An allocator would keep it, beside the next memtable set's pieces of other sizes. Huge
/// pages then spare a large memtable most of its page faults.
const MAPPED_BYTES: usize = 32 << 10;

/// A slice that begins as zeros.
pub(super) struct Zeroed<T> {
    items: NonNull<[T]>,
    /// Without a mapping, the items came from a box.
    map: Option<Box<MmapMut>>,
}

// SAFETY: it owns its items, as a box does.
unsafe impl<T: Send> Send for Zeroed<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Zeroed<T> {}

impl<T: Zeroable> Zeroed<T> {
    pub fn new(len: usize) -> Self {
        let bytes = len * size_of::<T>();
        let mut map =
            (bytes >= MAPPED_BYTES).then(|| pages::anonymous(bytes)).flatten().map(Box::new);
        let items = match &mut map {
            Some(map) => NonNull::slice_from_raw_parts(NonNull::from(&mut map[..]).cast(), len),
            None => Box::leak(bytemuck::zeroed_slice_box(len)).into(),
        };
        Self { items, map }
    }
}

impl<T> Zeroed<T> {
    #[inline(always)]
    pub fn start(&self) -> NonNull<T> {
        self.items.cast()
    }
}

impl<T> Deref for Zeroed<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the items live as long as `self`. A mapping is aligned to a page, and zeros are a valid `T`.
        unsafe { self.items.as_ref() }
    }
}

impl<T> DerefMut for Zeroed<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and `&mut self` excludes any other use.
        unsafe { self.items.as_mut() }
    }
}

impl<T> Drop for Zeroed<T> {
    fn drop(&mut self) {
        if self.map.is_none() {
            // SAFETY: `new` has leaked this box, and nothing borrows from it any more.
            drop(unsafe { Box::from_raw(self.items.as_ptr()) });
        }
    }
}
