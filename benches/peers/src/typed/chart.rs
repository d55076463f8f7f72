//! The standings as a chart: a bar for each rate, under a heading with each set's bytes on disk.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::cell::Cell;
use super::standings::Standing;
use crate::chart::{Line, plot};

/// Whether it is this race that printed the JSON.
pub fn is_typed(race: &str) -> bool {
    serde_json::from_str(race).is_ok_and(|race: Value| race[0].get("set").is_some())
}

pub fn draw(race: &str) -> Result<String> {
    let standings: Vec<Standing> = serde_json::from_str(race).context("reading the race's JSON")?;
    let lines: Vec<_> = standings.iter().filter_map(line).collect();
    ensure!(!lines.is_empty(), "the race has no cell with both widerow and a peer");
    plot("Times as fast as the best peer, on typed rows", &lines)
}

/// The bytes on disk are a set's first cell, so they can head it.
fn line(standing: &Standing) -> Option<Line> {
    if standing.cell == Cell::DiskBytes {
        let (ours, best) = (standing.ours()?.median, standing.best_peer.as_ref()?);
        let note =
            format!("{ours:.0} bytes a row, against {:.0} in {}", best.median, best.entrant());
        return Some(Line::Heading { name: standing.set.to_string(), note });
    }
    let ratio = standing.ratio_to_best_peer.filter(|_| standing.cell.is_rate())?;
    Some(Line::Bar { name: standing.cell.to_string(), ratio })
}
