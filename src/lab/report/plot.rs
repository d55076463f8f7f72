//! What all charts share: the canvas, the axes and the lettering.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::palette::{Colour, FAINT, INK, PAPER, RULE};

pub(super) type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
pub(super) type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<Axis, Axis>>;
pub(super) type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;

pub(super) const WIDTH: u32 = 960;
pub(super) const LINE_HEIGHT: i32 = 15;
/// A generous width for a letter.
const LETTER_WIDTH: i32 = 7;
const LONGEST_LABEL: usize = 18;

/// An `<svg>` element, in which the plotting library has escaped all text.
pub(super) fn svg(size: (u32, u32), draw: impl FnOnce(&Canvas<'_>) -> Drawn) -> Drawn<String> {
    let mut svg = String::new();
    let canvas = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    canvas.fill(&PAPER.rgb())?;
    draw(&canvas)?;
    canvas.present()?;
    drop(canvas);
    Ok(svg)
}

#[derive(Clone)]
pub(super) struct Axis {
    range: Range<f64>,
    is_logarithmic: bool,
    title: &'static str,
    spell: fn(f64) -> String,
}

impl Axis {
    /// From 0 to a little past the highest value.
    pub fn linear(title: &'static str, highest: f64, spell: fn(f64) -> String) -> Self {
        let end = if highest > 0.0 { highest } else { 1.0 };
        Self { range: 0.0..end, is_logarithmic: false, title, spell }
    }

    /// With some room around the positive values.
    pub fn logarithmic(
        title: &'static str,
        values: impl IntoIterator<Item = f64>,
        spell: fn(f64) -> String,
    ) -> Self {
        let positive = values.into_iter().filter(|&value| value > 0.0);
        let span = positive.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = span.unwrap_or((1.0, 1.0));
        let room = (high / low).powf(0.1).max(1.03);
        Self { range: low / room..high * room, is_logarithmic: true, title, spell }
    }
}

impl Ranged for Axis {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        let scaled = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let (start, end) = (scaled(self.range.start), scaled(self.range.end));
        let share = ((scaled(*value) - start) / (end - start)).clamp(0.0, 1.0);
        from + (share * f64::from(to - from)).round() as i32
    }

    /// The library's logarithmic axis marks only powers of ten, and these span few.
    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (Range { start, end }, most) = (self.range.clone(), hint.max_num_points());
        if !self.is_logarithmic || end < 4.0 * start {
            return RangedCoordf64::from(start..end).key_points(most);
        }
        let powers = start.log10().floor() as i32..=end.log10().floor() as i32;
        let marks =
            [&[1.0, 2.0, 3.0, 5.0][..], &[1.0, 2.0, 5.0], &[1.0, 3.0], &[1.0]].map(|digits| {
                let all = powers
                    .clone()
                    .flat_map(|power| digits.iter().map(move |d| d * 10f64.powi(power)));
                all.filter(|mark| self.range.contains(mark)).collect::<Vec<_>>()
            });
        marks.into_iter().find(|marks| marks.len() <= most).unwrap_or_default()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}

impl ValueFormatter<f64> for Axis {
    fn format_ext(&self, value: &f64) -> String {
        (self.spell)(*value)
    }
}

/// A chart with its grid and axes, and room for labels to its left and right. A y axis without a
/// title is not shown.
pub(super) fn chart<'a, 'b>(
    canvas: &'a Canvas<'b>,
    (x, y): (Axis, Axis),
    (left, right): (i32, i32),
) -> Drawn<Chart<'a, 'b>> {
    let (x_title, y_title) = (x.title, y.title);
    let mut chart = ChartBuilder::on(canvas)
        .margin_top(22)
        .margin_left(left)
        .margin_right(right)
        .x_label_area_size(46)
        .y_label_area_size(if y_title.is_empty() { 0 } else { 68 })
        .build_cartesian_2d(x, y)?;
    (chart.configure_mesh())
        .x_labels(9)
        .y_labels(if y_title.is_empty() { 0 } else { 8 })
        .max_light_lines(0)
        .bold_line_style(RULE.rgb())
        .axis_style(RULE.rgb())
        .label_style(lettering(FAINT, HPos::Left))
        .axis_desc_style(lettering(INK, HPos::Left))
        .x_desc(x_title)
        .y_desc(y_title)
        .draw()?;
    Ok(chart)
}

pub(super) fn lettering(colour: Colour, anchor: HPos) -> TextStyle<'static> {
    let font = ("system-ui, sans-serif", 15.5).into_font();
    font.color(&colour.rgb()).pos(Pos::new(anchor, VPos::Center))
}

/// A name, short enough for a chart, and about how wide it is.
pub(super) fn label(name: &str) -> (String, i32) {
    let mut label: String = name.chars().filter(|c| !c.is_control()).collect();
    if label.chars().count() > LONGEST_LABEL {
        label = label.chars().take(LONGEST_LABEL - 1).chain(['…']).collect();
    }
    let width = label.chars().count() as i32 * LETTER_WIDTH;
    (label, width)
}

/// With at most three digits that count: 1.25, 12.5, 125, 1.25k, 1.25M.
pub(super) fn short(number: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|&(size, _)| number >= size).unwrap_or((1.0, ""));
    let scale = 10f64.powi(2 - (number / size).max(1.0).log10() as i32);
    format!("{}{unit}", (number / size * scale).round() / scale)
}

pub(super) fn times(ratio: f64) -> String {
    short(ratio) + "×"
}

pub(super) fn bytes(bytes: f64) -> String {
    let short = short(bytes);
    let (number, unit) = short.split_at(short.find(char::is_alphabetic).unwrap_or(short.len()));
    format!("{number} {unit}B")
}
