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

/// Asks for the first `lines` of `bytes`.
#[inline(always)]
pub(crate) fn prefetch_lines(bytes: &[u8], lines: usize) {
    bytes.iter().step_by(LINE_BYTES).take(lines).for_each(prefetch_line);
}

/// Asks for about as many bytes as `bytes` has, `distance` further on. Nothing need lie there.
#[inline(always)]
pub(crate) fn prefetch_past(bytes: &[u8], distance: usize) {
    for offset in (0..=bytes.len().min(MAX_BYTES)).step_by(LINE_BYTES) {
        prefetch_address(bytes.as_ptr().wrapping_add(distance + offset));
    }
}

#[inline(always)]
pub(crate) fn prefetch_line(byte: &u8) {
    prefetch_address(byte);
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch_address(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads a value nor faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn prefetch_address(_: *const u8) {}
