//! Text in aligned columns.

use std::fmt::{self, Display};

use unicode_width::UnicodeWidthStr;

use crate::terminal::printable;

/// A longer value is printed whole, but does not push the other rows apart.
const WIDEST_COLUMN: usize = 100;

pub struct Cell {
    text: String,
    alignment: Alignment,
}

enum Alignment {
    Left,
    Right,
}

impl Cell {
    /// Text, which may be a user's. It goes to the left.
    pub fn text(text: &str) -> Self {
        Self { text: printable(text).into_owned(), alignment: Alignment::Left }
    }

    /// A number or the like. It goes to the right.
    pub fn figure(figure: impl Display) -> Self {
        Self { text: figure.to_string(), alignment: Alignment::Right }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + self.text.len()
    }
}

/// The width of each column.
#[derive(Clone, Default, PartialEq)]
pub struct Grid(Vec<usize>);

impl Grid {
    /// This grid, with room for the lines too.
    pub fn widened<'a>(&self, lines: impl IntoIterator<Item = &'a Vec<Cell>>) -> Self {
        let mut widths = self.0.clone();
        for line in lines {
            widths.resize(line.len().max(widths.len()), 0);
            for (width, cell) in widths.iter_mut().zip(line) {
                *width = cell.text.width().min(WIDEST_COLUMN).max(*width);
            }
        }
        Self(widths)
    }

    /// The headings, and a rule on the line below.
    pub fn header(&self, headings: &[Cell]) -> String {
        let rules: Vec<_> = self.0.iter().map(|width| "-".repeat(width + 2)).collect();
        format!("{}\n{}", self.line(headings), rules.join("+"))
    }

    pub fn line(&self, cells: &[Cell]) -> impl Display {
        fmt::from_fn(move |f| {
            for (index, (cell, width)) in cells.iter().zip(&self.0).enumerate() {
                let Cell { text, alignment } = cell;
                let padding = width.saturating_sub(text.width());
                f.write_str(if index == 0 { " " } else { " | " })?;
                match alignment {
                    Alignment::Left if index + 1 == cells.len() => f.write_str(text)?,
                    Alignment::Left => write!(f, "{text}{:padding$}", "")?,
                    Alignment::Right => write!(f, "{:padding$}{text}", "")?,
                }
            }
            Ok(())
        })
    }
}
