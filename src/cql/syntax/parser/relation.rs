//! What `WHERE` and `IF` say of columns.

use super::Parser;
use crate::cql::syntax::ast::{Form, Inside, Operand, Operator, Part, Relation, Subject, Term};
use crate::error::Result;

const COMPARISONS: [(&str, Operator); 6] = [
    ("=", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    ("<=", Operator::AtMost),
    (">", Operator::Greater),
    (">=", Operator::AtLeast),
];

impl Parser<'_> {
    pub(super) fn relations(&mut self) -> Result<Vec<Relation>> {
        let relations = self.separated("AND", Self::relation)?;
        match self.next.is("OR") {
            true => Err(self.next.at.syntax("CQL has no OR; use IN, or two queries")),
            false => Ok(relations),
        }
    }

    fn relation(&mut self) -> Result<Relation> {
        let at = self.next.at;
        if self.next.is("expr") && self.after_next().is("(") {
            return Err(at.unsupported("an expression for a custom index"));
        }
        let subject = if self.eat("token") {
            Subject::Token(self.list(Self::column_name)?)
        } else if !self.next.is("(") {
            Subject::Part(self.part()?)
        } else if self.is_at_a_list_of_names() {
            Subject::Columns(self.list(Self::column_name)?)
        } else {
            return self.parenthesized(Self::relation);
        };
        self.refuse("LIKE", "LIKE, which needs a SASI index,")?;
        let operator = self.operator(&subject)?;
        let is_tuple = matches!(subject, Subject::Columns(_));
        let value = |parser: &mut Self| match is_tuple && !parser.next.is_any(&["(", "?", ":"]) {
            true => Err(parser.expected("values in parentheses")),
            false => parser.term(),
        };
        let operand_at = self.next.at;
        let operand = match operator {
            Operator::IsNotNull => Operand::One(Term { form: Form::Null, at }),
            Operator::In => match self.marker()? {
                Some(form) => Operand::One(Term { form, at: operand_at }),
                None => Operand::Each(self.any_between(["(", ")"], value)?),
            },
            _ => Operand::One(value(self)?),
        };
        Ok(Relation { subject, operator, operand, at })
    }

    fn is_at_a_list_of_names(&self) -> bool {
        let mut ahead = self.lexer.clone();
        ahead.next_token();
        ahead.next_token().is_any(&[",", ")"])
    }

    fn operator(&mut self, subject: &Subject) -> Result<Operator> {
        let is_column = matches!(subject, Subject::Part(Part { inside: None, .. }));
        if let Some(&(_, operator)) = COMPARISONS.iter().find(|(symbol, _)| self.eat(symbol)) {
            Ok(operator)
        } else if !matches!(subject, Subject::Token(_)) && self.eat("IN") {
            Ok(Operator::In)
        } else if is_column && self.eat("CONTAINS") {
            Ok(if self.eat("KEY") { Operator::ContainsKey } else { Operator::Contains })
        } else if is_column && self.eat_phrase("IS NOT NULL")? {
            Ok(Operator::IsNotNull)
        } else {
            Err(self.expected("a comparison, such as = or IN"))
        }
    }

    /// `column ['[' term ']' | '.' field]`
    pub(super) fn part(&mut self) -> Result<Part> {
        let column = self.column_name()?;
        let inside = if self.next.is("[") {
            Some(Inside::Element(self.between(["[", "]"], Self::term)?))
        } else if self.eat(".") {
            Some(Inside::Field(self.name("a field name")?))
        } else {
            None
        };
        Ok(Part { column, inside })
    }

    /// The relations of a `WHERE`, which unlike those of an `IF` cannot look into a field.
    pub(super) fn restrictions(&mut self) -> Result<Vec<Relation>> {
        let relations = self.relations()?;
        let is_refused = |relation: &&Relation| match &relation.subject {
            Subject::Part(Part { inside: Some(Inside::Field(_)), .. }) => true,
            Subject::Part(Part { inside: Some(_), .. }) => relation.operator == Operator::In,
            _ => false,
        };
        match relations.iter().find(is_refused) {
            Some(relation) => Err(relation.at.syntax("WHERE takes a column, or `map[key] =`")),
            None => Ok(relations),
        }
    }
}
