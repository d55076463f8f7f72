//! Charts of bars: bytes by cause, and the shape of each tree.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::palette::{Colour, FAINT, INK, hue};
use super::plot::{Axis, Drawn, LINE_HEIGHT, WIDTH, bytes, chart, label, lettering, svg, times};
use crate::lab::{Counters, Level, Outcome};

/// A cause's name, and its bytes.
type Cause = (&'static str, fn(&Counters) -> u64);

pub(super) const CAUSES: [Cause; 5] = [
    ("Log", |of| of.writes.log_bytes),
    ("Flush", |of| of.writes.flush_bytes),
    ("Compaction", |of| of.writes.compaction_bytes),
    ("Manifest", |of| of.writes.manifest_bytes),
    ("B-tree pages", |of| of.page_bytes),
];

const BAR_PITCH: u32 = 30;
const SHAPE_SIZE: (u32, u32) = (220, 170);

/// A name, and the lengths that lie end to end in its bar.
pub(super) type Bar<'a> = (&'a str, Vec<(f64, Colour)>);

pub(super) fn causes(engines: &[Outcome]) -> Drawn<String> {
    let bars = engines.iter().map(|Outcome { name, counters, .. }| {
        let share = |bytes: u64| bytes as f64 / counters.writes.user_bytes.max(1) as f64;
        let parts = CAUSES.iter().enumerate().map(|(at, (_, of))| (share(of(counters)), hue(at)));
        (&name[..], parts.collect())
    });
    ratios("Bytes written for each user byte", &bars.collect::<Vec<_>>())
}

/// Each bar with its name before it and its sum after it.
pub(super) fn ratios(title: &'static str, bars: &[Bar<'_>]) -> Drawn<String> {
    let sum = |(_, parts): &Bar<'_>| parts.iter().map(|(length, _)| length).sum::<f64>();
    let x = Axis::linear(title, bars.iter().map(sum).fold(0.0, f64::max), times);
    let y = Axis::linear("", bars.len() as f64, times);
    let names = bars.iter().map(|(name, _)| label(name).1).max().unwrap_or(0);
    svg((WIDTH, 68 + BAR_PITCH * bars.len() as u32), |canvas| {
        let chart = chart(canvas, (x, y), (names + 20, 60))?;
        for (bar @ (name, parts), above) in bars.iter().zip((0..bars.len()).rev()) {
            let at = |length: f64| chart.backend_coord(&(length, above as f64 + 0.5));
            let ((start, y), mut reached) = (at(0.0), 0.0);
            for &(length, colour) in parts {
                let corners = [(at(reached).0, y - 10), (at(reached + length).0, y + 10)];
                canvas.draw(&Rectangle::new(corners, colour.rgb().filled()))?;
                reached += length;
            }
            canvas.draw_text(&label(name).0, &lettering(INK, HPos::Right), (start - 10, y))?;
            canvas.draw_text(
                &times(sum(bar)),
                &lettering(INK, HPos::Left),
                (at(reached).0 + 8, y),
            )?;
        }
        Ok(())
    })
}

/// A bar for each run or level, the smallest on top. `widest` is the bytes that fill the width.
pub(super) fn shape(levels: &[Level], widest: u64, colour: Colour) -> Drawn<String> {
    let mut sizes: Vec<_> = levels.iter().map(|level| level.bytes).collect();
    sizes.sort_unstable();
    let (width, height) = (SHAPE_SIZE.0 as i32 - 62, SHAPE_SIZE.1 as i32);
    let pitch = (f64::from(height) / sizes.len() as f64).min(22.0);
    let has_room = pitch >= f64::from(LINE_HEIGHT - 2);
    svg(SHAPE_SIZE, |canvas| {
        for (at, &size) in sizes.iter().enumerate() {
            let [top, next] = [at, at + 1].map(|at| (at as f64 * pitch) as i32);
            let bottom = (next - (pitch / 4.0) as i32).max(top + 1);
            let right = ((size as f64 / widest as f64 * f64::from(width)) as i32).max(2);
            canvas.draw(&Rectangle::new([(0, top), (right, bottom)], colour.rgb().filled()))?;
            if has_room || at + 1 == sizes.len() {
                let place = (right + 6, ((top + bottom) / 2).clamp(8, height - 8));
                canvas.draw_text(&bytes(size as f64), &lettering(FAINT, HPos::Left), place)?;
            }
        }
        Ok(())
    })
}
