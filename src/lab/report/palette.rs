//! The report's colours, each for a light page and a dark one.
//!
//! Charts are drawn in the light colours, and a style sheet swaps them where the reader wants dark.

use plotters::style::RGBColor;

/// As 0xRRGGBB.
#[derive(Clone, Copy)]
pub(super) struct Colour {
    light: u32,
    dark: u32,
}

const fn colour(light: u32, dark: u32) -> Colour {
    Colour { light, dark }
}

pub(super) const PAPER: Colour = colour(0xffffff, 0x14181f);
pub(super) const INK: Colour = colour(0x1c2430, 0xe6eaf0);
pub(super) const FAINT: Colour = colour(0x5c6675, 0x9aa5b4);
pub(super) const RULE: Colour = colour(0xe3e7ed, 0x2b323d);
const PANEL: Colour = colour(0xf4f6f9, 0x1c222c);

/// Each is dark enough, or light enough, to write in.
pub(super) const HUES: [Colour; 8] = [
    colour(0x1f66c1, 0x62a5f5),
    colour(0xb85c00, 0xf5a344),
    colour(0x13805a, 0x45c795),
    colour(0x7d4bc4, 0xb796f2),
    colour(0x0b7c91, 0x4fc9de),
    colour(0x7a6f1b, 0xcdc15a),
    colour(0xc2307f, 0xf583bf),
    colour(0xc6302b, 0xf77770),
];

/// Keeps a label legible where a line crosses it.
const HALO: &str =
    "text{paint-order:stroke;stroke:var(--paper);stroke-width:4px;stroke-linejoin:round}";

/// The colour of the engine at a position.
pub(super) fn hue(position: usize) -> Colour {
    HUES[position % HUES.len()]
}

impl Colour {
    pub fn rgb(self) -> RGBColor {
        let [_, red, green, blue] = self.light.to_be_bytes();
        RGBColor(red, green, blue)
    }
}

/// Swaps a chart's colours, and names all of them for the page.
pub(super) fn style_sheet() -> String {
    let named =
        [("paper", PAPER), ("ink", INK), ("faint", FAINT), ("rule", RULE), ("panel", PANEL)];
    let hues = HUES.into_iter().enumerate().map(|(at, hue)| (format!("hue{at}"), hue));
    let (mut by_day, mut by_night, mut swaps) = (String::new(), String::new(), String::new());
    for (name, Colour { light, dark }) in
        named.map(|(a, b)| (a.to_owned(), b)).into_iter().chain(hues)
    {
        by_day += &format!("--{name}:#{light:06X};");
        by_night += &format!("--{name}:#{dark:06X};");
        for paint in ["fill", "stroke"] {
            swaps += &format!("[{paint}=\"#{light:06X}\"]{{{paint}:#{dark:06X}}}");
        }
    }
    format!(
        ":root{{{by_day}}}{HALO}@media (prefers-color-scheme:dark){{:root{{{by_night}}}{swaps}}}"
    )
}
