//! Asks the processor for bytes ahead of their use, so that the waits for memory overlap.

#![allow(unsafe_code)]

pub(crate) const LINE_BYTES: usize = 64;
/// Past this, the processor's own prefetcher has seen the pattern.
const MAX_BYTES: usize = 4096;

#[inline]
pub(crate) fn prefetch(bytes: &[u8]) {
    prefetch_past(bytes, 0);
}

/// Asks for so many lines from the start of `bytes`, which may be shorter.
#[inline(always)]
pub(crate) fn prefetch_lines(bytes: &[u8], lines: usize) {
    (0..lines).for_each(|line| prefetch_address(bytes.as_ptr().wrapping_add(line * LINE_BYTES)));
}

/// Asks for about as many bytes as `bytes` has, `distance` further on. Nothing need lie there.
#[inline(always)]
pub(crate) fn prefetch_past(bytes: &[u8], distance: usize) {
    prefetch_after(bytes.as_ptr().wrapping_add(distance), bytes.len());
}

/// Asks for about `len` bytes from any address, and returns for how many.
#[inline(always)]
pub(crate) fn prefetch_after(start: *const u8, len: usize) -> usize {
    // Three lines at a time, so that a typical row takes one turn.
    let mut offset = 0;
    loop {
        (0..3).for_each(|line| prefetch_address(start.wrapping_add(offset + line * LINE_BYTES)));
        offset += 3 * LINE_BYTES;
        if offset >= len.min(MAX_BYTES) {
            return offset;
        }
    }
}

#[inline(always)]
pub(crate) fn prefetch_line(byte: &u8) {
    prefetch_address(byte);
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn prefetch_address(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads a value nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub(crate) fn prefetch_address(_: *const u8) {}
