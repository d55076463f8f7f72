//! Bytes that are borrowed or shared, and as cheap to read as a plain slice either way.

#![allow(unsafe_code)]

use std::ops::{Deref, Range};
use std::sync::Arc;

/// Bytes in a mapped file or a memtable, or in the cache.
#[derive(Clone, Default)]
pub(crate) struct Bytes<'a> {
    /// If there is an owner, they last only as long as that, so they are lent only for as long as `self`.
    bytes: &'a [u8],
    _owner: Option<Arc<[u8]>>,
}

impl<'a> Bytes<'a> {
    #[inline(always)]
    pub fn borrowed(bytes: &'a [u8]) -> Self {
        Self { bytes, _owner: None }
    }

    pub fn shared(owner: Arc<[u8]>) -> Self {
        // SAFETY: an `Arc`'s contents neither move nor change while it is held, and `deref` lets no
        // reference outlive `self`.
        let bytes = unsafe { &*Arc::as_ptr(&owner) };
        Self { bytes, _owner: Some(owner) }
    }

    #[inline(always)]
    pub fn slice(mut self, range: Range<usize>) -> Self {
        self.bytes = &self.bytes[range];
        self
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        self.bytes
    }
}
