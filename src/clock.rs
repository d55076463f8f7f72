//! The database's time, which follows a clock without trusting it.
//!
//! A clock can be wrong for a while, and must then do no lasting harm. So there are two times:
//!
//! - **Now** is what reads hide expired cells by, and what writes count from.
//! - The **trusted time** is what purges go by. It never runs back, and now never falls below it.
//!
//! They are equal until the clock leaps forward, as it also seems to after a database has been closed. Now
//! then leaps with it, and the trusted time follows only once the leap has held for an hour. If the clock
//! comes back before that, so does now, and nothing has been purged that a read then misses.
//!
//! A clock that falls back in any other way is not followed, since rows written by it would die early.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::threading::LeafMutex;
use crate::time::{Millis, Stamp};

/// A step of the clock up to this size is taken for the passing of time. The background threads look at
/// the clock every second.
pub(crate) const TOLERANCE_MILLIS: i64 = 60_000;
const HOUR_MILLIS: i64 = 3_600_000;

/// Where a database gets the time. Supply your own to test expiry without waiting.
///
/// A step forward of more than a minute is a *leap*. It hides what has expired at once, but nothing is
/// purged by it until the clock has gone on for an hour, or [`compact`](crate::Db::compact) is called. If
/// the clock comes back before that, so does the database's time. It follows no other step back.
pub trait Clock: Send + Sync {
    /// The current time.
    fn now(&self) -> SystemTime;
}

pub(crate) struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> SystemTime {
        SystemTime::now()
    }
}

/// What the manifest keeps of the time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Time {
    pub now: Millis,
    pub trusted: Millis,
    /// The oldest leap that lies between the two.
    leap: Option<Leap>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Leap {
    to: Millis,
    millis: i64,
}

impl Time {
    pub fn trusted(now: Millis) -> Self {
        Self { now, trusted: now, leap: None }
    }

    /// Whether sums and differences of these times stay far from overflow.
    pub fn is_consistent(&self) -> bool {
        let is_sane = |millis| (0..=Stamp::MAX_MICROS).contains(&millis);
        is_sane(self.trusted.0)
            && is_sane(self.now.0)
            && self.trusted <= self.now
            && self.leap.is_none_or(|leap| {
                is_sane(leap.to.0) && (0..=self.untrusted_millis()).contains(&leap.millis)
            })
    }

    fn untrusted_millis(&self) -> i64 {
        self.now.0 - self.trusted.0
    }

    /// Takes in that the clock shows `clock`, which is `step` later than when it was last seen.
    fn follow(&mut self, clock: Millis, step: i64) {
        let lag = self.now.0 - clock.0;
        // It is back if it is at the trusted time, or has missed that by less than it had leapt.
        let is_back = self.leap.is_some() && self.trusted.0 - clock.0 < self.untrusted_millis();
        if lag > TOLERANCE_MILLIS && is_back {
            *self = Self::trusted(self.trusted);
        } else if lag > HOUR_MILLIS && (0..=TOLERANCE_MILLIS).contains(&step) {
            // Time waits for a clock that will catch up within the hour. One that has fallen further
            // still tells how fast time passes.
            self.pass(step);
        }
        // A further leap under an open database is no time for which the first has held.
        if let Some(leap) = self.leap.as_mut().filter(|_| step > TOLERANCE_MILLIS && lag < 0) {
            leap.to.0 -= lag;
        }
        self.advance_to(clock);
    }

    fn advance_to(&mut self, time: Millis) {
        match time.0 - self.now.0 {
            ..=0 => return,
            millis @ ..=TOLERANCE_MILLIS => self.pass(millis),
            millis => {
                self.leap.get_or_insert(Leap { to: time, millis });
                self.now = time;
            }
        }
        if let Some(held) = self.leap.take_if(|leap| time.0 - leap.to.0 >= HOUR_MILLIS) {
            self.trusted.0 += held.millis;
            // Any later leaps begin their hour now.
            let millis = self.untrusted_millis();
            self.leap = (millis > 0).then_some(Leap { to: time, millis });
        }
    }

    fn pass(&mut self, millis: i64) {
        self.now.0 += millis;
        self.trusted.0 += millis;
    }
}

/// Keeps a database's [`Time`] in step with its [`Clock`].
pub(crate) struct DatabaseClock {
    clock: Arc<dyn Clock>,
    time: LeafMutex<Time>,
    /// What the clock last showed, and the time that followed from it. They spare all but the first read
    /// of each millisecond the lock.
    last_reading: AtomicI64,
    now: AtomicI64,
}

