//! A client's socket, with TLS or without. One thread receives, and any may send.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustls::ServerConnection;

use super::node::Node;
use super::response_sink::ResponseSink;
use crate::vfs::socket;

pub(super) struct Transport {
    pub socket: TcpStream,
    node: Arc<Node>,
    /// Held for a whole send, so that frames do not mingle.
    sending: Mutex<()>,
    tls: Option<Mutex<ServerConnection>>,
}

impl Transport {
    pub fn new(socket: TcpStream, node: &Arc<Node>) -> io::Result<Self> {
        let settings = &node.settings;
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_write_timeout(Some(settings.idle_timeout))?;
        let tls = settings.tls.clone().map(ServerConnection::new).transpose();
        let tls = tls.map_err(io::Error::other)?.map(Mutex::new);
        Ok(Self { socket, node: node.clone(), sending: Mutex::default(), tls })
    }

    /// Reads the socket once, through `buffer`, and appends what the client said to `heard`. Returns
    /// how many bytes it read, which is 0 once the client has closed.
    pub fn receive(&self, buffer: &mut [u8], heard: &mut Vec<u8>) -> io::Result<usize> {
        let len = socket::read(&self.socket, buffer)?;
        let mut unread = &buffer[..len];
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else {
            heard.extend_from_slice(unread);
            return Ok(len);
        };
        while !unread.is_empty() && tls.read_tls(&mut unread)? > 0 {
            let state = tls.process_new_packets();
            // The handshake, or the alert that says what was wrong.
            self.flush(&mut tls)?;
            let state = state.map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))?;
            tls.reader().take(state.plaintext_bytes_to_read() as u64).read_to_end(heard)?;
        }
        Ok(len)
    }

    fn flush(&self, tls: &mut ServerConnection) -> io::Result<()> {
        while tls.wants_write() {
            match tls.write_tls(&mut &self.socket) {
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn write_all(&self, mut frames: &[u8]) -> io::Result<()> {
        let _turn = self.sending.lock();
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else {
            return (&self.socket).write_all(frames);
        };
        while !frames.is_empty() {
            match tls.writer().write(frames)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                taken => frames = &frames[taken..],
            }
            self.flush(&mut tls)?;
        }
        Ok(())
    }

    /// Says that nothing more will be sent.
    pub fn finish(&self) -> io::Result<()> {
        let _turn = self.sending.lock();
        if let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) {
            tls.send_close_notify();
            self.flush(&mut tls)?;
        }
        self.socket.shutdown(Shutdown::Write)
    }
}

impl ResponseSink for Transport {
    fn send(&self, frames: &[u8]) -> io::Result<()> {
        if self.node.is_muted.load(Relaxed) {
            return Ok(());
        }
        // Half a frame may have gone out, so nothing can follow it.
        self.write_all(frames).inspect_err(|_| self.hang_up())
    }

    fn hang_up(&self) {
        // It fails only if the connection has ended already.
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}
