//! Terms, and the selectors of a `SELECT`, which are terms that may also name columns.

use super::{MAX_MARKERS, Parser};
use crate::cql::syntax::ast::{Form, Literal, Name, Spelling, Term, TypeForm, TypeName};
use crate::cql::syntax::lexer::Kind;
use crate::error::{ErrorKind, Result};
use crate::value::{Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Columns {
    Allowed,
    Refused,
}

impl Parser<'_> {
    pub(super) fn term(&mut self) -> Result<Term> {
        self.sum(Columns::Refused)
    }

    pub(super) fn selector(&mut self) -> Result<Term> {
        self.sum(Columns::Allowed)
    }

    /// A term that stops before `+` and a name, as in `list = [1] + list`.
    fn sum(&mut self, columns: Columns) -> Result<Term> {
        self.chain(&["+", "-"], columns, |parser| {
            parser.chain(&["*", "/", "%"], columns, |parser| parser.signed(columns))
        })
    }

    fn chain(
        &mut self,
        operators: &[&str],
        columns: Columns,
        operand: impl Fn(&mut Self) -> Result<Term>,
    ) -> Result<Term> {
        let (outer, mut left) = (self.nesting, operand(self)?);
        while self.next.is_any(operators) && (columns == Columns::Allowed || !self.adds_a_column())
        {
            let operator = self.advance();
            self.deepen(operator.at)?;
            let symbol = operator.text.chars().next().unwrap_or_default();
            left = Term {
                form: Form::Arithmetic(symbol, vec![left, operand(self)?]),
                at: operator.at,
            };
        }
        self.nesting = outer;
        Ok(left)
    }

    fn adds_a_column(&self) -> bool {
        let mut ahead = self.clone();
        ahead.eat("+") && ahead.is_at_a_column()
    }

    /// Whether the next token is a name that starts no term.
    pub(super) fn is_at_a_column(&self) -> bool {
        let is_name = matches!(self.next.kind, Kind::Word | Kind::QuotedName);
        is_name && !self.next_is_reserved() && !self.is_at_a_call() && !self.is_at_a_duration()
    }

    fn is_at_a_call(&self) -> bool {
        let mut ahead = self.lexer.clone();
        let after = ahead.next_token();
        after.is("(") || (after.is(".") && [(); 2].map(|()| ahead.next_token())[1].is("("))
    }

    fn is_at_a_duration(&self) -> bool {
        self.next.kind == Kind::Duration
            || (self.next.text.starts_with('P')
                && Value::parse_native(&Type::Duration, self.next.text).is_ok())
    }

    fn signed(&mut self, columns: Columns) -> Result<Term> {
        let at = self.next.at;
        let form = match self.literal() {
            Some(literal) => Form::Literal(literal),
            None if self.eat("-") => {
                Form::Arithmetic('-', vec![self.nested(|parser| parser.signed(columns))?])
            }
            None => return self.unsigned(columns),
        };
        Ok(Term { form, at })
    }

    pub(super) fn literal(&mut self) -> Option<Literal> {
        let is_negative = self.next.is("-");
        let before = is_negative.then(|| self.clone());
        if is_negative {
            self.advance();
        }
        let spelling = match self.next.kind {
            Kind::Integer => Some(Spelling::Integer),
            Kind::Float => Some(Spelling::Float),
            _ if self.next.is_any(&["NaN", "Infinity"]) => Some(Spelling::Float),
            _ if self.is_at_a_duration() => Some(Spelling::Duration),
            _ if is_negative => None,
            Kind::String => Some(Spelling::String),
            Kind::Blob => Some(Spelling::Blob),
            Kind::Uuid => Some(Spelling::Uuid),
            _ => self.next.is_any(&["true", "false"]).then_some(Spelling::Boolean),
        };
        let Some(spelling) = spelling else {
            before.into_iter().for_each(|before| *self = before);
            return None;
        };
        let text = self.advance().unquoted();
        Some(Literal { spelling, text: if is_negative { format!("-{text}") } else { text.into() } })
    }

    pub(super) fn integer(&mut self, what: &str) -> Result<String> {
        let mut ahead = self.clone();
        match ahead.literal() {
            Some(Literal { spelling: Spelling::Integer, text }) => {
                *self = ahead;
                Ok(text)
            }
            _ => Err(self.expected(what)),
        }
    }

    /// An integer or a marker.
    pub(super) fn count(&mut self, what: &str) -> Result<Term> {
        let at = self.next.at;
        let form = match self.marker()? {
            Some(marker) => marker,
            None => {
                Form::Literal(Literal { spelling: Spelling::Integer, text: self.integer(what)? })
            }
        };
        Ok(Term { form, at })
    }

    pub(super) fn marker(&mut self) -> Result<Option<Form>> {
        let at = self.next.at;
        let name = if self.eat(":") {
            Some(self.name("the name of a value")?.text)
        } else if self.eat("?") {
            None
        } else {
            return Ok(None);
        };
        if self.markers == MAX_MARKERS {
            let message = format_args!("a statement may have at most {MAX_MARKERS} bind markers");
            return Err(at.error(ErrorKind::TooLarge, message));
        }
        self.markers += 1;
        Ok(Some(Form::Marker(self.markers - 1, name)))
    }

    fn unsigned(&mut self, columns: Columns) -> Result<Term> {
        let (at, outer) = (self.next.at, self.nesting);
        let mut term = Term { form: self.simple(columns)?, at };
        while columns == Columns::Allowed && self.next.is_any(&[".", "["]) {
            self.deepen(self.next.at)?;
            let form = match self.eat(".") {
                true => Form::Field(term.into(), self.name("a field name")?),
                false => self.between(["[", "]"], |parser| parser.subscript(term))?,
            };
            term = Term { form, at };
        }
        self.nesting = outer;
        Ok(term)
    }

    fn subscript(&mut self, whole: Term) -> Result<Form> {
        let bound = |parser: &mut Self, absent| match parser.next.is(absent) {
            true => Ok(None),
            false => parser.term().map(|term| Some(Box::new(term))),
        };
        Ok(match (bound(self, "..")?, self.eat("..")) {
            (Some(key), false) => Form::Element(whole.into(), key),
            (None, _) => Form::Slice(whole.into(), [None, Some(self.term()?.into())]),
            (from, _) => Form::Slice(whole.into(), [from, bound(self, "]")?]),
        })
    }

    fn simple(&mut self, columns: Columns) -> Result<Form> {
        let inner = |parser: &mut Self| parser.sum(columns);
        if let Some(marker) = self.marker()? {
            Ok(marker)
        } else if self.eat("null") {
            Ok(Form::Null)
        } else if self.next.is("[") {
            self.any_between(["[", "]"], inner).map(Form::List)
        } else if self.next.is("{") {
            self.between(["{", "}"], |parser| parser.braced(columns))
        } else if let Some(of) = self.hint() {
            Ok(Form::Hinted(of, self.nested(|parser| parser.signed(columns))?.into()))
        } else if self.next.is("(") {
            self.list(inner).map(Form::Tuple)
        } else if matches!(self.next.kind, Kind::Word | Kind::QuotedName) && self.is_at_a_call() {
            self.call(columns)
        } else if columns == Columns::Allowed {
            self.name("a column, a value or a function").map(Form::Column)
        } else if self.next.kind == Kind::QuotedName {
            Err(self.expected("a value (text goes in single quotes)"))
        } else {
            Err(self.expected("a value"))
        }
    }

    /// `'(' type ')'` before a term. A lone name may be a column, so what follows it decides.
    fn hint(&mut self) -> Option<TypeName> {
        let mut ahead = self.next.is("(").then(|| self.clone())?;
        let of = ahead.parenthesized(Self::type_name).ok()?;
        let is_a_type = match &of.form {
            TypeForm::Named(name) => crate::cql::syntax::native(&name.name.text).is_some(),
            TypeForm::Quoted(_) => false,
            _ => true,
        };
        let starts_a_term = match ahead.next.kind {
            Kind::Symbol if is_a_type => ahead.next.is_any(&["(", "[", "{", "?", ":", "-"]),
            Kind::Symbol => ahead.next.is_any(&["{", "?", ":"]),
            Kind::Word => !ahead.next.is_any(&["FROM", "AS"]),
            Kind::End => false,
            _ => true,
        };
        starts_a_term.then(|| *self = ahead).map(|()| of)
    }

    /// What lies between `{` and `}`.
    fn braced(&mut self, columns: Columns) -> Result<Form> {
        if self.next.is("}") {
            return Ok(Form::Set(Vec::new()));
        }
        let value = |parser: &mut Self| parser.expect(":").and_then(|()| parser.sum(columns));
        if self.is_at_a_column() && self.after_next().is(":") {
            let field = |parser: &mut Self| Ok((parser.name("a field name")?, value(parser)?));
            return self.separated(",", field).map(Form::Fields);
        }
        let first = self.sum(columns)?;
        if !self.next.is(":") {
            let mut items = vec![first];
            while self.eat(",") {
                items.push(self.sum(columns)?);
            }
            return Ok(Form::Set(items));
        }
        let mut entries = vec![(first, value(self)?)];
        while self.eat(",") {
            entries.push((self.sum(columns)?, value(self)?));
        }
        Ok(Form::Map(entries))
    }

    fn call(&mut self, columns: Columns) -> Result<Form> {
        if self.eat("CAST") {
            return self.parenthesized(|parser| {
                let value = parser.sum(columns)?;
                parser.expect("AS")?;
                Ok(Form::Cast(value.into(), parser.type_name()?))
            });
        }
        let mut name = self.function_name()?;
        if self.eat(".") {
            if name.text != "system" {
                return Err(name.at.unsupported("a function that a user defines"));
            }
            name = self.function_name()?;
        }
        if name.text == "count" && columns == Columns::Allowed && self.after_next().is("*") {
            return self.parenthesized(|parser| parser.expect("*").map(|()| Form::CountRows));
        }
        let arguments = self.any_between(["(", ")"], |parser| parser.sum(columns))?;
        Ok(match &arguments[..] {
            [Term { form: Form::Literal(_), .. }]
                if name.text == "count" && columns == Columns::Allowed =>
            {
                Form::CountRows
            }
            _ => Form::Call(name.text, arguments),
        })
    }

    fn function_name(&mut self) -> Result<Name> {
        let at = self.next.at;
        if self.eat("token") {
            Ok(Name { text: "token".into(), at })
        } else {
            self.name("a function")
        }
    }
}
