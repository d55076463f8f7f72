//! The way back to a client.

use std::io;

/// Any thread may send whole frames.
pub(crate) trait ResponseSink: Send + Sync {
    /// Waits while the client does not read. After an error the connection is of no more use.
    fn send(&self, frames: &[u8]) -> io::Result<()>;

    /// Ends the connection at once, also for those who wait in [`send`](Self::send).
    fn hang_up(&self);
}
