//! Says which planted bug is switched on. `run` makes this `widerow::planted` in a copy of the source.

use std::cell::Cell;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

static BUG: AtomicU8 = AtomicU8::new(0);

thread_local! {
    static WITHIN: Cell<u8> = const { Cell::new(0) };
}

/// Switches one bug on, or with 0 none.
pub fn plant(number: u8) {
    BUG.store(number, Relaxed);
}

pub(crate) fn bug(number: u8) -> bool {
    BUG.load(Relaxed) == number
}

/// For a bug in shared code that only one caller is to have: see [`bug_within`].
pub(crate) fn within<T>(number: u8, act: impl FnOnce() -> T) -> T {
    let outer = WITHIN.replace(number);
    let result = act();
    WITHIN.set(outer);
    result
}

/// Whether the bug is on, and this thread is [`within`] its number.
pub(crate) fn bug_within(number: u8) -> bool {
    bug(number) && WITHIN.get() == number
}
