//! Rows as aligned columns, for people.
//!
//! Widths come from a page of rows at a time, which bounds memory. They only grow, and the header
//! is repeated when they do.

use std::io::Write;

use anyhow::Result;
use widerow::Value;
use widerow::cql::Rows;

use super::cells;
use crate::grid::{Cell, Grid};
use crate::terminal::counted;

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 4 << 20;

pub fn print(columns: &[String], rows: &mut Rows, out: &mut dyn Write) -> Result<()> {
    let headings: Vec<_> = columns.iter().map(|name| Cell::text(name)).collect();
    let mut grid = Grid::default();
    let mut count = 0;
    loop {
        let page = next_page(columns, rows)?;
        let needed = grid.widened(page.iter().chain([&headings]));
        if needed != grid {
            if count > 0 {
                writeln!(out)?;
            }
            grid = needed;
            writeln!(out, "{}", grid.header(&headings))?;
        }
        if page.is_empty() {
            return Ok(writeln!(out, "\n({})", counted(count, "row"))?);
        }
        page.iter().try_for_each(|line| writeln!(out, "{}", grid.line(line)))?;
        count += page.len() as u64;
    }
}

fn next_page(columns: &[String], rows: &mut Rows) -> Result<Vec<Vec<Cell>>> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_ROWS
        && bytes < PAGE_BYTES
        && let Some(row) = rows.next()
    {
        let line: Vec<_> = cells(&row?, columns).map(cell).collect();
        bytes += line.iter().map(Cell::memory_bytes).sum::<usize>();
        page.push(line);
    }
    Ok(page)
}

fn cell(value: Option<&Value>) -> Cell {
    match value {
        Some(Value::Text(text)) => Cell::text(text),
        Some(value) => Cell::figure(value),
        None => Cell::figure("null"),
    }
}
