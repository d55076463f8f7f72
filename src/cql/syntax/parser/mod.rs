//! A recursive-descent parser, with one method for each rule of the grammar.
//!
//! This file holds the steps that every rule takes and the choice between statements. A part of
//! CQL that widerow lacks is recognised where the grammar has it and refused by name, so each call
//! to `refuse` or `unsupported` marks the place where that part would go.

mod schema;
mod select;
mod term;
mod write;

use std::fmt::Display;

use super::ast::{Command, Name};
use super::lexer::{Kind, Lexer, Token};
use super::names::is_reserved;
use crate::cql::Statement;
use crate::error::{Error, ErrorKind, Result};

/// Cassandra's default limit on a request.
const MAX_STATEMENT_BYTES: usize = 16 << 20;
/// Bounds the parser's stack.
const MAX_NESTING: usize = 64;

pub(crate) struct Parser<'a> {
    lexer: Lexer<'a>,
    /// The first token that no rule has taken yet.
    next: Token<'a>,
    /// How much text was unread when the statement began. `None` between statements.
    statement_start: Option<usize>,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut lexer = Lexer::new(text);
        Self { next: lexer.next_token(), lexer, statement_start: None, nesting: 0 }
    }

    /// Any number of statements, with semicolons between them.
    pub fn script(mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while self.has_more_statements() {
            statements.push(self.statement()?);
        }
        Ok(statements)
    }

    /// One statement, and nothing after it.
    pub fn sole_statement(mut self) -> Result<Statement> {
        let statement = self.statement()?;
        if self.has_more_statements() {
            return Err(self.next.at.syntax("expected one statement; parse several as a Script"));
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
        let command = self.command()?;
        self.statement_start = None;
        if !self.next.is(";") && self.next.kind != Kind::End {
            return Err(self.expected("the end of the statement"));
        }
        Ok(Statement { command, at })
    }

    fn command(&mut self) -> Result<Command> {
        if self.next.is_any(&["USE", "DESCRIBE", "DESC", "GRANT", "REVOKE", "LIST"]) {
            return Err(self.next.at.unsupported(self.next.text.to_ascii_uppercase()));
        }
        if self.eat("SELECT") {
            self.select().map(Command::Select)
        } else if let Some(write) = self.write()? {
            Ok(Command::Write(write))
        } else if self.eat("BEGIN") {
            self.batch().map(Command::Batch)
        } else if self.eat("CREATE") {
            self.create()
        } else if self.eat("ALTER") {
            self.alter()
        } else if self.eat("DROP") {
            self.drop()
        } else if self.eat("TRUNCATE") {
            self.truncate()
        } else {
            Err(self
                .expected("SELECT, INSERT, UPDATE, DELETE, BEGIN, CREATE, ALTER, DROP or TRUNCATE"))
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

    fn table_name(&mut self) -> Result<Name> {
        let name = self.name("a table name")?;
        if self.next.is(".") {
            return Err(name.at.unsupported("naming a keyspace"));
        }
        Ok(name)
    }

    /// `item (separator item)*`
    fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// `'(' inner ')'`. Every cycle in the grammar passes through here, so it limits the depth.
    fn parenthesized<T>(&mut self, inner: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let at = self.next.at;
        self.expect("(")?;
        if self.nesting == MAX_NESTING {
            let message = format_args!("parentheses may nest at most {MAX_NESTING} deep");
            return Err(at.error(ErrorKind::TooLarge, message));
        }
        self.nesting += 1;
        let parsed = inner(self)?;
        self.nesting -= 1;
        self.expect(")")?;
        Ok(parsed)
    }

    /// `'(' item (',' item)* ')'`
    fn list<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.parenthesized(|parser| parser.separated(",", item))
    }

    fn advance(&mut self) -> Token<'a> {
        let taken = std::mem::replace(&mut self.next, self.lexer.next_token());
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
    fn eat(&mut self, spelling: &str) -> bool {
        let found = self.next.is(spelling);
        if found {
            self.advance();
        }
        found
    }

    /// Takes a phrase such as `IF NOT EXISTS`, whose first word commits to the rest.
    fn eat_phrase(&mut self, phrase: &str) -> Result<bool> {
        let mut words = phrase.split(' ');
        let found = words.next().is_some_and(|first| self.eat(first));
        if found {
            words.try_for_each(|word| self.expect(word))?;
        }
        Ok(found)
    }

    fn expect(&mut self, spelling: &str) -> Result<()> {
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
                at.syntax(format_args!("expected {what}, found `{start}{more}`"))
            }
        }
    }
}
