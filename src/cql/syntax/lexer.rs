//! Cuts text into tokens, skipping spaces and comments.
//!
//! The lexer never fails. Bad text becomes a token that no rule of the grammar accepts, so the
//! parser reports the first mistake in a script, whichever kind it is.

use std::borrow::Cow;

use crate::cql::position::Position;

/// Longest first, so that `<=` is not read as `<` and `=`.
const SYMBOLS: &[&str] = &[
    "..", "<=", ">=", "!=", "+=", "-=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", "[", "]",
    "{", "}", ",", ";", ":", ".", "?",
];
const DURATION_UNITS: &[&str] = &["y", "mo", "w", "d", "h", "m", "s", "ms", "us", "µs", "ns"];
const UUID_SHAPE: &[u8] = b"00000000-0000-0000-0000-000000000000";
const ISO_DURATION_SHAPE: &[u8] = b"P0000-00-00T00:00:00";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword or a bare name. Only the grammar can tell which.
    Word,
    QuotedName,
    String,
    /// Without its sign, which is a symbol.
    Integer,
    Float,
    Blob,
    Uuid,
    Duration,
    Symbol,
    /// The named thing runs to the end of the text.
    Unclosed(&'static str),
    /// A character that CQL has no use for.
    Stray,
    /// Any token that ends past the size limit of its statement. The parser marks these.
    OverLimit,
    End,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As written, with any quotes.
    pub text: &'a str,
    pub at: Position,
}

impl<'a> Token<'a> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, spelling: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(spelling)
    }

    pub fn is_any(&self, spellings: &[&str]) -> bool {
        spellings.iter().any(|spelling| self.is(spelling))
    }

    /// The text without its quotes and escapes.
    pub fn unquoted(&self) -> Cow<'a, str> {
        let inside = |quote| self.text.strip_prefix(quote)?.strip_suffix(quote);
        (inside("'").map(|text| text.replace("''", "'").into()))
            .or_else(|| inside("\"").map(|text| text.replace("\"\"", "\"").into()))
            .unwrap_or_else(|| inside("$$").unwrap_or(self.text).into())
    }
}

/// Cheap to clone, which is how the parser looks ahead.
#[derive(Clone)]
pub(super) struct Lexer<'a> {
    unread: &'a str,
    at: Position,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        // Editors on Windows begin a file with a byte order mark.
        Self { unread: text.strip_prefix('\u{feff}').unwrap_or(text), at: Position::START }
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread.len()
    }

    /// The next token; after the last, `End` for ever.
    pub fn next_token(&mut self) -> Token<'a> {
        while let Some(length) = blank(self.unread) {
            self.take(length);
        }
        let (kind, length) = token(self.unread);
        Token { kind, at: self.at, text: self.take(length) }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, unread) = self.unread.split_at(length);
        (self.unread, self.at) = (unread, self.at.after(taken));
        taken
    }
}

/// Whether the text ends with a semicolon that ends a statement, or has no token at all.
pub(crate) fn is_complete(text: &str) -> bool {
    let (mut lexer, mut is_between, mut is_in_batch) = (Lexer::new(text), true, false);
    loop {
        let token = lexer.next_token();
        if token.kind == Kind::End {
            return is_between && !is_in_batch;
        }
        is_in_batch = (is_in_batch || (is_between && token.is("BEGIN"))) && !token.is("APPLY");
        is_between = token.is(";");
    }
}

/// The length of the spaces or the comment at the start of `text`.
fn blank(text: &str) -> Option<usize> {
    if text.starts_with("--") || text.starts_with("//") {
        Some(text.find(['\n', '\r']).unwrap_or(text.len()))
    } else if let Some(comment) = text.strip_prefix("/*") {
        comment.find("*/").map(|length| length + 4)
    } else {
        Some(run(text, u8::is_ascii_whitespace)).filter(|&length| length > 0)
    }
}

/// The kind and length of the token at the start of `text`.
fn token(text: &str) -> (Kind, usize) {
    let unclosed = |what| (Kind::Unclosed(what), text.len());
    match text.as_bytes() {
        [] => (Kind::End, 0),
        bytes if has_shape(bytes, UUID_SHAPE) => (Kind::Uuid, UUID_SHAPE.len()),
        bytes if has_shape(bytes, ISO_DURATION_SHAPE) => (Kind::Duration, ISO_DURATION_SHAPE.len()),
        [b'0', b'x' | b'X', ..] => (Kind::Blob, 2 + run(&text[2..], u8::is_ascii_hexdigit)),
        [b'0'..=b'9', ..] => number(text),
        [b'a'..=b'z' | b'A'..=b'Z', ..] => {
            (Kind::Word, run(text, |&byte| byte.is_ascii_alphanumeric() || byte == b'_'))
        }
        [b'\'', ..] => quoted(text, '\'').map_or(unclosed("string"), |n| (Kind::String, n)),
        [b'"', ..] => quoted(text, '"').map_or(unclosed("name"), |n| (Kind::QuotedName, n)),
        [b'$', b'$', ..] => {
            text[2..].find("$$").map_or(unclosed("string"), |n| (Kind::String, n + 4))
        }
        [b'/', b'*', ..] => unclosed("comment"),
        _ => match SYMBOLS.iter().find(|&symbol| text.starts_with(symbol)) {
            Some(symbol) => (Kind::Symbol, symbol.len()),
            None => (Kind::Stray, text.ceil_char_boundary(1)),
        },
    }
}

/// A zero in `shape` stands for any hexadecimal digit.
fn has_shape(bytes: &[u8], shape: &[u8]) -> bool {
    bytes.len() >= shape.len()
        && shape.iter().zip(bytes).all(|(&shape, &byte)| match shape {
            b'0' => byte.is_ascii_hexdigit(),
            _ => byte == shape,
        })
}

fn number(text: &str) -> (Kind, usize) {
    let digits_from = |start: usize| start + run(&text[start..], u8::is_ascii_digit);
    let whole = digits_from(0);

    let mut after_digits = text[whole..].split(|character: char| !character.is_alphabetic());
    let suffix = after_digits.next().unwrap_or_default();
    if DURATION_UNITS.iter().any(|unit| unit.eq_ignore_ascii_case(suffix)) {
        let end = text.find(|character: char| !character.is_alphanumeric());
        return (Kind::Duration, end.unwrap_or(text.len()));
    }

    let has_point = text[whole..].starts_with('.') && !text[whole..].starts_with("..");
    let mantissa = if has_point { digits_from(whole + 1) } else { whole };
    let end = match text.as_bytes()[mantissa..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(mantissa + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(mantissa + 2),
        _ => mantissa,
    };
    (if end == whole { Kind::Integer } else { Kind::Float }, end)
}

/// The length of `text` through its closing quote. A doubled quote does not close it.
fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut end = 0;
    while text[end..].starts_with(quote) {
        end += text[end + 1..].find(quote)? + 2;
    }
    Some(end)
}

fn run(text: &str, belongs: impl Fn(&u8) -> bool) -> usize {
    text.bytes().take_while(belongs).count()
}
