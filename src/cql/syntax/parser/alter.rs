//! `ALTER` and `DROP`.

use super::Parser;
use crate::cql::syntax::ast::{Change, Define, Object};
use crate::error::Result;

impl Parser<'_> {
    pub(super) fn alter(&mut self) -> Result<Define> {
        if self.next.is("INDEX") {
            return Err(self.expected("TABLE, KEYSPACE, TYPE or MATERIALIZED VIEW"));
        }
        let (object, is_lenient) = (self.object()?, self.eat_phrase("IF EXISTS")?);
        let name = self.name_of(object)?;
        let change = match object {
            Object::Table | Object::Type if !self.next.is("WITH") => self.members_change(object)?,
            Object::Type => return Err(self.expected("ADD or RENAME")),
            _ => self.expect("WITH").and_then(|()| self.properties()).map(Change::Set)?,
        };
        Ok(Define { object, name, is_lenient, change })
    }

    fn members_change(&mut self, object: Object) -> Result<Change> {
        let (at, is_table) = (self.next.at, object == Object::Table);
        if self.eat("ADD") {
            let is_lenient = self.eat_phrase("IF NOT EXISTS")?;
            let declarations = match is_table && self.next.is("(") {
                true => self.list(|parser| parser.declaration(object))?,
                false => vec![self.declaration(object)?],
            };
            Ok(Change::Add { declarations, is_lenient })
        } else if self.eat("RENAME") {
            let is_lenient = self.eat_phrase("IF EXISTS")?;
            let pairs = self.separated("AND", |parser| {
                let from = parser.column_name()?;
                parser.expect("TO")?;
                Ok((from, parser.column_name()?))
            })?;
            Ok(Change::Rename { pairs, is_lenient })
        } else if is_table && self.eat("DROP") {
            let is_lenient = self.eat_phrase("IF EXISTS")?;
            let columns = match self.next.is("(") {
                true => self.list(Self::column_name)?,
                false => vec![self.column_name()?],
            };
            let timestamp = self
                .clause("USING TIMESTAMP", |parser| parser.integer("a number of microseconds"))?;
            Ok(Change::Remove { columns, timestamp, is_lenient })
        } else if self.eat("ALTER") {
            Err(at.invalid("a column's type cannot be changed, and masking is not supported"))
        } else {
            Err(self.expected(if is_table { "ADD, DROP, RENAME or WITH" } else { "ADD or RENAME" }))
        }
    }

    pub(super) fn drop(&mut self) -> Result<Define> {
        let (object, is_lenient) = (self.object()?, self.eat_phrase("IF EXISTS")?);
        Ok(Define { object, name: self.name_of(object)?, is_lenient, change: Change::Drop })
    }
}
