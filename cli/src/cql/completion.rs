//! What the Tab key offers: keywords, and the names that the database has now.

use std::collections::BTreeSet;

use rustyline::Context;
use rustyline::completion::Completer;
use widerow::{Db, quote_name};

const KEYWORDS: &str = "\
    ADD ALLOW ALTER AND ANN APPLY AS ASC BATCH BEGIN BY CAST CLUSTERING CONTAINS COUNT COUNTER \
    CREATE DEFAULT DELETE DESC DESCRIBE DISTINCT DROP ENTRIES EXISTS EXIT FILTERING FROM FULL GROUP \
    HELP IF IN INDEX INSERT INTO IS JSON KEY KEYS KEYSPACE KEYSPACES LIMIT MATERIALIZED NOT NULL OF \
    OFF ON ORDER PARTITION PER PRIMARY QUIT RENAME SCHEMA SELECT SET STATIC TABLE TABLES TIMESTAMP \
    TO TOKEN TRACING TRUNCATE TTL TYPE TYPES UNLOGGED UNSET UPDATE USE USING VALUES VIEW WHERE WITH \
    WRITETIME ASCII BIGINT BLOB BOOLEAN DATE DECIMAL DOUBLE DURATION FLOAT FROZEN INET INT LIST MAP \
    SMALLINT TEXT TIME TIMEUUID TINYINT TUPLE UUID VARINT VECTOR";
/// After these, only a table or its keyspace can follow.
const BEFORE_A_TABLE: [&str; 6] = ["from", "into", "update", "truncate", "table", "on"];

pub struct Names {
    /// `None` until a statement has created it.
    db: Option<Db>,
    keyspace: String,
}

/// A column's keyspace, table and name, as a statement spells them.
type Column = [String; 3];

fn is_in_a_name(c: char) -> bool {
    c.is_alphanumeric() || "_.\"".contains(c)
}

impl Names {
    pub fn new(db: Option<&Db>, keyspace: &str) -> Self {
        Self { db: db.cloned(), keyspace: quote_name(keyspace) }
    }

    /// Names that cannot be read are not offered: the next statement tells why.
    fn select<const N: usize>(&self, query: &str) -> Vec<[String; N]> {
        let rows = self.db.iter().flat_map(|db| db.execute(query)).flatten().flatten();
        let spelled = rows.map(|row| {
            let names = row.into_values().into_iter().flatten();
            names.map(|name| quote_name(&name.to_string())).collect::<Vec<_>>()
        });
        spelled.filter_map(|names| names.try_into().ok()).collect()
    }

    fn candidates(&self, text: &str, before: &str, word: &str) -> BTreeSet<String> {
        let previous = before.split_whitespace().next_back().unwrap_or_default().to_lowercase();
        if previous == "use" || previous == "keyspace" {
            let keyspaces = self.select("SELECT keyspace_name FROM system_schema.keyspaces");
            return keyspaces.into_iter().map(|[name]| name).collect();
        }
        let columns: Vec<Column> =
            self.select("SELECT keyspace_name, table_name, column_name FROM system_schema.columns");
        let spellings = |[keyspace, table, _]: &Column| {
            let short = (*keyspace == self.keyspace).then(|| table.clone());
            short.into_iter().chain([format!("{keyspace}.{table}")])
        };
        if BEFORE_A_TABLE.contains(&previous.as_str()) || word.contains('.') {
            let shortest = |column: &Column| match &column[0] {
                _ if word.contains('.') => spellings(column).last(),
                keyspace if *keyspace == self.keyspace => spellings(column).next(),
                keyspace => Some(format!("{keyspace}.")),
            };
            return columns.iter().filter_map(shortest).collect();
        }
        let is_named = |column: &&Column| {
            let mut words = text.split(|c| !is_in_a_name(c));
            words.any(|word| spellings(column).any(|table| table.eq_ignore_ascii_case(word)))
        };
        // A query's columns come before its table.
        let mut near: Vec<_> = columns.iter().filter(is_named).collect();
        if near.is_empty() && !before.trim().is_empty() {
            near.extend(columns.iter().filter(|[keyspace, ..]| *keyspace == self.keyspace));
        }
        let is_lower = word.contains(char::is_lowercase);
        let keywords = KEYWORDS.split(' ').filter(|_| !word.is_empty() || near.is_empty());
        let keywords = keywords
            .map(|keyword| if is_lower { keyword.to_lowercase() } else { keyword.to_owned() });
        keywords.chain(near.iter().map(|[.., name]| name.clone())).collect()
    }
}

impl Completer for Names {
    type Candidate = String;

    fn complete(
        &self,
        text: &str,
        end: usize,
        _: &Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let before = text[..end].trim_end_matches(is_in_a_name);
        let word = &text[before.len()..end];
        let fits = |name: &String| name.to_lowercase().starts_with(&word.to_lowercase());
        Ok((before.len(), self.candidates(text, before, word).into_iter().filter(fits).collect()))
    }
}
