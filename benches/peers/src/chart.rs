//! The chart in the README: widerow's rate over that of its best peer, as a bar for each workload.

use anyhow::{Context, Result, ensure};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Deserialize;

const WIDTH: i32 = 760;
const BAR_PITCH: i32 = 20;
const TOP: i32 = 44;
/// Where a ratio of 1 lies. Bars run from there, so a lost workload points left.
const PAR: i32 = 230;
const PIXELS_PER_DOUBLING: f64 = 90.0;
/// A longer bar is cut off here, and its label tells the rest.
const LONGEST: f64 = 32.0;
const SHORTEST: f64 = 0.5;

const INK: RGBColor = RGBColor(0x1c, 0x24, 0x30);
const GRID: RGBColor = RGBColor(0xd5, 0xda, 0xe1);
const WON: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const LOST: RGBColor = RGBColor(0xd5, 0x5e, 0x00);

/// What the chart needs of a [`Standing`](crate::standings::Standing).
#[derive(Deserialize)]
struct Entry {
    workload: String,
    engine: String,
    ratio_to_fastest_peer: Option<f64>,
}

pub enum Line {
    Bar {
        name: String,
        ratio: f64,
    },
    /// It names the bars below it.
    Heading {
        name: String,
        note: String,
    },
}

pub fn draw(race: &str) -> Result<String> {
    let bars = bars(race)?.into_iter().map(|(name, ratio)| Line::Bar { name, ratio });
    plot("Times as fast as the better of RocksDB and fjall", &bars.collect::<Vec<_>>())
}

pub fn plot(title: &str, lines: &[Line]) -> Result<String> {
    let bottom = TOP + BAR_PITCH * lines.len() as i32;
    let x_of =
        |ratio: f64| PAR + (ratio.clamp(SHORTEST, LONGEST).log2() * PIXELS_PER_DOUBLING) as i32;
    let lettering = |side| {
        ("system-ui, sans-serif", 16).into_font().color(&INK).pos(Pos::new(side, VPos::Center))
    };
    let mut svg = String::new();
    let size = (WIDTH as u32, bottom as u32 + 30);
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    canvas.fill(&WHITE)?;
    canvas.draw_text(title, &lettering(HPos::Left), (PAR, TOP / 2))?;
    for tick in [1.0, 2.0, 4.0, 8.0, 16.0, LONGEST] {
        let x = x_of(tick);
        canvas.draw(&PathElement::new([(x, TOP), (x, bottom)], GRID))?;
        canvas.draw_text(&format!("{tick}×"), &lettering(HPos::Center), (x, bottom + 14))?;
    }
    for (line, y) in lines.iter().zip((TOP + BAR_PITCH / 2..).step_by(BAR_PITCH as usize)) {
        let (name, ratio) = match line {
            Line::Bar { name, ratio } => (name, ratio),
            Line::Heading { name, note } => {
                canvas.draw(&Rectangle::new([(0, y - 9), (WIDTH, y + 9)], GRID.filled()))?;
                canvas.draw_text(name, &lettering(HPos::Left), (8, y))?;
                canvas.draw_text(note, &lettering(HPos::Left), (PAR, y))?;
                continue;
            }
        };
        let (end, colour) = (x_of(*ratio), if *ratio < 1.0 { LOST } else { WON });
        canvas.draw(&Rectangle::new([(PAR, y - 7), (end, y + 7)], colour.filled()))?;
        canvas.draw_text(name, &lettering(HPos::Right), (x_of(SHORTEST) - 8, y))?;
        let label = format!("{ratio:.*}×", if *ratio < 10.0 { 1 } else { 0 });
        canvas.draw_text(&label, &lettering(HPos::Left), (end.max(PAR) + 6, y))?;
    }
    canvas.present()?;
    drop(canvas);
    Ok(svg)
}

/// The highest ratio first. Paced puts have none worth showing, since all engines keep one pace.
fn bars(race: &str) -> Result<Vec<(String, f64)>> {
    let entries: Vec<Entry> = serde_json::from_str(race).context("reading the race's JSON")?;
    let ours =
        entries.into_iter().filter(|it| it.engine == "widerow" && it.workload != "paced-puts");
    let mut bars: Vec<_> =
        ours.filter_map(|it| Some((it.workload, it.ratio_to_fastest_peer?))).collect();
    ensure!(!bars.is_empty(), "the race has no workload with both widerow and RocksDB or fjall");
    bars.sort_by(|a, b| b.1.total_cmp(&a.1));
    Ok(bars)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_workload_is_drawn_like_any_other() {
        let race = r#"[
            {"workload": "gets-miss", "engine": "widerow", "ratio_to_fastest_peer": 0.8},
            {"workload": "gets-miss", "engine": "btree", "ratio_to_fastest_peer": 3.0},
            {"workload": "queue", "engine": "widerow", "ratio_to_fastest_peer": 70.0}
        ]"#;
        assert_eq!(bars(race).unwrap(), [("queue".into(), 70.0), ("gets-miss".into(), 0.8)]);
        let svg = draw(race).unwrap();
        assert!(svg.contains("0.8×") && svg.contains("70×"));
        assert!(draw("[]").is_err());
    }
}
