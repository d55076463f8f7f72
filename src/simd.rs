//! Lets one binary use the vector instructions of the processor that it finds itself on.

#![allow(unsafe_code)]

/// Runs `work`, which is compiled a second time for AVX2. It and all that it calls in its loops must be
/// `#[inline(always)]`. Every aarch64 has NEON, so one compilation serves there.
#[inline(always)]
pub(crate) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
        {
            // SAFETY: the processor has just been found to have those features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
