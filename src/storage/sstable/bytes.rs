//! Bytes that are borrowed or shared, and as cheap to read as a plain slice either way.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// Bytes in a mapped file or a memtable, or in the cache.
#[derive(Clone)]
pub(crate) struct Bytes<'a> {
    /// They lie in the owner, or else live for `'a`. A reference here would claim to be valid through a call
    /// that drops the owner.
    bytes: *const [u8],
    _owner: Option<Arc<[u8]>>,
    _borrow: PhantomData<&'a [u8]>,
}

// SAFETY: it stands for a `&[u8]` or an `Arc<[u8]>`, and both are `Send` and `Sync`.
unsafe impl Send for Bytes<'_> {}
// SAFETY: as above.
unsafe impl Sync for Bytes<'_> {}

impl Default for Bytes<'_> {
    fn default() -> Self {
        Self::borrowed(&[])
    }
}

impl<'a> Bytes<'a> {
    #[inline(always)]
    pub fn borrowed(bytes: &'a [u8]) -> Self {
        Self { bytes, _owner: None, _borrow: PhantomData }
    }

    pub fn shared(owner: Arc<[u8]>) -> Self {
        Self { bytes: Arc::as_ptr(&owner), _owner: Some(owner), _borrow: PhantomData }
    }

    /// A copy of `bytes`, in the memory of `self` if nobody shares that and it is large enough.
    #[inline]
    pub fn replaced_by(self, bytes: &[u8]) -> Self {
        let mut owner = self._owner;
        match owner.as_mut().and_then(Arc::get_mut).and_then(|own| own.get_mut(..bytes.len())) {
            Some(room) => room.copy_from_slice(bytes),
            None => owner = None,
        }
        Self::shared(owner.unwrap_or_else(|| bytes.into())).slice(0..bytes.len())
    }

    #[inline(always)]
    pub fn slice(mut self, range: Range<usize>) -> Self {
        self.bytes = &self[range];
        self
    }
}

impl Deref for Bytes<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are borrowed for longer than `self` lives, or lie in an `Arc` that `self` holds.
        unsafe { &*self.bytes }
    }
}
