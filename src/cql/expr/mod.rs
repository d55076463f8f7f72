//! Terms and selectors whose types have been checked, and their values.

mod aggregate;
mod arithmetic;
mod cast;
mod clock;
mod decimal;
mod functions;
mod inputs;
mod literal;
mod mask;
mod math;
mod names;
mod overload;
mod scope;
mod selector;
mod similarity;

use std::borrow::Cow;
use std::sync::Arc;

pub(super) use aggregate::{Accumulator, Aggregate};
pub(super) use arithmetic::{apply, can_add};
pub(super) use clock::next_list_place;
#[cfg(feature = "server")]
pub(super) use clock::present;
pub(super) use inputs::{Input, Inputs, Times, Use};
pub(super) use names::name_of;
pub(super) use scope::Scope;
pub(super) use selector::field_position;
pub(super) use similarity::Measure;
use smallvec::SmallVec;

use super::params::Param;
use crate::error::{Error, ErrorKind, Result};
use crate::value::{Type, Value};

#[derive(Clone)]
pub(super) enum Expr {
    Constant(Option<Value>),
    Param(usize),
    /// Something that is read from the row.
    Input(usize),
    Aggregate(usize),
    Call(Function, Vec<Expr>),
}

type Function = Arc<dyn Fn(&[Option<&Value>]) -> Result<Option<Value>> + Send + Sync>;

/// An expression, and the type of its values.
#[derive(Clone)]
pub(super) struct Typed {
    pub expr: Expr,
    pub of: Type,
}

/// What expressions refer to.
#[derive(Clone, Copy, Default)]
pub(super) struct Env<'a> {
    pub params: &'a [Param],
    pub inputs: &'a [Option<Value>],
    pub aggregates: &'a [Option<Value>],
}

impl<'a> Env<'a> {
    #[inline]
    pub fn of(params: &'a [Param]) -> Self {
        Self { params, ..Self::default() }
    }
}

impl Expr {
    fn call(
        arguments: Vec<Self>,
        function: impl Fn(&[Option<&Value>]) -> Result<Option<Value>> + Send + Sync + 'static,
    ) -> Self {
        Self::Call(Arc::new(function), arguments)
    }

    /// A call that gives null if any argument is null.
    fn strict(
        arguments: Vec<Self>,
        function: impl Fn(&[&Value]) -> Result<Option<Value>> + Send + Sync + 'static,
    ) -> Self {
        Self::call(arguments, move |arguments| {
            let values: Option<SmallVec<[_; 4]>> = arguments.iter().copied().collect();
            values.map_or(Ok(None), |values| function(&values))
        })
    }

    #[inline]
    pub fn eval<'a>(&'a self, env: Env<'a>) -> Result<Option<Cow<'a, Value>>> {
        let lent = match self {
            Self::Constant(value) => value.as_ref(),
            Self::Input(at) => env.inputs.get(*at).and_then(Option::as_ref),
            Self::Aggregate(at) => env.aggregates.get(*at).and_then(Option::as_ref),
            Self::Param(at) => match env.params.get(*at) {
                Some(Param::Value(value)) => Some(value),
                Some(Param::Null) => None,
                _ => return Err(Error::invalid(format_args!("value {} cannot be unset", at + 1))),
            },
            Self::Call(function, arguments) => {
                return Ok(call(function, arguments, env)?.map(Cow::Owned));
            }
        };
        Ok(lent.map(Cow::Borrowed))
    }

    pub fn owned(&self, env: Env<'_>) -> Result<Option<Value>> {
        Ok(self.eval(env)?.map(Cow::into_owned))
    }

    #[inline]
    pub fn is_unset(&self, env: Env<'_>) -> bool {
        matches!(self, Self::Param(at) if matches!(env.params.get(*at), Some(Param::Unset)))
    }
}

fn call(function: &Function, arguments: &[Expr], env: Env<'_>) -> Result<Option<Value>> {
    let values: SmallVec<[_; 4]> =
        arguments.iter().map(|argument| argument.eval(env)).collect::<Result<_>>()?;
    function(&values.iter().map(Option::as_deref).collect::<SmallVec<[_; 4]>>())
}

fn failure(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::FunctionFailed, message)
}
