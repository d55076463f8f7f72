//! Asks the processor for bytes ahead of their use, so that the waits for memory overlap.

#![allow(unsafe_code)]

pub(crate) const LINE_BYTES: usize = 64;
/// Past this, the processor's own prefetcher has seen the pattern.
const MAX_BYTES: usize = 4096;

#[inline]
pub(crate) fn prefetch(bytes: &[u8]) {
    let bytes = &bytes[..bytes.len().min(MAX_BYTES)];
    bytes.iter().step_by(LINE_BYTES).for_each(prefetch_line);
    bytes.last().map(prefetch_line);
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn prefetch_line(byte: &u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads a value nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(byte).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn prefetch_line(_: &u8) {}
