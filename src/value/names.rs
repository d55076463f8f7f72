//! Which words may stand as names, and how to write the names that may not.

/// Cassandra's reserved words, and the two that it reads as booleans. Sorted.
#[rustfmt::skip]
const RESERVED: &[&str] = &[
    "add", "allow", "alter", "and", "apply", "asc", "authorize", "batch", "begin", "by",
    "columnfamily", "create", "delete", "desc", "describe", "drop", "entries", "execute", "false",
    "from", "full", "grant", "if", "in", "index", "infinity", "insert", "into", "is", "keyspace",
    "limit", "materialized", "modify", "nan", "norecursive", "not", "null", "of", "on", "or",
    "order", "primary", "rename", "revoke", "schema", "select", "set", "table", "to", "token",
    "true", "truncate", "unlogged", "update", "use", "using", "view", "where", "with",
];

/// Without quotes, these name the native types.
#[rustfmt::skip]
const NATIVE_TYPES: &[&str] = &[
    "ascii", "bigint", "blob", "boolean", "counter", "date", "decimal", "double", "duration", "float",
    "inet", "int", "smallint", "text", "time", "timestamp", "timeuuid", "tinyint", "uuid", "varchar",
    "varint",
];

pub(crate) fn is_reserved(lower_case_word: &str) -> bool {
    RESERVED.binary_search(&lower_case_word).is_ok()
}

/// The name of a table or column as CQL must spell it: in double quotes if it needs them.
///
/// ```
/// use widerow::quote_name;
///
/// assert_eq!(quote_name("wind_speed"), "wind_speed");
/// assert_eq!(quote_name("Wind speed"), r#""Wind speed""#);
/// assert_eq!(quote_name("from"), r#""from""#);
/// ```
pub fn quote_name(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        && !is_reserved(name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// As [`quote_name`], for the name of a user type.
pub(crate) fn quote_type_name(name: &str) -> String {
    if NATIVE_TYPES.contains(&name) { format!("\"{name}\"") } else { quote_name(name) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reserved_words_are_sorted_for_the_search() {
        assert!(super::RESERVED.is_sorted());
    }
}
