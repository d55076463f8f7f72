//! Charts with a line for each engine: over the operations, or over the size of a table.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::palette::{Colour, FAINT, hue};
use super::plot::{
    Axis, Drawn, LINE_HEIGHT, WIDTH, bytes, chart, label, lettering, short, svg, times,
};
use crate::lab::{Comparison, Outcome, PhaseOutcome, Sample};

const HEIGHT: u32 = 300;
const LABEL_ROOM: i32 = 140;

struct Line<'a> {
    name: &'a str,
    colour: Colour,
    points: Vec<(f64, f64)>,
}

fn for_each<'a>(
    engines: &'a [Outcome],
    points: impl Fn(&Outcome) -> Vec<(f64, f64)>,
) -> Vec<Line<'a>> {
    let lines = engines.iter().enumerate();
    lines.map(|(at, of)| Line { name: &of.name, colour: hue(at), points: points(of) }).collect()
}

fn sampled(engine: &Outcome, figure: impl Fn(&Sample) -> Option<f64>) -> Vec<(f64, f64)> {
    let point =
        |sample: &Sample| Some((sample.operations as f64, figure(sample).filter(|&y| y > 0.0)?));
    engine.samples.iter().filter_map(point).collect()
}

fn heights<'a>(lines: &'a [Line<'_>]) -> impl Iterator<Item = f64> + 'a {
    lines.iter().flat_map(|line| &line.points).map(|&(_, y)| y)
}

pub(super) fn writes(comparison: &Comparison) -> Drawn<String> {
    let lines = for_each(&comparison.engines, |of| sampled(of, |at| Some(at.write_amplification)));
    over_time(
        comparison,
        Axis::logarithmic("Write amplification so far", heights(&lines), times),
        lines,
    )
}

pub(super) fn reads(comparison: &Comparison) -> Drawn<String> {
    let lines = for_each(&comparison.engines, |of| sampled(of, |at| at.read_amplification));
    over_time(comparison, Axis::logarithmic("Read amplification", heights(&lines), times), lines)
}

pub(super) fn space(comparison: &Comparison) -> Drawn<String> {
    let mut lines =
        for_each(&comparison.engines, |of| sampled(of, |at| Some(at.disk_bytes as f64)));
    let keepers = comparison.engines.iter().filter(|engine| !engine.discarded_data);
    let mut live = keepers.map(|of| sampled(of, |at| Some(at.estimated_live_bytes? as f64)));
    let live = live.find(|points| !points.is_empty());
    lines.extend(live.map(|points| Line { name: "live, estimated", colour: FAINT, points }));
    let highest = 1.05 * heights(&lines).fold(0.0, f64::max);
    over_time(comparison, Axis::linear("On disk", highest, bytes), lines)
}

/// The bytes written for each operation of a phase, against the operations up to its end.
pub(super) fn growth(comparison: &Comparison) -> Drawn<String> {
    let per_write = |engine: &Outcome, written: fn(&PhaseOutcome) -> u64| {
        let points =
            engine.phases.iter().filter(|phase| phase.operations > 0).scan(0, |rows, phase| {
                *rows += phase.operations;
                Some((*rows as f64, written(phase) as f64 / phase.operations as f64))
            });
        points.collect()
    };
    let mut lines = for_each(&comparison.engines, |of| per_write(of, |phase| phase.file_bytes));
    let log = comparison.engines.first().map(|of| per_write(of, |phase| phase.log_bytes));
    lines.extend(log.map(|points| Line { name: "the log alone", colour: FAINT, points }));
    let rows = lines.iter().flat_map(|line| &line.points).map(|&(rows, _)| rows);
    let y = Axis::logarithmic("Written for one write", heights(&lines), bytes);
    draw((Axis::logarithmic("Rows in the table", rows, short), y), lines, &[])
}

fn over_time(comparison: &Comparison, y: Axis, lines: Vec<Line<'_>>) -> Drawn<String> {
    let x = Axis::linear("Operations", comparison.workload.operations() as f64, short);
    draw((x, y), lines, &comparison.workload.phases)
}

fn draw(axes: (Axis, Axis), lines: Vec<Line<'_>>, phases: &[(String, u64)]) -> Drawn<String> {
    svg((WIDTH, HEIGHT), |canvas| {
        let chart = chart(canvas, axes, (4, LABEL_ROOM))?;
        let (across, down) = chart.plotting_area().get_pixel_range();
        let mut done = 0;
        for (name, operations) in phases {
            let [from, to] =
                [done, done + operations].map(|at| chart.backend_coord(&(at as f64, 1.0)).0);
            done += operations;
            let (name, width) = label(name);
            if phases.len() > 1 && to - from > width + 8 {
                let border = [(from, down.start - LINE_HEIGHT), (from, down.end)];
                canvas.draw(&PathElement::new(border, FAINT.rgb().mix(0.5)))?;
                canvas.draw_text(
                    &name,
                    &lettering(FAINT, HPos::Left),
                    (from + 5, down.start - 9),
                )?;
            }
        }

        let mut ends = Vec::new();
        for Line { name, colour, points } in lines {
            let pixels: Vec<_> = points.iter().map(|point| chart.backend_coord(point)).collect();
            let Some(&end) = pixels.last() else { continue };
            canvas.draw(&PathElement::new(pixels, colour.rgb().stroke_width(2)))?;
            canvas.draw(&Circle::new(end, 3, colour.rgb().filled()))?;
            ends.push((end.1, name, colour));
        }
        ends.sort_by_key(|&(y, ..)| y);
        let mut highest = 0;
        for (at, &(y, name, colour)) in ends.iter().enumerate() {
            // Below the label before, yet with room for those after.
            let lowest = down.end - (ends.len() - at - 1) as i32 * LINE_HEIGHT;
            let y = y.max(highest).min(lowest);
            canvas.draw_text(
                &label(name).0,
                &lettering(colour, HPos::Left),
                (across.end + 10, y),
            )?;
            highest = y + LINE_HEIGHT;
        }
        Ok(())
    })
}
