//! `SELECT`.

use super::Parser;
use crate::cql::syntax::ast::{Ordering, Select};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn select(&mut self) -> Result<Select> {
        let (as_json, is_distinct) = (self.eat_modifier("JSON"), self.eat_modifier("DISTINCT"));
        let selectors = match self.eat("*") {
            true => Vec::new(),
            false => self.separated(",", |parser| {
                let selector = parser.selector()?;
                Ok((selector, parser.eat("AS").then(|| parser.name("an alias")).transpose()?))
            })?,
        };
        self.expect("FROM")?;
        Ok(Select {
            table: self.table_name()?,
            as_json,
            is_distinct,
            selectors,
            relations: self.clause("WHERE", Self::restrictions)?.unwrap_or_default(),
            group_by: (self.clause("GROUP BY", |parser| parser.separated(",", Self::selector))?)
                .unwrap_or_default(),
            order_by: (self.clause("ORDER BY", |parser| parser.separated(",", Self::ordering))?)
                .unwrap_or_default(),
            per_partition_limit: self
                .clause("PER PARTITION LIMIT", |p| p.count("a number of rows"))?,
            limit: self.clause("LIMIT", |parser| parser.count("a number of rows"))?,
            allows_filtering: self.eat_phrase("ALLOW FILTERING")?,
        })
    }

    /// Takes a word that is not reserved, unless it is a column here.
    fn eat_modifier(&mut self, word: &'static str) -> bool {
        !self.after_next().is_any(&["FROM", ",", "AS", ".", "["]) && self.eat(word)
    }

    pub(super) fn ordering(&mut self) -> Result<Ordering> {
        let (column, nearest_to) = (self.column_name()?, self.clause("ANN OF", Self::term)?);
        Ok(Ordering { column, nearest_to, is_descending: !self.eat("ASC") && self.eat("DESC") })
    }
}
