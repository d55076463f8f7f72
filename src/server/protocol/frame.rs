//! Cuts a stream of bytes into frames, and wraps answers in them.
//!
//! ```text
//! version u8 | flags u8 | stream i16 | opcode u8 | length u32 | body
//! compressed body:  length before compression u32 | an LZ4 block
//! ```

use std::borrow::Cow;

use super::notation::{Body, Parsed, Put};
use super::refusal::ProtocolError;

/// The protocol's own limit.
pub(crate) const MAX_BODY_BYTES: usize = 256 << 20;
const HEADER_BYTES: usize = 9;
const VERSION: u8 = 4;
const IS_RESPONSE: u8 = 0x80;

const IS_COMPRESSED: u8 = 0x01;
const IS_TRACED: u8 = 0x02;
const HAS_PAYLOAD: u8 = 0x04;

/// A shorter body takes one packet either way.
const WORTH_COMPRESSING: usize = 512;
/// No LZ4 block expands further, so a greater claim is refused before it is allocated.
const MAX_LZ4_RATIO: usize = 255;
/// What an inbox keeps of the room that a large frame took.
pub(crate) const KEPT_BYTES: usize = 256 << 10;

/// What kind of response a frame holds.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Opcode {
    Error = 0x00,
    Ready = 0x02,
    Authenticate = 0x03,
    Supported = 0x06,
    Result = 0x08,
    Event = 0x0c,
    AuthSuccess = 0x10,
}

pub(crate) struct Frame<'a> {
    pub stream: i16,
    pub(super) opcode: u8,
    flags: u8,
    body: &'a [u8],
}

pub(crate) enum Arrival<'a> {
    Frame(Frame<'a>),
    /// Its body is thrown away as it comes, and the frames after it are read as usual.
    TooLarge {
        stream: i16,
        bytes: usize,
    },
    /// Nothing after it can be understood.
    OtherVersion {
        stream: i16,
        version: u8,
    },
}

/// The bytes that have been received and not yet answered.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    taken: usize,
    to_discard: usize,
}

impl Inbox {
    /// Where to append what has been received.
    pub fn tail(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// `None` until the next frame is whole.
    #[inline]
    pub fn next(&mut self, max_body_bytes: usize) -> Option<Arrival<'_>> {
        let discarded = self.to_discard.min(self.bytes.len() - self.taken);
        (self.taken, self.to_discard) = (self.taken + discarded, self.to_discard - discarded);
        let rest = &self.bytes[self.taken..];
        let &[version, flags, high, low] = rest.first_chunk()?;
        let stream = i16::from_be_bytes([high, low]);
        if version != VERSION {
            self.taken = self.bytes.len();
            return Some(Arrival::OtherVersion { stream, version });
        }
        let (&[_, _, _, _, opcode, len @ ..], rest) = rest.split_first_chunk::<HEADER_BYTES>()?;
        let len = u32::from_be_bytes(len) as usize;
        if len > max_body_bytes {
            (self.taken, self.to_discard) = (self.taken + HEADER_BYTES, len);
            return Some(Arrival::TooLarge { stream, bytes: len });
        }
        let body = rest.get(..len)?;
        self.taken += HEADER_BYTES + len;
        Some(Arrival::Frame(Frame { stream, opcode, flags, body }))
    }

    /// Throws away the frame that has begun to arrive, and its rest as that comes. Returns its stream.
    pub fn discard_unfinished(&mut self) -> Option<i16> {
        let &[_, _, high, low, _, len @ ..] =
            self.bytes[self.taken..].first_chunk::<HEADER_BYTES>()?;
        let arrived = self.bytes.len() - self.taken - HEADER_BYTES;
        (self.taken, self.to_discard) =
            (self.bytes.len(), (u32::from_be_bytes(len) as usize).checked_sub(arrived)?);
        self.tidy();
        Some(i16::from_be_bytes([high, low]))
    }

    /// Lets go of the frames that have been taken.
    pub fn tidy(&mut self) {
        if self.taken > 0 {
            self.bytes.drain(..std::mem::take(&mut self.taken));
            self.bytes.shrink_to(KEPT_BYTES);
        }
    }
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn is_traced(&self) -> bool {
        self.flags & IS_TRACED != 0
    }

