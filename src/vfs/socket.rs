//! What the server needs of sockets beyond the standard library, and so of the operating system.

use std::io::{self, PipeReader, PipeWriter};
use std::net::{TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

/// Lets so many connections wait to be accepted.
pub(crate) fn set_backlog(socket: &TcpListener, connections: i32) -> io::Result<()> {
    Ok(rustix::net::listen(socket, connections)?)
}

/// One read, which no signal can fail.
#[inline]
pub(crate) fn read(socket: &TcpStream, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(retry_on_intr(|| rustix::io::read(socket, &mut *buffer))?)
}

/// The bytes that have arrived, and can be read without waiting.
pub(crate) fn unread_bytes(socket: &TcpStream) -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(socket)?)
}

/// What ended a [`StopSignal::wait`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Woken {
    Readable,
    Stopping,
    Late,
}

/// Wakes all who wait, now or later, once the writing end of its pipe is dropped.
pub(crate) struct StopSignal(PipeReader);

impl StopSignal {
    pub fn new() -> io::Result<(Self, PipeWriter)> {
        io::pipe().map(|(reader, writer)| (Self(reader), writer))
    }

    /// Waits for this signal, for something to read or accept, or for the deadline.
    pub fn wait(&self, socket: &impl AsFd, deadline: Instant) -> io::Result<Woken> {
        let mut all = [PollFd::new(socket, PollFlags::IN), PollFd::new(&self.0, PollFlags::IN)];
        let mut is_late = false;
        retry_on_intr(|| {
            let left = deadline.saturating_duration_since(Instant::now());
            is_late = left.is_zero();
            poll(&mut all, Timespec::try_from(left).ok().as_ref())
        })?;
        Ok(match all.map(|one| !one.revents().is_empty()) {
            [_, true] => Woken::Stopping,
            // The deadline comes first, or a client that never paused could stay for ever.
            [true, _] if !is_late => Woken::Readable,
            _ => Woken::Late,
        })
    }
}
