//! The grammar of values, and of the `WHERE` clauses that compare columns with them.

use super::Parser;
use crate::cql::syntax::ast::{Form, Literal, Relation, Term, Test};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;

impl Parser<'_> {
    /// `NULL | literal | '(' term ')'`
    pub(super) fn term(&mut self) -> Result<Term> {
        self.refuse_call()?;
        self.refuse("[", "a list or vector")?;
        self.refuse("{", "a set, map or user type")?;
        let term = if self.next.is("NULL") {
            Term::Null(self.advance().at)
        } else if self.next.is("(") {
            self.parenthesized(|parser| {
                if parser.next_is_type() {
                    return Err(parser.next.at.unsupported("a type hint"));
                }
                let term = parser.term()?;
                parser.refuse(",", "a tuple")?;
                Ok(term)
            })?
        } else {
            Term::Literal(self.literal()?)
        };
        self.refuse_arithmetic()?;
        Ok(term)
    }

    /// `string | blob | uuid | TRUE | FALSE | '-'? (integer | float | NAN | INFINITY)`
    pub(super) fn literal(&mut self) -> Result<Literal> {
        self.refuse_bind_marker()?;
        let at = self.next.at;
        let negative = self.eat("-");
        let form = match self.next.kind {
            Kind::Integer => Form::Integer,
            Kind::Float => Form::Float,
            Kind::Word if self.next.is_any(&["NAN", "INFINITY"]) => Form::Float,
            _ if self.next_is_duration() => return Err(at.unsupported("a duration")),
            _ if negative => return Err(self.expected("a number")),
            Kind::Word if self.next.is_any(&["TRUE", "FALSE"]) => Form::Boolean,
            Kind::String => Form::String,
            Kind::Blob => Form::Blob,
            Kind::Uuid => Form::Uuid,
            Kind::Word | Kind::QuotedName => {
                return Err(self.expected("a value (text goes in single quotes)"));
            }
            _ => return Err(self.expected("a value")),
        };
        let text = self.advance().unquoted();
        let text = if negative { format!("-{text}") } else { text.into_owned() };
        Ok(Literal { form, text, at })
    }

    /// `1h30m`, or as ISO 8601 spells it, `PT1H30M`. To the lexer that one is a word like any other.
    fn next_is_duration(&self) -> bool {
        let is_iso = match self.next.text.as_bytes() {
            [b'P', b'0'..=b'9', rest @ ..] | [b'P', b'T', b'0'..=b'9', rest @ ..] => {
                rest.iter().all(|byte| byte.is_ascii_digit() || b"YMWDTHS".contains(byte))
            }
            _ => false,
        };
        is_iso || self.next.kind == Kind::Duration
    }

    /// `'-'? integer`
    pub(super) fn integer(&mut self) -> Result<Literal> {
        self.refuse_bind_marker()?;
        let digits = if self.next.is("-") { self.after_next() } else { self.next };
        if digits.kind != Kind::Integer {
            return Err(self.expected("a whole number"));
        }
        self.literal()
    }

    /// `relation (AND relation)*`
    pub(super) fn relations(&mut self) -> Result<Vec<Relation>> {
        self.separated("AND", Self::relation)
    }

    /// `column operator term | column IN '(' terms? ')' | '(' relation ')'`
    fn relation(&mut self) -> Result<Relation> {
        self.refuse_call()?;
        if self.next.is("(") {
            return self.parenthesized(|parser| {
                if parser.after_next().is_any(&[",", ")"]) {
                    return Err(parser.next.at.unsupported("a relation on a tuple of columns"));
                }
                parser.relation()
            });
        }
        let column = self.column_name()?;
        self.refuse_element()?;
        if self.next.is_any(&["!=", "LIKE", "CONTAINS", "IS"]) {
            let operator = self.next.text.to_ascii_uppercase();
            return Err(self.next.at.unsupported(format_args!("the operator {operator}")));
        }
        let test = if self.eat("=") {
            Test::In(vec![self.term()?])
        } else if self.eat("<") {
            Test::Less(self.term()?)
        } else if self.eat("<=") {
            Test::LessOrEqual(self.term()?)
        } else if self.eat(">") {
            Test::Greater(self.term()?)
        } else if self.eat(">=") {
            Test::GreaterOrEqual(self.term()?)
        } else if self.eat("IN") {
            self.refuse_bind_marker()?;
            Test::In(self.parenthesized(|parser| {
                if parser.next.is(")") { Ok(Vec::new()) } else { parser.separated(",", Self::term) }
            })?)
        } else {
            return Err(self.expected("=, <, <=, >, >= or IN"));
        };
        Ok(Relation { column, test })
    }

    pub(super) fn refuse_call(&self) -> Result<()> {
        let is_function = self.next.kind == Kind::Word
            && (self.next.is("TOKEN") || !self.next_is_reserved())
            && self.after_next().is("(");
        if is_function {
            let function = self.next.text;
            return Err(self.next.at.unsupported(format_args!("the function {function}()")));
        }
        Ok(())
    }

    pub(super) fn refuse_arithmetic(&self) -> Result<()> {
        ["+", "-", "*", "/", "%"].into_iter().try_for_each(|sign| self.refuse(sign, "arithmetic"))
    }

    /// What may follow the name of a column to pick a part of it.
    pub(super) fn refuse_element(&self) -> Result<()> {
        self.refuse("[", "an element of a collection")?;
        self.refuse(".", "a field of a user type")
    }

    fn refuse_bind_marker(&self) -> Result<()> {
        ["?", ":"].into_iter().try_for_each(|marker| self.refuse(marker, "a bind marker"))
    }
}
