//! The grammar of `SELECT`.

use super::Parser;
use crate::cql::syntax::ast::{Direction, Ordering, Select, Selected, Selector};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;

impl Parser<'_> {
    /// `SELECT ('*' | selected (',' selected)*) FROM table (WHERE relations)?
    /// (ORDER BY ordering (',' ordering)*)? (LIMIT integer)? (ALLOW FILTERING)?`
    pub(super) fn select(&mut self) -> Result<Select> {
        // Neither word is reserved, so either may be the first column instead.
        if !self.after_next().is_any(&[",", "AS", "FROM"]) {
            self.refuse("JSON", "SELECT JSON")?;
            self.refuse("DISTINCT", "SELECT DISTINCT")?;
        }
        let selection =
            if self.eat("*") { None } else { Some(self.separated(",", Self::selected)?) };
        self.expect("FROM")?;
        let table = self.table_name()?;
        let relations = if self.eat("WHERE") { self.relations()? } else { Vec::new() };
        self.refuse("GROUP", "GROUP BY")?;
        let order_by = if self.eat_phrase("ORDER BY")? {
            self.separated(",", Self::ordering)?
        } else {
            Vec::new()
        };
        self.refuse("PER", "PER PARTITION LIMIT")?;
        let limit = self.eat("LIMIT").then(|| self.integer()).transpose()?;
        let allow_filtering = self.eat_phrase("ALLOW FILTERING")?;
        Ok(Select { selection, table, relations, order_by, limit, allow_filtering })
    }

    /// `selector (AS name)?`
    fn selected(&mut self) -> Result<Selected> {
        let selector = self.selector()?;
        let alias = self.eat("AS").then(|| self.name("an alias")).transpose()?;
        Ok(Selected { selector, alias })
    }

    /// `column | COUNT '(' ('*' | integer) ')'`
    fn selector(&mut self) -> Result<Selector> {
        let at = self.next.at;
        let selector = if self.next.is("COUNT") && self.after_next().is("(") {
            self.advance();
            self.parenthesized(|parser| {
                if parser.eat("*") {
                    Ok(Selector::CountRows)
                } else if parser.next.kind == Kind::Integer {
                    parser.integer().map(|_| Selector::CountRows)
                } else if matches!(parser.next.kind, Kind::Word | Kind::QuotedName) {
                    Err(at.unsupported("count() of a column"))
                } else {
                    Err(parser.expected("`*`"))
                }
            })?
        } else if self.next_begins_constant() {
            return Err(at.unsupported("selecting an expression"));
        } else {
            self.refuse_call()?;
            Selector::Column(self.name("`*` or a column name")?)
        };
        self.refuse_element()?;
        self.refuse_arithmetic()?;
        Ok(selector)
    }

    fn next_begins_constant(&self) -> bool {
        use Kind::{Blob, Duration, Float, Integer, String, Uuid};
        matches!(self.next.kind, String | Integer | Float | Blob | Uuid | Duration)
            || self.next.is_any(&["(", "[", "{", "-", "?", "TRUE", "FALSE", "NULL"])
    }

    /// `column (ASC | DESC)?`
    fn ordering(&mut self) -> Result<Ordering> {
        let column = self.column_name()?;
        self.refuse("ANN", "ORDER BY ... ANN OF")?;
        Ok(Ordering { column, direction: self.direction().unwrap_or(Direction::Ascending) })
    }

    pub(super) fn direction(&mut self) -> Option<Direction> {
        if self.eat("DESC") {
            Some(Direction::Descending)
        } else {
            self.eat("ASC").then_some(Direction::Ascending)
        }
    }
}
