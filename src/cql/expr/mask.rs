//! The functions that hide a value, or a part of it.

use super::{Expr, Scope, Typed};
use crate::cql::position::Position;
use crate::cql::syntax::ast::Term;
use crate::cql::types::MAX_VECTOR_LENGTH;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hidden {
    Inner,
    Outer,
}

impl Scope<'_> {
    pub(super) fn mask(&mut self, how: &str, terms: &[Term], at: Position) -> Result<Typed> {
        let misuse = || at.invalid(format_args!("mask_{how} takes other arguments"));
        let (subject, rest) = terms.split_first().ok_or_else(misuse)?;
        let Typed { expr, of } = self.infer_or_guess(subject)?;
        let expr = match (how, rest) {
            ("null", []) => Expr::Constant(None),
            ("default", []) if values_in(&of) > MAX_VECTOR_LENGTH => {
                let message = format_args!("mask_default makes up to {MAX_VECTOR_LENGTH} values");
                return Err(at.error(ErrorKind::TooLarge, message));
            }
            ("default", []) => Expr::Constant(Some(stand_in(&of))),
            ("replace", [replacement]) => self.assign(replacement, &of, "the replacement")?,
            ("inner" | "outer", [_, _] | [_, _, _]) if matches!(of, Type::Text | Type::Ascii) => {
                let hidden = if how == "inner" { Hidden::Inner } else { Hidden::Outer };
                let mut arguments = vec![expr];
                for (term, of) in rest.iter().zip([&Type::Int, &Type::Int, &Type::Text]) {
                    arguments.push(self.assign(term, of, "an argument of the mask")?);
                }
                Expr::call(arguments, move |values| mask_text(values, hidden))
            }
            _ => return Err(misuse()),
        };
        Ok(Typed { expr, of })
    }
}

/// The values are the text, how many characters its two outer parts have, and what replaces one.
fn mask_text(values: &[Option<&Value>], hidden: Hidden) -> Result<Option<Value>> {
    let Some(Value::Text(text)) = values[0] else { return Ok(None) };
    let [first, last] = [1, 2].map(|at| match values[at] {
        Some(&Value::Int(count)) => count.max(0) as usize,
        _ => 0,
    });
    let padding = values.get(3).copied().flatten().map_or("*".to_owned(), Value::to_string);
    let padding: char = padding.parse().map_err(|_| Error::invalid("a mask is one character"))?;
    let inner = first..text.chars().count().saturating_sub(last);
    let (shown, hides_inner) = (text.chars().enumerate(), hidden == Hidden::Inner);
    let shown =
        shown.map(|(at, own)| if inner.contains(&at) == hides_inner { padding } else { own });
    Ok(Some(Value::Text(shown.collect())))
}

/// How many values [`stand_in`] would make. The lengths of vectors inside each other multiply.
fn values_in(of: &Type) -> usize {
    match of {
        Type::Vector(of, len) => len.saturating_mul(values_in(of)),
        Type::Tuple(_) | Type::User(_) => {
            of.parts().into_iter().map(values_in).fold(0, usize::saturating_add)
        }
        _ => 1,
    }
}

fn stand_in(of: &Type) -> Value {
    let text = match of {
        Type::Text | Type::Ascii => "****",
        Type::Blob => "0x",
        Type::Boolean => "false",
        Type::Date => "1970-01-01",
        Type::Duration => "0s",
        Type::Inet => "0.0.0.0",
        Type::Uuid => "00000000-0000-0000-0000-000000000000",
        Type::TimeUuid => "13814000-1dd2-11b2-8080-808080808080",
        Type::List(_) => return Value::List(Vec::new()),
        Type::Set(_) => return Value::Set(Vec::new()),
        Type::Map(..) => return Value::Map(Vec::new()),
        Type::Vector(of, len) => return Value::Vector(vec![stand_in(of); *len]),
        Type::Tuple(_) | Type::User(_) => {
            return Value::from_fields(
                of,
                of.parts().into_iter().map(|of| Some(stand_in(of))).collect(),
            );
        }
        _ => "0",
    };
    Value::parse_native(of, text).unwrap_or(Value::Int(0))
}
