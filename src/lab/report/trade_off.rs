//! The trade-off chart: what each engine pays in writes for its reads, and for its space.

use plotters::prelude::*;
use plotters::style::text_anchor::HPos;

use super::palette::{FAINT, PAPER, hue};
use super::plot::{Axis, Canvas, Drawn, LINE_HEIGHT, WIDTH, chart, label, lettering, svg, times};
use crate::lab::Outcome;

const RADIUS: i32 = 6;

/// An axis's title, and its figure.
type Figure = (&'static str, fn(&Outcome) -> f64);

const FIGURES: [Figure; 2] = [
    ("Read amplification", |of| of.read_amplification),
    ("Space amplification, on average", |of| of.mean_space_amplification),
];

pub(super) fn draw(engines: &[Outcome]) -> Drawn<String> {
    let is_known = |(_, figure): &Figure| engines.iter().any(|engine| figure(engine) > 0.0);
    let figures: Vec<_> = FIGURES.into_iter().filter(is_known).collect();
    svg((WIDTH, 420), |canvas| {
        let panels = canvas.split_evenly((1, figures.len().max(1)));
        panels
            .iter()
            .zip(figures)
            .try_for_each(|(panel, figure)| plot(canvas, panel, engines, figure))
    })
}

fn plot(
    whole: &Canvas<'_>,
    panel: &Canvas<'_>,
    engines: &[Outcome],
    (title, figure): Figure,
) -> Drawn {
    let place = |engine: &Outcome| (engine.write_amplification, figure(engine));
    let x = Axis::logarithmic("Write amplification", engines.iter().map(|of| place(of).0), times);
    let y = Axis::logarithmic(title, engines.iter().map(figure), times);
    let mut chart = chart(panel, (x, y), (4, 16))?;

    let mut frontier: Vec<_> = engines.iter().filter(|of| !of.may_discard).map(place).collect();
    frontier.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let mut lowest = f64::INFINITY;
    frontier.retain(|&(_, y)| {
        y < lowest && {
            lowest = y;
            true
        }
    });
    chart.draw_series([PathElement::new(frontier, FAINT.rgb().mix(0.45).stroke_width(2))])?;

    let shown = engines.iter().enumerate().filter(|(_, engine)| figure(engine) > 0.0);
    let spots: Vec<_> =
        shown.map(|(at, of)| (hue(at), of, chart.backend_coord(&place(of)))).collect();
    let (across, down) = chart.plotting_area().get_pixel_range();
    let mut space = Space {
        within: [across.start, down.start - LINE_HEIGHT, across.end + 14, down.end],
        taken: spots
            .iter()
            .map(|&(.., (x, y))| [x - RADIUS, y - RADIUS, x + RADIUS, y + RADIUS])
            .collect(),
    };
    for &(colour, engine, spot) in &spots {
        let fill = if engine.discarded_data { PAPER } else { colour };
        whole.draw(&Circle::new(spot, RADIUS + 1, PAPER.rgb().filled()))?;
        whole.draw(&Circle::new(spot, RADIUS, colour.rgb().filled()))?;
        whole.draw(&Circle::new(spot, RADIUS - 2, fill.rgb().filled()))?;
    }
    for &(colour, engine, spot) in &spots {
        let (name, width) = label(&engine.name);
        let [left, top, right, _] = space.take_near(spot, width);
        let (x, anchor) = match spot.0 {
            x if x <= left => (left, HPos::Left),
            x if x >= right => (right, HPos::Right),
            x => (x, HPos::Center),
        };
        whole.draw_text(&name, &lettering(colour, anchor), (x, top + LINE_HEIGHT / 2))?;
    }
    Ok(())
}

/// Left, top, right and bottom, in pixels.
type Frame = [i32; 4];

/// Keeps labels off each other and off the points.
struct Space {
    within: Frame,
    taken: Vec<Frame>,
}

impl Space {
    fn take_near(&mut self, (x, y): (i32, i32), width: i32) -> Frame {
        let gap = RADIUS + 4;
        let at = |left: i32, lines: i32| {
            let top = y - LINE_HEIGHT / 2 + lines * LINE_HEIGHT;
            [left, top, left + width, top + LINE_HEIGHT]
        };
        let beside = |lines| [x + gap, x - width / 2, x - gap - width].map(|left| at(left, lines));
        let mut places = (0..16).flat_map(|lines| [-lines, lines]).flat_map(beside);
        let place = places.find(|place| self.is_free(place)).unwrap_or(at(x + gap, 0));
        self.taken.push(place);
        place
    }

    fn is_free(&self, &[left, top, right, bottom]: &Frame) -> bool {
        let [min_x, min_y, max_x, max_y] = self.within;
        let overlaps = |other: &Frame| {
            left < other[2] && other[0] < right && top < other[3] && other[1] < bottom
        };
        min_x <= left
            && right <= max_x
            && min_y <= top
            && bottom <= max_y
            && !self.taken.iter().any(overlaps)
    }
}
