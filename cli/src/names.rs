//! How the names that people type become the names of tables and columns.

use widerow::cql::quote_name;

/// A table's name as CQL reads it: in lower case, unless it is in double quotes.
pub fn of_table(typed: &str) -> String {
    match typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => typed.to_lowercase(),
    }
}

/// A column's name that CQL can spell without quotes, where the letters allow it:
/// `Wind Speed (km/h)` becomes `wind_speed_km_h`.
pub fn of_column(heading: &str) -> String {
    let parts_words = |c: char| c.is_whitespace() || (c.is_ascii_punctuation() && c != '_');
    let words: Vec<_> = heading.split(parts_words).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { heading.trim().to_owned() } else { words.join("_").to_lowercase() }
}

/// Names as CQL spells them, with commas between.
pub fn list(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| quote_name(name.as_ref())).collect::<Vec<_>>().join(", ")
}
