//! How the names that people type become the names of tables and columns.

use widerow::quote_name;

/// A table's name, `table` or `keyspace.table`, as CQL reads it: each part in lower case, unless
/// it is in double quotes. The tables of `main` go by their own names.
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

/// How a statement names the table that the library calls `name`.
pub fn in_cql(name: &str, keyspace: Option<&str>) -> String {
    match keyspace.and_then(|keyspace| Some((keyspace, name.get(keyspace.len() + 1..)?))) {
        Some((keyspace, table)) => format!("{}.{}", quote_name(keyspace), quote_name(table)),
        None => quote_name(name),
    }
}

/// As [`in_cql`], for a name from [`of_table`] of what CQL has made or will make.
pub fn typed_in_cql(name: &str) -> String {
    in_cql(name, name.split_once('.').map(|(keyspace, _)| keyspace))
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
