//! The names of types.

use super::Parser;
use crate::cql::syntax::ast::{TypeForm, TypeName};
use crate::cql::syntax::lexer::Kind;
use crate::error::Result;

const ANGLES: [&str; 2] = ["<", ">"];

impl Parser<'_> {
    pub(super) fn type_name(&mut self) -> Result<TypeName> {
        let at = self.next.at;
        if self.next.kind == Kind::String {
            return Err(at.unsupported("a type that is a Java class"));
        }
        let inner = |parser: &mut Self| parser.type_name().map(Box::new);
        let form = if self.next.kind == Kind::QuotedName {
            TypeForm::Quoted(self.qualified("a type")?.into())
        } else if !self.after_next().is("<") {
            TypeForm::Named(self.qualified("a type")?)
        } else if self.eat("frozen") {
            TypeForm::Frozen(self.frozen()?.into())
        } else if self.eat("list") {
            TypeForm::List(self.between(ANGLES, inner)?)
        } else if self.eat("set") {
            TypeForm::Set(self.between(ANGLES, inner)?)
        } else if self.eat("tuple") {
            TypeForm::Tuple(self.between(ANGLES, |parser| parser.separated(",", Self::type_name))?)
        } else if self.eat("map") {
            self.between(ANGLES, |parser| {
                let key = inner(parser)?;
                parser.expect(",")?;
                Ok(TypeForm::Map(key, inner(parser)?))
            })?
        } else if self.eat("vector") {
            self.between(ANGLES, |parser| {
                let of = inner(parser)?;
                parser.expect(",")?;
                Ok(TypeForm::Vector(of, parser.integer("the vector's length")?))
            })?
        } else {
            return Err(self.expected("a type"));
        };
        Ok(TypeName { form, at })
    }

    /// What follows `frozen`. `DESCRIBE` writes that around each collection inside another, so the two
    /// are one level of nesting.
    fn frozen(&mut self) -> Result<TypeName> {
        if self.after_next().is("frozen") {
            return self.between(ANGLES, Self::type_name);
        }
        self.expect("<")?;
        let of = self.type_name()?;
        self.expect(">").map(|()| of)
    }
}