    /// What it claims to take once it is decompressed, or 0 if it is not compressed.
    #[inline]
    pub fn unpacked_len(&self) -> usize {
        let len = self.body.first_chunk().filter(|_| self.flags & IS_COMPRESSED != 0);
        len.map_or(0, |&len| u32::from_be_bytes(len) as usize)
    }

    #[inline]
    pub fn unpack(&self, max_bytes: usize) -> Parsed<Cow<'a, [u8]>> {
        if self.flags & IS_COMPRESSED == 0 || self.body.is_empty() {
            return Ok(Cow::Borrowed(self.body));
        }
        let mut body = Body(self.body);
        let len = body.int()?.cast_unsigned() as usize;
        if len > max_bytes {
            return Err(ProtocolError::too_large(len, max_bytes));
        }
        let is_possible = len <= body.0.len().saturating_mul(MAX_LZ4_RATIO);
        match is_possible.then(|| lz4_flex::decompress(body.0, len)) {
            Some(Ok(bytes)) if bytes.len() == len => Ok(Cow::Owned(bytes)),
            _ => {
                Err(ProtocolError::protocol("the request is marked as compressed, and is not LZ4"))
            }
        }
    }

    /// Passes over what a client has added for a server's plug-ins.
    #[inline]
    pub(super) fn skip_payload(&self, body: &mut Body<'_>) -> Parsed<()> {
        if self.flags & HAS_PAYLOAD != 0 {
            body.list(|body| body.short_bytes().and_then(|_| body.bytes()).map(drop))?;
        }
        Ok(())
    }
}

/// Where an answer goes, and how.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Envelope {
    pub stream: i16,
    pub may_compress: bool,
    pub trace: Option<uuid::Uuid>,
}

impl Envelope {
    /// For what answers no request.
    pub const EVENT: Self = Self::plain(-1);

    pub const fn plain(stream: i16) -> Self {
        Self { stream, may_compress: false, trace: None }
    }

    /// Appends a frame with the body that `fill` appends, or else with its refusal.
    #[inline]
    pub fn put(self, out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Parsed<Opcode>) {
        let start = out.len() + HEADER_BYTES;
        out.extend([0; HEADER_BYTES]);
        let mut flags = 0;
        if let Some(trace) = self.trace {
            out.extend(trace.as_bytes());
            flags |= IS_TRACED;
        }
        let opcode = fill(out).unwrap_or_else(|refusal| {
            out.truncate(start);
            flags = 0;
            refusal.put(out);
            Opcode::Error
        });
        if self.may_compress && out.len() - start >= WORTH_COMPRESSING && compress(out, start) {
            flags |= IS_COMPRESSED;
        }
        let ([high, low], len) = (self.stream.to_be_bytes(), (out.len() - start) as u32);
        let header = &mut out[start - HEADER_BYTES..start];
        header[..5].copy_from_slice(&[IS_RESPONSE | VERSION, flags, high, low, opcode as u8]);
        header[5..].copy_from_slice(&len.to_be_bytes());
    }

    pub fn refuse(self, refusal: ProtocolError, out: &mut Vec<u8>) {
        self.put(out, |_| Err(refusal));
    }

    /// Drivers look for these very words, in a frame that they can read, to try an older version.
    pub fn refuse_version(self, version: u8, out: &mut Vec<u8>) {
        let message = format!(
            "Invalid or unsupported protocol version ({version}); \
             the lowest supported version is {VERSION} and the greatest is {VERSION}"
        );
        let start = out.len();
        self.refuse(ProtocolError::protocol(message), out);
        if (1..VERSION).contains(&version) {
            out[start] = IS_RESPONSE | version;
        }
        // Before version 3, a stream was one byte.
        if (1..3).contains(&version) {
            out.remove(start + 3);
        }
    }
}

/// Compresses what follows `start`, if that makes it shorter.
fn compress(out: &mut Vec<u8>, start: usize) -> bool {
    let (len, packed) = (out.len() - start, lz4_flex::compress(&out[start..]));
    let pays = packed.len() + 4 < len;
    if pays {
        out.truncate(start);
        out.int(len);
        out.extend_from_slice(&packed);
    }
    pays
}
