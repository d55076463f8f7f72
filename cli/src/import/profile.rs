//! What the whole of a column turned out to hold: its type, and what might surprise the user.

use std::fmt;

use widerow::Type;

use super::notation::Notation;
use super::spelling::{Kind, Untyped, could_group_thousands};

#[derive(Default)]
pub struct Profile {
    /// The kind that holds the typed values, and the value that made it so wide.
    widest: Option<(Kind, Sample)>,
    /// The first value that fits no kind, or not that of the values before it.
    misfit: Option<(Misfit, Sample)>,
    misfits_differ: bool,
    values: u64,
    words: u64,
    has_local_spellings: bool,
    points: Points,
}

#[derive(Clone, Copy, PartialEq)]
enum Misfit {
    Untyped(Untyped),
    OtherKind,
}

/// What the points in a column's numbers could mean.
#[derive(Default)]
enum Points {
    #[default]
    Unseen,
    DecimalOrThousands,
    Decimal,
}

impl Profile {
    pub fn observe(&mut self, text: &str, line: u64, notation: Notation) {
        self.values += 1;
        let plain = notation.plain(text);
        let kind = match plain.as_deref().map_or(Err(Untyped::LocalNumber), Kind::of) {
            Ok(kind) => kind,
            Err(reason) => return self.observe_misfit(Misfit::Untyped(reason), text, line),
        };
        let known = self.widest.as_ref().map(|(kind, _)| *kind);
        match known.map_or(Some(kind), |known| known.join(kind)) {
            None => self.observe_misfit(Misfit::OtherKind, text, line),
            Some(joined) if Some(joined) == known => {}
            Some(joined) => self.widest = Some((joined, Sample::new(text, line))),
        }
        if kind == Kind::Double && !matches!(self.points, Points::Decimal) {
            if could_group_thousands(text) {
                self.points = Points::DecimalOrThousands;
            } else if text.contains('.') {
                self.points = Points::Decimal;
            }
        }
    }

    /// JSON has only strings for times and UUIDs. Any other string stays text, however it looks.
    pub fn observe_text(&mut self, text: &str, line: u64, notation: Notation) {
        match notation.plain(text).as_deref().map(Kind::of) {
            Some(Ok(Kind::Date | Kind::Timestamp | Kind::Uuid))
            | Some(Err(Untyped::LocalDate | Untyped::BelowAMillisecond)) => {
                self.observe(text, line, notation)
            }
            _ => {
                self.values += 1;
                self.observe_misfit(Misfit::Untyped(Untyped::Word), text, line);
            }
        }
    }

    fn observe_misfit(&mut self, misfit: Misfit, text: &str, line: u64) {
        self.has_local_spellings |=
            matches!(misfit, Misfit::Untyped(Untyped::LocalNumber | Untyped::LocalDate));
        self.words += u64::from(misfit == Misfit::Untyped(Untyped::Word));
        let (_, first) = self.misfit.get_or_insert_with(|| (misfit, Sample::new(text, line)));
        self.misfits_differ |= first.text != text;
    }

    pub fn has_misfit(&self) -> bool {
        self.misfit.is_some()
    }

    /// The narrowest type that holds every value without loss.
    pub fn value_type(&self) -> Type {
        match (&self.widest, &self.misfit) {
            (Some((kind, _)), None) => kind.value_type(),
            _ => Type::Text,
        }
    }

    /// Why the column is text, if it looks as though it should not be.
    pub fn why_text(&self) -> Option<String> {
        if self.values == 0 {
            return Some("it has no values to infer a type from".to_owned());
        }
        let (misfit, sample) = self.misfit.as_ref()?;
        let has_one_misfit = self.widest.is_some() && !self.misfits_differ;
        if self.words * 2 > self.values && !has_one_misfit {
            return None;
        }
        let reason = match (misfit, &self.widest) {
            (Misfit::Untyped(Untyped::Code), _) => return None,
            (Misfit::Untyped(Untyped::LocalNumber), _) => {
                "is not a plain number; write numbers as in -1234.5".to_owned()
            }
            (Misfit::Untyped(Untyped::LocalDate), _) => {
                "is not a valid date with a four-digit year; write dates as in 2024-01-31 or 2024-01-31 18:30:00".to_owned()
            }
            (Misfit::Untyped(Untyped::TooManyDigits), _) => {
                "would be rounded as a number; to allow that, create the table first and pass --convert".to_owned()
            }
            (Misfit::Untyped(Untyped::BelowAMillisecond), _) => {
                "is finer than a timestamp's milliseconds; to allow rounding, create the table first and pass --convert"
                    .to_owned()
            }
            (Misfit::OtherKind, Some((_, other))) => format!("shares no exact type with {other}"),
            (_, Some((kind, _))) if has_one_misfit => format!(
                "is not a {}; if it marks a missing value, drop the table and import with --null {}",
                kind.value_type(),
                sample.excerpt()
            ),
            (_, Some((kind, _))) => format!("is not a {}, as most values are", kind.value_type()),
            (_, None) => return None,
        };
        Some(format!("{sample} {reason}"))
    }

    /// Whether another notation might read the column otherwise, as it would `12,5` or `1.200`.
    pub fn depends_on_notation(&self) -> bool {
        self.words == 0
            && (self.has_local_spellings || matches!(self.points, Points::DecimalOrThousands))
    }
}

/// A value to cite in a message.
pub struct Sample {
    text: String,
    line: u64,
}

impl Sample {
    pub fn new(text: &str, line: u64) -> Self {
        Self { text: text.to_owned(), line }
    }

    fn excerpt(&self) -> String {
        let shown = &self.text[..self.text.floor_char_boundary(60)];
        format!("{shown:?}{}", if shown.len() < self.text.len() { "..." } else { "" })
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} on line {}", self.excerpt(), self.line)
    }
}
