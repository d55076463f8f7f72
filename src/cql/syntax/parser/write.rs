//! `INSERT`, `UPDATE`, `DELETE` and batches of them.

use std::collections::{HashMap, HashSet};

use super::Parser;
use crate::cql::syntax::ast::{
    Action, Assignment, Batch, BatchKind, Condition, Inside, Omitted, Operator, Part, Relation,
    Subject, Using, Write,
};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ttl {
    Allowed,
    Refused,
}

impl Parser<'_> {
    /// `None` if no write starts here.
    pub(super) fn write(&mut self) -> Result<Option<Write>> {
        let at = self.next.at;
        if self.eat_phrase("INSERT INTO")? {
            let (table, action) = (self.table_name()?, self.inserted()?);
            let condition = self.eat_phrase("IF NOT EXISTS")?.then_some(Condition::Exists(false));
            let (using, relations) = (self.using(Ttl::Allowed)?, Vec::new());
            return Ok(Some(Write { table, action, using, relations, condition, at }));
        }
        let (table, using, action) = if self.eat("UPDATE") {
            (self.table_name()?, self.using(Ttl::Allowed)?, self.assignments()?)
        } else if self.eat("DELETE") {
            let parts = match self.next.is("FROM") {
                true => Vec::new(),
                false => self.separated(",", Self::part)?,
            };
            self.expect("FROM")?;
            (self.table_name()?, self.using(Ttl::Refused)?, Action::Delete(parts))
        } else {
            return Ok(None);
        };
        self.expect("WHERE")?;
        let (relations, condition) = (self.restrictions()?, self.clause("IF", Self::condition)?);
        Ok(Some(Write { table, action, using, relations, condition, at }))
    }

    fn inserted(&mut self) -> Result<Action> {
        if !self.eat("JSON") {
            let columns = self.list(Self::column_name)?;
            self.expect("VALUES")?;
            return Ok(Action::Insert(columns, self.list(Self::term)?));
        }
        if self.next.kind != Kind::String && !self.next.is_any(&["?", ":"]) {
            return Err(self.expected("a JSON object in single quotes"));
        }
        let json = self.term()?;
        let omitted = self.clause("DEFAULT", |parser| match parser.eat("NULL") {
            true => Ok(Omitted::Null),
            false => parser.expect("UNSET").map(|()| Omitted::Unset),
        })?;
        Ok(Action::InsertJson(json, omitted.unwrap_or(Omitted::Null)))
    }

    fn assignments(&mut self) -> Result<Action> {
        self.expect("SET")?;
        let assignments =
            self.separated(",", |parser| parser.part().and_then(|part| parser.assignment(part)))?;
        check_compatible(&assignments).map(|()| Action::Update(assignments))
    }

    fn assignment(&mut self, part: Part) -> Result<(Part, Assignment)> {
        let same_column = |parser: &mut Self| match parser.column_name()? {
            other if other.text == part.column.text => Ok(()),
            other => {
                Err(other.at.syntax(format_args!("{} can only be changed by a value", part.column)))
            }
        };
        let assignment = if let Some(Inside::Element(_) | Inside::Field(_)) = part.inside {
            self.expect("=")?;
            Assignment::Set(self.term()?)
        } else if self.eat("+=") {
            Assignment::Add(self.term()?)
        } else if self.eat("-=") {
            Assignment::Subtract(self.term()?)
        } else {
            self.expect("=")?;
            if self.is_at_a_column() && self.after_next().is_any(&["+", "-"]) {
                same_column(self)?;
                let is_sum = self.advance().is("+");
                (if is_sum { Assignment::Add } else { Assignment::Subtract })(self.term()?)
            } else {
                match (self.term()?, self.eat("+")) {
                    (value, true) => same_column(self).map(|()| Assignment::Prepend(value))?,
                    (value, false) => Assignment::Set(value),
                }
            }
        };
        Ok((part, assignment))
    }

    fn condition(&mut self) -> Result<Condition> {
        if self.next.is("EXISTS")
            && (self.after_next().is(";") || self.after_next().kind != Kind::Symbol)
        {
            self.advance();
            return Ok(Condition::Exists(true));
        }
        let relations = self.relations()?;
        let is_refused = |relation: &&Relation| {
            !matches!(relation.subject, Subject::Part(_))
                || relation.operator == Operator::IsNotNull
        };
        match relations.iter().find(is_refused) {
            Some(relation) => Err(relation.at.syntax("IF compares single columns with values")),
            None => Ok(Condition::All(relations)),
        }
    }

    fn using(&mut self, ttl: Ttl) -> Result<Using> {
        let mut using = Using::default();
        let mut has_more = self.eat("USING");
        while has_more {
            if ttl == Ttl::Allowed && self.eat("TTL") {
                using.ttl = Some(self.count("a number of seconds")?);
            } else {
                self.expect("TIMESTAMP")?;
                using.timestamp = Some(self.count("a number of microseconds")?);
            }
            has_more = ttl == Ttl::Allowed && self.eat("AND");
        }
        Ok(using)
    }

    pub(super) fn batch(&mut self) -> Result<Batch> {
        let kind = if self.eat("UNLOGGED") {
            BatchKind::Unlogged
        } else if self.eat("COUNTER") {
            BatchKind::Counter
        } else {
            BatchKind::Logged
        };
        self.expect("BATCH")?;
        let (using, mut writes) = (self.using(Ttl::Allowed)?, Vec::new());
        while !self.eat_phrase("APPLY BATCH")? {
            let write = self.write()?;
            writes
                .push(write.ok_or_else(|| self.expected("INSERT, UPDATE, DELETE or APPLY BATCH"))?);
            self.eat(";");
        }
        Ok(Batch { kind, using, writes })
    }
}

/// Cassandra counts these clashes as errors of syntax.
fn check_compatible(assignments: &[(Part, Assignment)]) -> Result<()> {
    let (mut set_whole, mut fields) = (HashMap::new(), HashSet::new());
    for (Part { column, inside }, assignment) in assignments {
        let is_whole = inside.is_none() && matches!(assignment, Assignment::Set(_));
        if set_whole.insert(&column.text, is_whole).is_some_and(|was| was || is_whole) {
            return Err(column.at.syntax(format_args!("{column} is both set and changed")));
        }
        if let Some(Inside::Field(field)) = inside
            && !fields.insert((&column.text, &field.text))
        {
            return Err(field.at.syntax(format_args!("{column}.{field} is set twice")));
        }
    }
    Ok(())
}
