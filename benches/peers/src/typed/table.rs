//! The standings as a Markdown table for each set, with a column for each entrant.

use super::standings::{Score, Standing};
use crate::table::markdown;

const LEGEND: &str = "\
Each figure is the median of the rounds, with the spread: highest less lowest, over the median.
k/s: thousands of reads or puts a second; for sums, of rows. Bytes are for each row, and KB for each read.
Ratio: widerow's figure over the best peer's. More is better for k/s, and less for bytes and KB.
cql-sum is held against the peers' sum.";

pub fn render(standings: &[Standing]) -> String {
    let tables = standings.chunk_by(|a, b| a.set == b.set).map(table_of_set);
    tables.chain([LEGEND.to_owned()]).collect::<Vec<_>>().join("\n\n")
}

fn table_of_set(standings: &[Standing]) -> String {
    // Every entrant has the first cell.
    let entrants: Vec<_> = standings[0].scores.iter().map(Score::entrant).collect();
    let numbers: Vec<_> =
        ["Ratio"].into_iter().chain(entrants.iter().map(String::as_str)).collect();
    let rows = standings.iter().map(|standing| row(standing, &entrants));
    markdown(&[&standings[0].set.to_string(), "Best peer"], &numbers, rows).to_string()
}

fn row(standing: &Standing, entrants: &[String]) -> Vec<String> {
    let (unit, scale) = if standing.cell.is_rate() { (", k/s", 1e3) } else { ("", 1.0) };
    let figure = |entrant: &String| {
        let score = standing.scores.iter().find(|score| score.entrant() == *entrant)?;
        let (median, percent) = (score.median / scale, score.spread * 100.0);
        Some(format!("{median:.*} ({percent:.0}%)", usize::from(median < 100.0)))
    };
    let first = [
        Some(format!("{}{unit}", standing.cell)),
        standing.best_peer.as_ref().map(Score::entrant),
        standing.ratio_to_best_peer.map(|ratio| format!("{ratio:.2}×")),
    ];
    first.into_iter().chain(entrants.iter().map(figure)).map(Option::unwrap_or_default).collect()
}
