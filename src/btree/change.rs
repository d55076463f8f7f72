//! One write, as the log holds it inside the engine's kind of record: what was asked, not what
//! became of the pages.
//!
//! ```text
//! change:  kind u8 | key bytes | value, operand or end key
//! ```

use super::scan::Keys;
use crate::codec::{Decoder, put_bytes};
use crate::error::Malformed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Put,
    Merge,
    Delete,
    DeleteBetween,
    DeleteFrom,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Change<'a> {
    pub kind: Kind,
    pub key: &'a [u8],
    pub rest: &'a [u8],
}

impl<'a> Change<'a> {
    pub fn deleting(keys: &'a Keys) -> Self {
        let kind = if keys.end.is_some() { Kind::DeleteBetween } else { Kind::DeleteFrom };
        Self { kind, key: &keys.start, rest: keys.end.as_deref().unwrap_or_default() }
    }

    /// The counterpart of [`deleting`](Self::deleting).
    pub fn keys(self) -> Keys {
        let end = (self.kind == Kind::DeleteBetween).then(|| self.rest.to_vec());
        Keys { start: self.key.to_vec(), end }
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        out.push(self.kind as u8);
        put_bytes(out, self.key);
        out.extend_from_slice(self.rest);
    }

    pub fn decode(mut input: Decoder<'a>) -> Result<Self, Malformed> {
        let kinds = [Kind::Put, Kind::Merge, Kind::Delete, Kind::DeleteBetween, Kind::DeleteFrom];
        let kind = *kinds.get(usize::from(input.u8()?)).ok_or(Malformed)?;
        Ok(Self { kind, key: input.bytes()?, rest: input.0 })
    }
}
