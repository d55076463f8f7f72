//! Waits for a socket, for the server to stop, or for a deadline.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Woken {
    Readable,
    Stopping,
    Late,
}

/// Wakes all who wait, now or later, once the writing end of its pipe is dropped.
pub(super) struct StopSignal(PipeReader);

impl StopSignal {
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        io::pipe().map(|(reader, writer)| (Self(reader), writer))
    }

    pub fn wait(&self, socket: &impl AsFd, deadline: Instant) -> io::Result<Woken> {
        let mut all = [PollFd::new(socket, PollFlags::IN), PollFd::new(&self.0, PollFlags::IN)];
        let mut is_late = false;
        rustix::io::retry_on_intr(|| {
            let left = deadline.saturating_duration_since(Instant::now());
            is_late = left.is_zero();
            poll(&mut all, Timespec::try_from(left).ok().as_ref())
        })?;
        Ok(match all.map(|one| !one.revents().is_empty()) {
            [_, true] => Woken::Stopping,
            // Or a client could stay for ever by never pausing in the middle of a request.
            [true, _] if !is_late => Woken::Readable,
            _ => Woken::Late,
        })
    }
}
