//! Keeps text in a CSV file from being run by a spreadsheet, in a way that `import` undoes.
//!
//! An apostrophe goes before text that starts a formula. Empty text gets one too, to tell it from
//! an absent cell, and so does text that would otherwise be taken for one of these.

use std::borrow::Cow;

fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.is_empty()
        || text.starts_with(['\t', '\r'])
        || text.trim_start().starts_with(['=', '+', '-', '@'])
}

pub fn guarded(text: &str) -> Cow<'_, str> {
    if needs_guard(text) { format!("'{text}").into() } else { text.into() }
}

/// The text behind a guard, if the field has one.
pub fn unguarded(field: &str) -> Option<&str> {
    field.strip_prefix('\'').filter(|text| needs_guard(text))
}
