//! What reaches the user: results, messages and progress.
//!
//! Nothing here panics on a closed stream, as `println!` does.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;

/// Prints a result on standard output.
pub fn print(result: impl Display) -> Result<()> {
    ignore_closed_pipe(writeln!(io::stdout(), "{result}")).context("cannot write the result")
}

/// Streams a result to standard output.
pub fn stream(write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let Err(error) = write(&mut out).and_then(|()| Ok(out.flush()?)) else { return Ok(()) };
    ignore_closed_pipe(Err(error.downcast()?)).context("cannot write the result")
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn ignore_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Prints a message on standard error. It may quote data, so it is made printable.
pub fn tell(message: impl Display) {
    for line in message.to_string().lines() {
        // If standard error is gone, there is nowhere left to say so.
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

static IS_MUTED: AtomicBool = AtomicBool::new(false);

/// No event of any thread is printed while `work` runs.
pub fn without_log(work: impl FnOnce()) {
    IS_MUTED.store(true, Relaxed);
    work();
    IS_MUTED.store(false, Relaxed);
}

/// Prints the events of the library and the server on standard error.
pub fn log_up_to(level: LevelFilter) {
    tracing_subscriber::fmt()
        .with_max_level(level)
        .with_target(false)
        .with_writer(io::stderr.with_filter(|_| !IS_MUTED.load(Relaxed)))
        .log_internal_errors(false)
        .init();
}

/// The text with an escape, such as `\n` or `\u{1b}`, for each character that a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_a_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers_a_terminal(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    Cow::Owned(escaped)
}

/// Control characters, Unicode's line separators, and the overrides of writing direction.
fn steers_a_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A count and its noun: `1 row`, `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A bar for work on so many bytes. It shows only on a terminal, and clears itself when dropped.
pub fn progress_bar(activity: &'static str, bytes: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg:8} {wide_bar} {bytes}/{total_bytes}, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(bytes).with_style(style).with_message(activity);
    bar.with_finish(ProgressFinish::AndClear)
}

/// As [`progress_bar`], for work of unknown length.
pub fn spinner(activity: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(activity);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner.with_finish(ProgressFinish::AndClear)
}
