//! The protocol's numbers, strings and lists. All are big-endian.

use super::refusal::ProtocolError;

pub(super) type Parsed<T> = Result<T, ProtocolError>;

/// What is left to read of a request.
#[derive(Clone, Copy)]
pub(super) struct Body<'a>(pub &'a [u8]);

impl<'a> Body<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..len).ok_or_else(cut_short)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| cut_short())
    }

    #[inline]
    pub fn byte(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn short(&mut self) -> Parsed<usize> {
        self.array().map(u16::from_be_bytes).map(usize::from)
    }

    #[inline]
    pub fn int(&mut self) -> Parsed<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn long(&mut self) -> Parsed<i64> {
        self.array().map(i64::from_be_bytes)
    }

    #[inline]
    pub fn short_bytes(&mut self) -> Parsed<&'a [u8]> {
        self.short().and_then(|len| self.take(len))
    }

    /// `None` for a negative length.
    #[inline]
    pub fn bytes(&mut self) -> Parsed<Option<&'a [u8]>> {
        usize::try_from(self.int()?).ok().map(|len| self.take(len)).transpose()
    }

    pub fn string(&mut self) -> Parsed<&'a str> {
        text(self.short_bytes()?)
    }

    pub fn long_string(&mut self) -> Parsed<&'a str> {
        text(self.bytes()?.ok_or_else(cut_short)?)
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        (0..self.short()?).map(|_| item(self)).collect()
    }
}

#[cold]
fn cut_short() -> ProtocolError {
    ProtocolError::protocol("the request ends before its last part")
}

fn text(bytes: &[u8]) -> Parsed<&str> {
    str::from_utf8(bytes)
        .map_err(|cause| ProtocolError::protocol(format!("a text is not UTF-8: {cause}")))
}

/// Writes the notation. The limits of a statement and of a frame see to it that each number fits.
pub(super) trait Put {
    fn short(&mut self, number: usize);
    fn int(&mut self, number: usize);
    /// Overwrites an int that was put before its value was known.
    fn int_at(&mut self, at: usize, number: usize);
    /// Cuts what is longer than the protocol can say.
    fn string(&mut self, text: &str);
}

impl Put for Vec<u8> {
    #[inline]
    fn short(&mut self, number: usize) {
        self.extend((number as u16).to_be_bytes());
    }

    #[inline]
    fn int(&mut self, number: usize) {
        self.extend((number as u32).to_be_bytes());
    }

    #[inline]
    fn int_at(&mut self, at: usize, number: usize) {
        self[at..at + 4].copy_from_slice(&(number as u32).to_be_bytes());
    }

    fn string(&mut self, text: &str) {
        let len = text.floor_char_boundary(u16::MAX.into());
        self.short(len);
        self.extend_from_slice(&text.as_bytes()[..len]);
    }
}