impl DatabaseClock {
    /// It looks at the clock only when it is first asked, so that [`replay`](Self::replay) can come first.
    pub fn new(clock: Arc<dyn Clock>, time: Time) -> Self {
        Self {
            clock,
            time: LeafMutex::new(time),
            last_reading: (-1).into(),
            now: time.now.0.into(),
        }
    }

    /// For a new database, which has nothing to hold the clock against.
    pub fn first_time(clock: &dyn Clock) -> Time {
        Time::trusted(Millis(micros_of(clock) / 1000))
    }

    #[inline]
    pub fn now(&self) -> Millis {
        self.now_at(micros_of(&*self.clock))
    }

    /// The time, and the first stamp that belongs to it.
    #[inline]
    pub fn now_with_stamp(&self) -> (Millis, Stamp) {
        let micros = micros_of(&*self.clock);
        let now = self.now_at(micros);
        let within_millisecond = if now.0 == micros / 1000 { micros % 1000 } else { 0 };
        (now, Stamp::first_of(now.0 * 1000 + within_millisecond))
    }

    /// The time as it was when the clock was last read.
    pub fn last_now(&self) -> Millis {
        Millis(self.now.load(Relaxed))
    }

    /// Both times, up to date.
    pub fn time(&self) -> Time {
        self.change(|_, _| {})
    }

    /// How far the clock is behind the database's time.
    pub fn lag(&self) -> Duration {
        let mut lag = 0;
        self.change(|time, clock| lag = time.now.0.abs_diff(clock.0));
        Duration::from_millis(lag)
    }

    /// Takes in that a commit in the log was made at `made`.
    pub fn replay(&self, made: Millis) {
        if made == self.last_now() {
            return;
        }
        let made = Millis(made.0.clamp(0, Stamp::MAX_MICROS / 1000));
        let mut time = self.time.lock();
        // A commit between the trusted time and a leap was made after the clock had come back.
        if made > time.trusted
            && time.leap.is_some_and(|leap| made.0 < leap.to.0 - TOLERANCE_MILLIS)
        {
            *time = Time::trusted(time.trusted);
        }
        match time.leap {
            // The manifest may be from after the clock's return, and have counted the leap's duration already.
            Some(leap) if made.0 - leap.to.0 < HOUR_MILLIS => time.now = time.now.max(made),
            _ => time.advance_to(made),
        }
        self.now.store(time.now.0, Relaxed);
        self.last_reading.store(-1, Release);
    }

    /// Trusts every leap so far.
    pub fn trust(&self) {
        self.change(|time, _| *time = Time::trusted(time.now));
    }

    /// Sets both times to the clock's, even if that is earlier.
    pub fn reset(&self) {
        self.change(|time, clock| *time = Time::trusted(clock));
    }

    #[inline(always)]
    fn now_at(&self, micros: i64) -> Millis {
        match self.last_reading.load(Acquire) == micros / 1000 {
            true => self.last_now(),
            false => self.time().now,
        }
    }

    #[inline(never)]
    fn change(&self, change: impl FnOnce(&mut Time, Millis)) -> Time {
        let mut time = self.time.lock();
        // A reading from before the lock could be stale, and pass for a step back.
        let clock = Millis(micros_of(&*self.clock) / 1000);
        let last_reading = self.last_reading.load(Relaxed);
        time.follow(clock, if last_reading < 0 { 0 } else { clock.0 - last_reading });
        change(&mut time, clock);
        self.now.store(time.now.0, Relaxed);
        self.last_reading.store(clock.0, Release);
        *time
    }
}

#[inline]
fn micros_of(clock: &dyn Clock) -> i64 {
    // A clock gone wild must still leave stamps to hand out.
    const LATEST: u64 = Stamp::MAX_MICROS as u64 / 8 * 7;
    let since_epoch = clock.now().duration_since(UNIX_EPOCH).unwrap_or_default();
    (since_epoch.as_secs().min(LATEST / 1_000_000) * 1_000_000
        + u64::from(since_epoch.subsec_micros())) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_does_not_count_the_duration_of_a_leap_twice() {
        struct Stopped;
        impl Clock for Stopped {
            fn now(&self) -> std::time::SystemTime {
                UNIX_EPOCH + Duration::from_secs(1000)
            }
        }
        let back = Millis(1_000_000);
        let clock = DatabaseClock::new(Arc::new(Stopped), Time::trusted(back));
        (0..10).for_each(|seconds| clock.replay(Millis(1000 * HOUR_MILLIS + 1000 * seconds)));
        assert_eq!(clock.now(), back);
    }
}
