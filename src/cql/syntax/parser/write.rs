//! The grammar of `INSERT`, `UPDATE`, `DELETE` and `BATCH`.

use super::Parser;
use crate::cql::syntax::ast::{Action, Assignment, Batch, BatchKind, Operator, Using, Write};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;

impl Parser<'_> {
    /// `insert | update | delete`, if one comes next.
    pub(super) fn write(&mut self) -> Result<Option<Write>> {
        let write = if self.eat_phrase("INSERT INTO")? {
            self.insert()?
        } else if self.eat("UPDATE") {
            self.update()?
        } else if self.eat("DELETE") {
            self.delete()?
        } else {
            return Ok(None);
        };
        self.refuse("IF", "a conditional write")?;
        Ok(Some(write))
    }

    /// `BEGIN (UNLOGGED | COUNTER)? BATCH using (write ';'?)* APPLY BATCH`
    pub(super) fn batch(&mut self) -> Result<Batch> {
        let kind = if self.eat("UNLOGGED") {
            BatchKind::Unlogged
        } else if self.eat("COUNTER") {
            BatchKind::Counter
        } else {
            BatchKind::Logged
        };
        self.expect("BATCH")?;
        let using = self.using()?;
        let mut writes = Vec::new();
        while let Some(write) = self.write()? {
            writes.push(write);
            self.eat(";");
        }
        if !self.eat_phrase("APPLY BATCH")? {
            return Err(self.expected("INSERT, UPDATE, DELETE or APPLY BATCH"));
        }
        Ok(Batch { kind, using, writes })
    }

    /// `INSERT INTO table '(' columns ')' VALUES '(' terms ')' using`
    fn insert(&mut self) -> Result<Write> {
        let table = self.table_name()?;
        self.refuse("JSON", "INSERT JSON")?;
        let columns = self.list(Self::column_name)?;
        let values_at = self.next.at;
        self.expect("VALUES")?;
        let terms = self.list(Self::term)?;
        if columns.len() != terms.len() {
            let (columns, values) = (columns.len(), terms.len());
            return Err(values_at.invalid(format_args!(
                "the numbers of columns ({columns}) and values ({values}) differ"
            )));
        }
        let action = Action::Insert(columns.into_iter().zip(terms).collect());
        Ok(Write { table, action, using: self.using()? })
    }

    /// `UPDATE table using SET assignment (',' assignment)* WHERE relations`
    fn update(&mut self) -> Result<Write> {
        let table = self.table_name()?;
        let using = self.using()?;
        self.expect("SET")?;
        let assignments = self.separated(",", Self::assignment)?;
        self.expect("WHERE")?;
        let action = Action::Update { assignments, relations: self.relations()? };
        Ok(Write { table, using, action })
    }

    /// `column ('=' | '+=' | '-=') term | column '=' column ('+' | '-') term`
    fn assignment(&mut self) -> Result<Assignment> {
        let column = self.column_name()?;
        self.refuse_element()?;
        let operator = if self.eat("+=") {
            Operator::Add
        } else if self.eat("-=") {
            Operator::Subtract
        } else {
            self.expect("=")?;
            let adds_to_column = matches!(self.next.kind, Kind::Word | Kind::QuotedName)
                && !self.next_is_reserved()
                && self.after_next().is_any(&["+", "-"]);
            if adds_to_column {
                let operand = self.column_name()?;
                if operand.text != column.text {
                    return Err(operand.at.syntax(format_args!(
                        "expected {column}, since a column can only be added to itself"
                    )));
                }
                if self.advance().is("+") { Operator::Add } else { Operator::Subtract }
            } else {
                Operator::Set
            }
        };
        Ok(Assignment { column, operator, term: self.term()? })
    }

    /// `DELETE columns? FROM table (USING TIMESTAMP integer)? WHERE relations`
    fn delete(&mut self) -> Result<Write> {
        let columns =
            if self.next.is("FROM") { Vec::new() } else { self.separated(",", Self::column_name)? };
        self.refuse_element()?;
        self.expect("FROM")?;
        let table = self.table_name()?;
        let timestamp = self.eat_phrase("USING TIMESTAMP")?.then(|| self.integer()).transpose()?;
        self.expect("WHERE")?;
        let action = Action::Delete { columns, relations: self.relations()? };
        Ok(Write { table, using: Using { ttl: None, timestamp }, action })
    }

    /// `(USING (TTL | TIMESTAMP) integer (AND (TTL | TIMESTAMP) integer)*)?`
    fn using(&mut self) -> Result<Using> {
        let mut using = Using::default();
        let mut more = self.eat("USING");
        while more {
            if self.eat("TTL") {
                using.ttl = Some(self.integer()?);
            } else if self.eat("TIMESTAMP") {
                using.timestamp = Some(self.integer()?);
            } else {
                return Err(self.expected("TTL or TIMESTAMP"));
            }
            more = self.eat("AND");
        }
        Ok(using)
    }
}
