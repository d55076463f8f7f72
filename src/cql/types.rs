//! From the name of a type to the type.

use super::catalog::Catalog;
use super::syntax::ast::{Name, Qualified, TypeForm, TypeName};
use super::syntax::native;
use crate::error::{ErrorKind, Result};
use crate::schema::Codec;
use crate::value::Type;

/// User types can hold each other, so a short name can stand for a type of any size.
const MAX_DEPTH: usize = 32;
const MAX_PARTS: usize = 10_000;
pub(super) const MAX_VECTOR_LENGTH: usize = 1 << 20;

/// A column's or a field's type in `keyspace`, and whether it is frozen.
pub(super) fn resolve(catalog: &Catalog, keyspace: &str, name: &TypeName) -> Result<Codec> {
    let of = Resolver { catalog, keyspace }.resolve(name, Within::Thawed)?;
    check_size(&of).map_err(name.at.with_position())?;
    Ok(if is_thawed(name, &of) { Codec::Elements(of) } else { Codec::Plain(of) })
}

/// Whether `name`, which stands for `of`, is a collection or a user type without `frozen`.
fn is_thawed(name: &TypeName, of: &Type) -> bool {
    !matches!(name.form, TypeForm::Frozen(_)) && (of.is_collection() || matches!(of, Type::User(_)))
}

pub(super) fn check_size(of: &Type) -> Result<()> {
    fn fits(of: &Type, depth: usize, parts: &mut usize) -> bool {
        *parts += 1;
        depth <= MAX_DEPTH
            && *parts <= MAX_PARTS
            && of.parts().into_iter().all(|part| fits(part, depth + 1, parts))
    }
    if fits(of, 0, &mut 0) {
        return Ok(());
    }
    let message =
        format_args!("a type may nest {MAX_DEPTH} deep, and have {MAX_PARTS} parts in all");
    Err(crate::Error::new(ErrorKind::TooLarge, message))
}

struct Resolver<'a> {
    catalog: &'a Catalog,
    keyspace: &'a str,
}

/// Whether a type lies inside one that is frozen, which freezes it too.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Frozen,
    Thawed,
}

impl Resolver<'_> {
    fn resolve(&self, TypeName { form, at }: &TypeName, within: Within) -> Result<Type> {
        let part = |name: &TypeName, within| {
            let of = self.resolve(name, within)?;
            name.at.require(of != Type::Counter, "a counter cannot be inside another type")?;
            let is_whole = within == Within::Frozen || !is_thawed(name, &of);
            name.at.require(is_whole, format_args!("inside a collection, write frozen<{of}>"))?;
            Ok(of)
        };
        let key = |name: &TypeName| -> Result<Type> {
            let of = part(name, within)?;
            let is_ordered = of != Type::Duration;
            name.at.require(is_ordered, "a duration has no order, which sets and maps need")?;
            Ok(of)
        };
        Ok(match form {
            TypeForm::Named(name) => match native(&name.name.text) {
                Some(of) if name.keyspace.is_none() => of,
                _ => self.user_type(name)?,
            },
            TypeForm::Quoted(name) => self.user_type(name)?,
            TypeForm::Frozen(inner) => {
                let of = self.resolve(inner, Within::Frozen)?;
                if !of.is_compound() {
                    return Err(at.syntax(format_args!("the type {of} cannot be frozen")));
                }
                of
            }
            TypeForm::List(of) => Type::List(part(of, within)?.into()),
            TypeForm::Set(of) => Type::Set(key(of)?.into()),
            TypeForm::Map(of, value) => Type::Map(key(of)?.into(), part(value, within)?.into()),
            TypeForm::Tuple(fields) => Type::Tuple(
                fields.iter().map(|of| part(of, Within::Frozen)).collect::<Result<_>>()?,
            ),
            TypeForm::Vector(of, len) => {
                let len = len.parse().ok().filter(|len| (1..=MAX_VECTOR_LENGTH).contains(len));
                let refusal =
                    || at.invalid(format_args!("a vector has 1 to {MAX_VECTOR_LENGTH} values"));
                Type::Vector(part(of, Within::Frozen)?.into(), len.ok_or_else(refusal)?)
            }
        })
    }

    fn user_type(&self, Qualified { keyspace, name }: &Qualified) -> Result<Type> {
        let is_own = keyspace.as_ref().is_none_or(|keyspace| keyspace.text == self.keyspace);
        name.at.require(is_own, "a user type can be used only in its own keyspace")?;
        let keyspace = Some(Name { text: self.keyspace.to_owned(), at: name.at });
        self.catalog.user_type(&Qualified { keyspace, name: name.clone() }).map(Type::User)
    }
}
