//! A primary key as `--key` spells it: the inside of CQL's `PRIMARY KEY (…)`, with directions.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use widerow::{Schema, Type, quote_name};

use crate::names;

#[derive(Clone)]
pub struct Key {
    /// The partition key, then the clustering key.
    pub columns: Vec<KeyColumn>,
    pub partition_columns: usize,
    /// Whether a line may leave clustering columns empty, as a scan in the lab's trace does.
    pub may_lack_clustering: bool,
}

#[derive(Clone)]
pub struct KeyColumn {
    pub name: String,
    pub is_descending: bool,
}

impl Key {
    pub fn of(schema: &Schema) -> Self {
        let columns = schema.partition_key().iter().chain(schema.clustering_key());
        let columns = columns.map(|column| KeyColumn {
            name: column.name().to_owned(),
            is_descending: column.is_descending(),
        });
        Self {
            columns: columns.collect(),
            partition_columns: schema.partition_key().len(),
            may_lack_clustering: false,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Whether the two are the same key, apart from the case and spacing of names.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let folded = |column: &KeyColumn| (names::of_column(&column.name), column.is_descending);
        self.partition_columns == other.partition_columns
            && self.columns.iter().map(folded).eq(other.columns.iter().map(folded))
    }

    /// The statement that creates a table with this key. `name` is as CQL spells it.
    pub fn create_table<'a>(
        &self,
        name: &str,
        columns: impl Iterator<Item = (&'a str, Type)>,
    ) -> String {
        let columns: String =
            columns.map(|(name, of)| format!("{} {of}, ", quote_name(name))).collect();
        let (partition, clustering) = self.columns.split_at(self.partition_columns);
        let mut parts = vec![format!("({})", names::list(partition.iter().map(|c| &c.name)))];
        parts.extend(clustering.iter().map(|column| quote_name(&column.name)));
        let mut cql = format!("CREATE TABLE {name} ({columns}PRIMARY KEY ({}))", parts.join(", "));
        if clustering.iter().any(|column| column.is_descending) {
            let order = clustering.iter().map(|column| {
                let direction = if column.is_descending { "DESC" } else { "ASC" };
                format!("{} {direction}", quote_name(&column.name))
            });
            cql += &format!(" WITH CLUSTERING ORDER BY ({})", order.collect::<Vec<_>>().join(", "));
        }
        cql + ";"
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({})", names::list(self.names().take(self.partition_columns)))?;
        self.columns[self.partition_columns..].iter().try_for_each(|column| {
            let direction = if column.is_descending { " desc" } else { "" };
            write!(f, ", {}{direction}", quote_name(&column.name))
        })
    }
}

impl FromStr for Key {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).map_err(|error| anyhow!("{error}; write it as in '(a, b), c, d desc'"))
    }
}

#[derive(PartialEq)]
enum Token<'a> {
    Open,
    Close,
    Comma,
    Word(&'a str),
    Quoted(&'a str),
}

fn parse(text: &str) -> Result<Key> {
    let tokens = tokenize(text)?;
    let tokens = match tokens.as_slice() {
        [Token::Open, inner @ .., Token::Close] if inner.first() == Some(&Token::Open) => inner,
        tokens => tokens,
    };
    let (partition, rest) = match tokens {
        [Token::Open, rest @ ..] => match rest.iter().position(|token| *token == Token::Close) {
            Some(close) => (&rest[..close], &rest[close + 1..]),
            None => bail!("a bracket is not closed"),
        },
        _ => tokens.split_at(tokens.iter().take_while(|token| **token != Token::Comma).count()),
    };
    let mut columns = parse_columns(partition)?;
    let partition_columns = columns.len();
    ensure!(
        !columns.iter().any(|column| column.is_descending),
        "a partition key has no order, so only the columns after it can be desc"
    );
    match rest {
        [] => {}
        [Token::Comma, clustering @ ..] => columns.extend(parse_columns(clustering)?),
        _ => bail!("a comma must follow the partition key"),
    }
    for (index, KeyColumn { name, .. }) in columns.iter().enumerate() {
        ensure!(columns[..index].iter().all(|other| other.name != *name), "{name} is there twice");
    }
    Ok(Key { columns, partition_columns, may_lack_clustering: false })
}

fn parse_columns(tokens: &[Token<'_>]) -> Result<Vec<KeyColumn>> {
    tokens.split(|token| *token == Token::Comma).map(parse_column).collect()
}

/// A name may be several words, as the file's header has it.
fn parse_column(tokens: &[Token<'_>]) -> Result<KeyColumn> {
    let (name, is_descending) = match tokens {
        [] => bail!("a column's name is missing"),
        [_] => (tokens, false),
        [name @ .., Token::Word(word)] if word.eq_ignore_ascii_case("desc") => (name, true),
        [name @ .., Token::Word(word)] if word.eq_ignore_ascii_case("asc") => (name, false),
        _ => (tokens, false),
    };
    let words = name.iter().map(|token| match token {
        Token::Word(word) | Token::Quoted(word) => Ok(*word),
        _ => bail!("brackets go around the partition key alone, which comes first"),
    });
    let name = names::of_column(&words.collect::<Result<Vec<_>>>()?.join(" "));
    ensure!(!name.is_empty(), "a column's name is missing");
    Ok(KeyColumn { name, is_descending })
}

fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim();
    while let Some(first) = rest.chars().next() {
        let (token, after) = match first {
            '(' => (Token::Open, &rest[1..]),
            ')' => (Token::Close, &rest[1..]),
            ',' => (Token::Comma, &rest[1..]),
            '"' => match rest[1..].split_once('"') {
                Some((name, after)) => (Token::Quoted(name), after),
                None => bail!("a quote is not closed"),
            },
            _ => {
                let end = rest.find(|c: char| c.is_whitespace() || "(),\"".contains(c));
                let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
                (Token::Word(word), after)
            }
        };
        tokens.push(token);
        rest = after.trim_start();
    }
    Ok(tokens)
}
