//! A recursive-descent parser, with one method for each rule of the grammar.
//!
//! This file holds the steps that every rule takes and the choice between statements. A part of
//! CQL that widerow lacks is recognised where the grammar has it and refused by name, so each call
//! to `refuse` or `unsupported` marks the place where that part would go.

mod alter;
mod create;
mod describe;
mod relation;
mod select;
mod term;
mod types;
mod write;

use std::fmt::Display;

use smallvec::SmallVec;

use super::ast::{Command, Name, Qualified, Term};
use super::lexer::{Kind, Lexer, Token};
use crate::cql::Statement;
use crate::cql::position::{Position, suggestion};
use crate::error::{Error, ErrorKind, Result};
use crate::value::is_reserved;

/// Cassandra's default limit on a request.
pub(crate) const MAX_STATEMENT_BYTES: usize = 16 << 20;
/// Bounds the stack, here and in all that walks the tree.
const MAX_NESTING: usize = 64;
/// As many as the native protocol can count.
const MAX_MARKERS: usize = 65_535;

// Features that are refused in several places.
const ROLES: &str = "managing roles and permissions";
const FUNCTIONS: &str = "a function or an aggregate that a user defines";

#[derive(Clone)]
pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The first token that no rule has taken yet.
    next: Token<'a>,
    /// How much text was unread when the statement began. `None` between statements.
    statement_start: Option<usize>,
    nesting: usize,
    /// How many bind markers the statement has had.
    markers: usize,
    /// What the next token has been found not to be.
    tried: SmallVec<[&'static str; 16]>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Lexer::new(text);
        let (statement_start, nesting, markers, tried) = Default::default();
        Self { next: lexer.next_token(), lexer, statement_start, nesting, markers, tried }
    }

    /// The next of any number of statements, with semicolons between them.
    pub fn next_statement(&mut self) -> Result<Option<Statement>> {
        self.has_more_statements().then(|| self.statement()).transpose()
    }

    /// One term, and nothing after it.
    pub fn sole_term(mut self) -> Result<Term> {
        let term = self.term()?;
        self.at_end(term)
    }

    pub fn sole_table_name(mut self) -> Result<Qualified> {
        let name = self.table_name()?;
        self.at_end(name)
    }

    fn at_end<T>(self, parsed: T) -> Result<T> {
        if self.next.kind == Kind::End { Ok(parsed) } else { Err(self.expected("nothing more")) }
    }

    /// One statement, and nothing after it.
    pub fn sole_statement(mut self) -> Result<Statement> {
        let statement = self.statement()?;
        if self.has_more_statements() {
            return Err(self.next.at.syntax("expected one statement, and another starts here"));
        }
        Ok(statement)
    }

    fn has_more_statements(&mut self) -> bool {
        while self.eat(";") {}
        self.next.kind != Kind::End
    }

    fn statement(&mut self) -> Result<Statement> {
        let at = self.next.at;
        self.statement_start = Some(self.lexer.unread_bytes() + self.next.text.len());
        self.markers = 0;
        let command = self.command()?;
        self.statement_start = None;
        if !self.next.is(";") && self.next.kind != Kind::End {
            return Err(self.expected("the end of the statement"));
        }
        Ok(Statement { command, at, markers: self.markers })
    }

    fn command(&mut self) -> Result<Command> {
        for word in ["GRANT", "REVOKE", "LIST"] {
            self.refuse(word, ROLES)?;
        }
        if self.eat("SELECT") {
            self.select().map(|select| Command::Select(select.into()))
        } else if let Some(write) = self.write()? {
            Ok(Command::Write(write.into()))
        } else if self.eat("BEGIN") {
            self.batch().map(Command::Batch)
        } else if self.eat("CREATE") {
            self.create().map(|define| Command::Define(define.into()))
        } else if self.eat("ALTER") {
            self.alter().map(|define| Command::Define(define.into()))
        } else if self.eat("DROP") {
            self.drop().map(|define| Command::Define(define.into()))
        } else if self.eat("TRUNCATE") {
            _ = self.eat("TABLE") || self.eat("COLUMNFAMILY");
            self.table_name().map(Command::Truncate)
        } else if self.eat("USE") {
            self.name("a keyspace name").map(Command::Use)
        } else if self.eat("DESCRIBE") || self.eat("DESC") {
            self.describe().map(Command::Describe)
        } else {
            Err(self.expected("a statement, such as SELECT, INSERT or CREATE"))
        }
    }

    /// The name of a column, or of whatever else `what` describes.
    fn name(&mut self, what: &str) -> Result<Name> {
        let text = match self.next.kind {
            Kind::Word => self.next.text.to_ascii_lowercase(),
            Kind::QuotedName if self.next.text != "\"\"" => self.next.unquoted().into_owned(),
            _ => return Err(self.expected(what)),
        };
        if self.next_is_reserved() {
            let found = self.next.text;
            return Err(self.next.at.syntax(format_args!(
                "expected {what}, found the reserved word `{found}`; as a name it is \"{text}\""
            )));
        }
        Ok(Name { text, at: self.advance().at })
    }

    fn next_is_reserved(&self) -> bool {
        self.next.kind == Kind::Word && is_reserved(&self.next.text.to_ascii_lowercase())
    }

    fn column_name(&mut self) -> Result<Name> {
        self.name("a column name")
    }

    fn table_name(&mut self) -> Result<Qualified> {
        self.qualified("a table name")
    }

    /// `[keyspace '.'] name`
    fn qualified(&mut self, what: &str) -> Result<Qualified> {
        let first = self.name(what)?;
        Ok(match self.eat(".") {
            true => Qualified { keyspace: Some(first), name: self.name(what)? },
            false => Qualified { keyspace: None, name: first },
        })
    }

    /// `item (separator item)*`
    fn separated<T>(
        &mut self,
        separator: &'static str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Every cycle in the grammar passes through here, so it limits the depth.
    fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.nesting;
        self.deepen(self.next.at)?;
        let parsed = inner(self)?;
        self.nesting = outer;
        Ok(parsed)
    }

    fn deepen(&mut self, at: Position) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let message =
                format_args!("brackets and operators may nest at most {MAX_NESTING} deep");
            return Err(at.error(ErrorKind::TooLarge, message));
        }
        Ok(())
    }

    fn between<T>(
        &mut self,
        [open, close]: [&'static str; 2],
        inner: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.nested(|parser| {
            parser.expect(open)?;
            let parsed = inner(parser)?;
            parser.expect(close).map(|()| parsed)
        })
    }

    fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.between(["(", ")"], inner)
    }

    /// `open [item (',' item)*] close`
    fn any_between<T>(
        &mut self,
        brackets: [&'static str; 2],
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.between(brackets, |parser| match parser.next.is(brackets[1]) {
            true => Ok(Vec::new()),
            false => parser.separated(",", item),
        })
    }

    /// `'(' item (',' item)* ')'`
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.separated(",", item))
    }

    fn advance(&mut self) -> Token<'a> {
        let taken = std::mem::replace(&mut self.next, self.lexer.next_token());
        self.tried.clear();
        let length = self.statement_start.map_or(0, |start| start - self.lexer.unread_bytes());
        if length > MAX_STATEMENT_BYTES {
            self.next.kind = Kind::OverLimit;
        }
        taken
    }

    fn after_next(&self) -> Token<'a> {
        self.lexer.clone().next_token()
    }

    /// Takes the next token if it is the given keyword or symbol.
    fn eat(&mut self, spelling: &'static str) -> bool {
        let found = self.next.is(spelling);
        match found {
            true => _ = self.advance(),
            false => self.tried.push(spelling),
        }
        found
    }

    /// Takes a phrase such as `IF NOT EXISTS`, whose first word commits to the rest.
    fn eat_phrase(&mut self, phrase: &'static str) -> Result<bool> {
        let mut words = phrase.split(' ');
        let found = words.next().is_some_and(|first| self.eat(first));
        if found {
            words.try_for_each(|word| self.expect(word))?;
        }
        Ok(found)
    }

    /// `[phrase rest]`
    fn clause<T>(
        &mut self,
        phrase: &'static str,
        rest: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat_phrase(phrase)?.then(|| rest(self)).transpose()
    }

    fn expect(&mut self, spelling: &'static str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.expected(format_args!("`{spelling}`"))) }
    }

    /// Fails if the next token is `spelling`, which begins a feature that widerow lacks.
    fn refuse(&self, spelling: &str, feature: &str) -> Result<()> {
        if self.next.is(spelling) { Err(self.next.at.unsupported(feature)) } else { Ok(()) }
    }

    /// The error for a next token that no rule can take.
    fn expected(&self, what: impl Display) -> Error {
        let Token { kind, text, at } = self.next;
        match kind {
            Kind::End => at.syntax(format_args!("expected {what}, but the text ends here")),
            Kind::Unclosed(thing) => at.syntax(format_args!("this {thing} is never closed")),
            Kind::Stray => at.syntax(format_args!("expected {what}, found the character {text:?}")),
            Kind::OverLimit => at.error(
                ErrorKind::TooLarge,
                format_args!("the statement is over the limit of {MAX_STATEMENT_BYTES} bytes"),
            ),
            _ => {
                let start = &text[..text.floor_char_boundary(40)];
                let more = if start.len() < text.len() { "..." } else { "" };
                let hint = suggestion(text, self.tried.iter().filter(|word| word.len() > 2));
                at.syntax(format_args!("expected {what}, found `{start}{more}`{hint}"))
            }
        }
    }
}
