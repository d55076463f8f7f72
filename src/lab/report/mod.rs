//! A comparison as one page that needs nothing else: no script, no font and no network.
//!
//! The template escapes all text, and the plotting library all that is in its charts.

mod bars;
mod lines;
mod palette;
mod plot;
mod tables;
mod trade_off;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::plot::Drawn;
use super::words::counted;
use super::{Comparison, Outcome, Pace};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

impl Comparison {
    /// A page with the advice, the figures and their charts, for a light screen or a dark one.
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.workload.name) " · widerow lab" }
                    style { (PreEscaped(palette::style_sheet())) (PreEscaped(include_str!("style.css"))) }
                }
                body { main {
                    (self.summary())
                    @if self.is_growth() { (self.growth()) }
                    (self.trade_off())
                    (self.causes())
                    (self.over_time())
                    (self.shapes())
                    @if self.engines.iter().any(|engine| engine.predicted.is_some()) { (self.predictions()) }
                    (self.method())
                } }
            }
        };
        page.into_string()
    }

    /// The trade-off chart alone, as an SVG file. It is empty if the chart cannot be drawn.
    pub fn to_svg(&self) -> String {
        let style = format!("<style>{}</style>\n</svg>", palette::style_sheet());
        trade_off::draw(&self.engines).unwrap_or_default().replace("</svg>", &style)
    }

    fn has_reads(&self) -> bool {
        self.engines.iter().any(|engine| engine.counters.reads.bytes_returned > 0)
    }

    fn is_growth(&self) -> bool {
        self.workload.phases.len() > 2 && !self.has_reads()
    }

    fn summary(&self) -> Markup {
        html! {
            header {
                p.brand { "widerow lab" }
                h1 { (self.workload.name) }
                p.lead { (self.workload.description) }
            }
            @for caveat in &self.caveats { p.caveat { (caveat) } }
            @if !self.advice.is_empty() {
                ul.advice { @for advice in &self.advice {
                    li {
                        span { "For " (advice.goal) }
                        strong { (advice.choose.join(" or ")) }
                        span { (advice.because) }
                    }
                } }
            }
            (tables::results(&self.engines))
            p.note {
                "The best of each column is bold. Total cost is the bytes written and touched for \
                 each operation."
            }
        }
    }

    fn growth(&self) -> Markup {
        section(
            "The cost of one write",
            "An append to the log costs the same at any size. Merging adds a little with each level, \
             and a write in place costs a page once the tree has outgrown its cache.",
            figure("Bytes for each write against the rows in the table", lines::growth(self)),
        )
    }

    fn trade_off(&self) -> Markup {
        section(
            "The trade-off",
            "Lower and further left is better. The line joins the engines that no other beats on \
             both axes, and a hollow point threw data away.",
            figure("Read and space against write amplification", trade_off::draw(&self.engines)),
        )
    }

    fn causes(&self) -> Markup {
        let body = html! {
            p.legend { @for (at, (name, _)) in bars::CAUSES.iter().enumerate() {
                span { (tables::swatch(at)) (name) }
            } }
            (figure("Each engine's writes by cause", bars::causes(&self.engines)))
            (tables::causes(&self.engines))
            p.note {
                "The definition decides the figure. RocksDB leaves the log out and divides by the \
                 bytes flushed. Pebble counts the log and divides by the bytes logged."
            }
        };
        section("Bytes by cause", "Where each byte that reached a file came from.", body)
    }

    fn over_time(&self) -> Markup {
        let body = html! {
            (figure("Write amplification over time", lines::writes(self)))
            @if self.has_reads() { (figure("Read amplification over time", lines::reads(self))) }
            (figure("Bytes on disk over time", lines::space(self)))
            @if self.workload.phases.len() > 2 {
                h3 { "Total cost by phase" }
                (tables::phases(self))
            }
        };
        let about = "Writes are counted from the start, and reads since the point before. A step in \
                     the writes is a large merge.";
        section("Over time", about, body)
    }

    fn shapes(&self) -> Markup {
        let levels = self.engines.iter().flat_map(|engine| &engine.shape);
        let widest = levels.map(|level| level.bytes).max().unwrap_or(0).max(1);
        let body = html! {
            .shapes { @for (at, engine) in self.engines.iter().enumerate() {
                div {
                    h3 { (engine.name) }
                    p.note { (shape_in_words(engine)) }
                    (figure("The sizes", bars::shape(&engine.shape, widest, palette::hue(at))))
                }
            } }
        };
        let about = "Each bar is a sorted run, or a level of the B-tree, all to one scale. A scan \
                     must look into every run that may hold its keys.";
        section("The shape of each tree", about, body)
    }

    fn predictions(&self) -> Markup {
        section(
            "Measured beside predicted",
            "The prediction runs the same strategies on metadata alone, and has a formula for the \
             B-tree. Where the two agree, widerow lab --predict can answer for sizes too large to run.",
            tables::predictions(&self.engines),
        )
    }

    fn method(&self) -> Markup {
        let pace = match self.pace {
            Pace::Repeatable => {
                "Flushes, compactions and checkpoints ran on the caller's thread and nothing was \
                 synced. So every count of bytes repeats exactly, and the timings show one core and \
                 the page cache."
            }
            Pace::Live => {
                "The engines ran with their threads and syncs, so the figures vary a little."
            }
        };
        let body = html! {
            dl {
                dt { "Write" } dd { "All bytes written to files ÷ the bytes of the keys and values written" }
                dt { "Read" } dd { "The bytes of the blocks and rows touched, cached or not ÷ the bytes returned" }
                dt { "Space" } dd { "Bytes on disk ÷ live bytes, at the end and counted exactly" }
                dt { "Mean space" } dd { "The same over the second half of the run, with the live bytes of each moment estimated" }
                dt { "Peak space" } dd { "The most bytes on disk ÷ the live bytes at the end, so below the mean where the data grows fast" }
            }
        };
        let budget = self.memory_budget as f64 / f64::from(1 << 20);
        let about = format!(
            "Each engine had {} MiB of memory, and was measured from its first write until its \
             compaction had settled. {pace}",
            plot::short(budget)
        );
        section("Method", &about, body)
    }
}

fn shape_in_words(engine: &Outcome) -> String {
    let words = if engine.counters.page_bytes > 0 { ["level", "page"] } else { ["run", "file"] };
    let counts = [engine.shape.len() as u64, engine.shape.iter().map(|level| level.parts).sum()];
    format!("{}, {}", counted(counts[0], words[0]), counted(counts[1], words[1]))
}

fn section(title: &str, about: &str, body: Markup) -> Markup {
    html! { section { h2 { (title) } p { (about) } (body) } }
}

fn figure(about: &str, chart: Drawn<String>) -> Markup {
    html! {
        @match chart {
            Ok(svg) => figure.scrolls role="img" aria-label=(about) { (PreEscaped(svg)) },
            Err(error) => p.caveat { "A chart could not be drawn: " (error.to_string()) },
        }
    }
}
