//! `DESCRIBE`.

use super::Parser;
use crate::cql::syntax::ast::{Describe, Object, System};
use crate::cql::syntax::lexer::{Kind, Token};
use crate::error::Result;

const LISTS: [(&str, Option<Object>); 6] = [
    ("KEYSPACES", Some(Object::Keyspace)),
    ("TABLES", Some(Object::Table)),
    ("COLUMNFAMILIES", Some(Object::Table)),
    ("TYPES", Some(Object::Type)),
    ("FUNCTIONS", None),
    ("AGGREGATES", None),
];

impl Parser<'_> {
    pub(super) fn describe(&mut self) -> Result<Describe> {
        let is_named = |token: Token<'_>| {
            matches!(token.kind, Kind::Word | Kind::QuotedName) && !token.is("WITH")
        };
        let describe = if let Some(&(_, object)) = LISTS.iter().find(|(word, _)| self.eat(word)) {
            Describe::List(object)
        } else if self.eat("CLUSTER") {
            Describe::Cluster
        } else if self.eat_phrase("FULL SCHEMA")? {
            Describe::Schema(System::Included)
        } else if self.eat("SCHEMA") {
            Describe::Schema(System::LeftOut)
        } else if self.next.is("KEYSPACE") || self.after_next().is("KEYSPACE") {
            let is_alone = self.eat("ONLY");
            self.expect("KEYSPACE")?;
            let name = is_named(self.next).then(|| self.name("a keyspace name")).transpose()?;
            Describe::Keyspace { name, is_alone }
        } else {
            let object = is_named(self.after_next()).then(|| self.object()).transpose()?;
            Describe::One(object, self.qualified("a name")?)
        };
        self.eat_phrase("WITH INTERNALS").map(|_| describe)
    }
}
