//! Picks among the signatures of a function, as Cassandra does: one that fits exactly, or else the
//! only one that fits at all.

use super::scope::{coerce, parts_for};
use super::{Expr, Scope, Typed};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{Form, Term};
use crate::error::{ErrorKind, Result};
use crate::value::Type;

/// The types of the parameters, and of the result.
pub(super) type Signature = (Vec<Type>, Type);

pub(super) enum Argument<'t> {
    Typed(Typed),
    /// It takes the type of its parameter.
    Open(&'t Term),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    Weak,
    Exact,
}

/// Whether the bytes of any value of type `of` are a value of type `to`.
pub(super) fn is_assignable(of: &Type, to: &Type) -> bool {
    use Type::*;
    of == to
        || matches!(
            (of, to),
            (_, Blob | Any)
                | (Ascii, Text)
                | (TimeUuid, Uuid)
                | (Int | BigInt, Varint)
                | (BigInt, Timestamp | Time)
                | (Timestamp, BigInt)
                | (Int, Date)
        )
}

fn fit_of_type(of: &Type, to: &Type) -> Fit {
    match is_assignable(of, to) {
        true if of == to => Fit::Exact,
        true => Fit::Weak,
        false => Fit::None,
    }
}

fn fit_of_term(term: &Term, to: &Type) -> Fit {
    match &term.form {
        Form::Literal(literal) if !literal.suits(to) => Fit::None,
        Form::Literal(literal) if literal.preferred_type() == *to => Fit::Exact,
        Form::Tuple(items) if items.len() == 1 && !matches!(to, Type::Tuple(_)) => {
            fit_of_term(&items[0], to)
        }
        Form::List(_) | Form::Set(_) | Form::Map(_) | Form::Tuple(_) | Form::Fields(_) => {
            parts_for(term, to).map_or(Fit::None, |parts| {
                let fits = parts.into_iter().filter_map(|(part, of)| Some(fit_of_term(part?, of)));
                fits.min().unwrap_or(Fit::Weak)
            })
        }
        _ => Fit::Weak,
    }
}

impl Argument<'_> {
    fn fit(&self, to: &Type) -> Fit {
        match self {
            Self::Typed(typed) => fit_of_type(&typed.of, to),
            Self::Open(term) => fit_of_term(term, to),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Typed(typed) => typed.of.to_string(),
            Self::Open(Term { form: Form::Literal(literal), .. }) => {
                literal.preferred_type().to_string()
            }
            Self::Open(_) => "?".to_owned(),
        }
    }
}

impl Scope<'_> {
    pub(super) fn arguments<'t>(
        &mut self,
        terms: &'t [Term],
        wanted: Option<&Type>,
    ) -> Result<Vec<Argument<'t>>> {
        let arguments = terms.iter().map(|term| match term.has_own_type() {
            true => self.infer(term, wanted).map(Argument::Typed),
            false => Ok(Argument::Open(term)),
        });
        arguments.collect()
    }

    /// The signature that these arguments pick, and their expressions for it.
    pub(super) fn pick(
        &mut self,
        name: &str,
        at: Position,
        signatures: Vec<Signature>,
        arguments: Vec<Argument<'_>>,
        wanted: Option<&Type>,
    ) -> Result<(Signature, Vec<Expr>)> {
        let fit = |(parameters, _): &Signature| {
            let fits = arguments.iter().zip(parameters).map(|(argument, of)| argument.fit(of));
            if parameters.len() == arguments.len() {
                fits.min().unwrap_or(Fit::Exact)
            } else {
                Fit::None
            }
        };
        let mut fitting: Vec<_> = signatures.iter().filter(|each| fit(each) > Fit::None).collect();
        narrow(&mut fitting, |(_, result)| wanted.is_some_and(|to| is_assignable(result, to)));
        narrow(&mut fitting, |each| fit(each) == Fit::Exact);
        let has_markers = arguments
            .iter()
            .any(|each| matches!(each, Argument::Open(Term { form: Form::Marker(..), .. })));
        narrow(&mut fitting, |(parameters, _)| {
            !has_markers && parameters.len() == 2 && parameters.iter().all(|of| Some(of) == wanted)
        });
        let &[signature] = &fitting[..] else {
            let given = arguments.iter().map(Argument::describe).collect::<Vec<_>>().join(", ");
            let message = match fitting.len() {
                0 => format!("{name} does not take ({given})"),
                _ => {
                    format!("{name} can take ({given}) in several ways; say a type, as in (int) 1")
                }
            };
            return Err(at.error(ErrorKind::SchemaMismatch, message));
        };
        let places = arguments.into_iter().zip(&signature.0).enumerate();
        let expressions = places.map(|(place, (argument, of))| match argument {
            Argument::Typed(typed) => coerce(typed, of).map_err(|of| at.invalid(of)),
            Argument::Open(term) => {
                let expr = self.assign(term, of, &format!("an argument of {name}"));
                self.name_marker(term, &format!("arg{place}(system.{name})"));
                expr
            }
        });
        Ok((signature.clone(), expressions.collect::<Result<_>>()?))
    }
}

/// Keeps those that pass `test`, if any does.
fn narrow(signatures: &mut Vec<&Signature>, test: impl Fn(&Signature) -> bool) {
    if signatures.iter().any(|each| test(each)) {
        signatures.retain(|each| test(each));
    }
}
