//! Places in the text of a script, and the errors that point at them.

use std::fmt::{self, Display};

use crate::error::{Error, ErrorKind, Result};

/// A line, and a character within it. Both count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// The position after `text`, which starts at this one.
    pub fn after(self, text: &str) -> Self {
        text.chars().fold(self, |Self { line, column }, character| match character {
            '\n' => Self { line: line + 1, column: 1 },
            _ => Self { line, column: column + 1 },
        })
    }

    pub fn error(self, kind: ErrorKind, message: impl Display) -> Error {
        Error::new(kind, message).at(self)
    }

    /// What is written here is not CQL.
    pub fn syntax(self, message: impl Display) -> Error {
        self.error(ErrorKind::Syntax, message)
    }

    /// What is written here is CQL, but makes no sense.
    pub fn invalid(self, message: impl Display) -> Error {
        self.error(ErrorKind::InvalidInput, message)
    }

    /// An option that is written here cannot be had.
    pub fn configuration(self, message: impl Display) -> Error {
        self.error(ErrorKind::Configuration, message)
    }

    /// Fails, as [`Self::invalid`], unless `holds`.
    pub fn require(self, holds: bool, message: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.invalid(message)) }
    }

    /// What is written here would work in Cassandra, and does not in widerow.
    pub fn unsupported(self, feature: impl Display) -> Error {
        self.invalid(format_args!("{feature} is not supported"))
    }

    /// For `map_err`: points an error from the engine at this position.
    pub fn with_position(self) -> impl Fn(Error) -> Error {
        move |error| error.at(self)
    }
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, column {}", self.line, self.column)
    }
}

/// `; did you mean x?` if one of `known` is likely what `typed` should have been, and else nothing.
pub(super) fn suggestion<T: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = T>) -> String {
    const LONGEST_TYPO: usize = 100;
    if typed.len() > LONGEST_TYPO {
        return String::new();
    }
    let folded = |name: &str| name.trim_matches('"').to_lowercase();
    let distances = known.into_iter().filter(|name| name.as_ref().len() <= LONGEST_TYPO);
    let distances =
        distances.map(|name| (strsim::osa_distance(&folded(typed), &folded(name.as_ref())), name));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, name)) if distance <= typed.chars().count() / 3 => {
            format!("; did you mean {}?", name.as_ref())
        }
        _ => String::new(),
    }
}
