//! How the names that people type become the names of tables and columns, and how those are shown.
//!
//! The library calls a table `keyspace.table`, or in the keyspace `main` just `table`.

use widerow::{Table, quote_name};

/// The library's name for what was typed. As in CQL, each part is lowered unless it is in double
/// quotes. But the table need not exist, and a reserved word needs no quotes.
pub fn of_table(typed: &str) -> String {
    let part = |typed: &str| match typed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => typed.to_lowercase(),
    };
    match typed.split_once('.').filter(|(keyspace, _)| keyspace.matches('"').count() % 2 == 0) {
        Some((keyspace, table)) if part(keyspace) == "main" => part(table),
        Some((keyspace, table)) => format!("{}.{}", part(keyspace), part(table)),
        None => part(typed),
    }
}

/// How a statement names a table.
pub fn in_cql(table: &Table) -> String {
    match table.schema().keyspace() {
        Some(_) => quote_table(table.name()),
        // A table made in Rust may have a point in its own name.
        None => quote_name(table.name()),
    }
}

/// As [`in_cql`], from the library's name alone: what precedes a point is taken for a keyspace.
pub fn quote_table(name: &str) -> String {
    match name.split_once('.') {
        Some((keyspace, table)) => format!("{}.{}", quote_name(keyspace), quote_name(table)),
        None => quote_name(name),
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
