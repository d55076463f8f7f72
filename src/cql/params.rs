//! The values that a statement's markers stand for.

use self::sealed::Sealed;
use crate::error::{Error, Result};
use crate::schema::mismatch;
use crate::value::{Field, Value};

/// What a bind marker stands for. Anything that converts into a [`Value`] converts into one, and
/// `None` into null.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Param {
    /// A value.
    Value(Value),
    /// In a write, it deletes the cell.
    Null,
    /// In a write, it leaves the cell as it is. For a TTL, a timestamp or a limit, it is as if the
    /// statement had none.
    Unset,
}

impl<T: Into<Value>> From<T> for Param {
    #[inline]
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

impl<T: Into<Value>> From<Option<T>> for Param {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Self::from)
    }
}

/// One [`Param`] for each marker, in the order of the markers: a tuple of up to twelve things that
/// convert into one, or an array or a `Vec` of them. `()` is for a statement without markers.
///
/// The trait is sealed. A type of your own can give its values as a `Vec<Param>`.
pub trait Params: Sealed {}

mod sealed {
    pub trait Sealed {
        fn into_params(self) -> Vec<super::Param>;
    }
}

impl<T: Into<Param>> Params for Vec<T> {}

impl<T: Into<Param>> Sealed for Vec<T> {
    #[inline]
    fn into_params(self) -> Vec<Param> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Param>, const N: usize> Params for [T; N] {}

impl<T: Into<Param>, const N: usize> Sealed for [T; N] {
    #[inline]
    fn into_params(self) -> Vec<Param> {
        self.map(Into::into).into()
    }
}

macro_rules! tuples {
    () => {
        impl Params for () {}

        impl Sealed for () {
            fn into_params(self) -> Vec<Param> {
                Vec::new()
            }
        }
    };
    ($first:ident $($rest:ident)*) => {
        impl<$first: Into<Param>, $($rest: Into<Param>),*> Params for ($first, $($rest,)*) {}

        impl<$first: Into<Param>, $($rest: Into<Param>),*> Sealed for ($first, $($rest,)*) {
            #[inline]
            #[allow(non_snake_case)]
            fn into_params(self) -> Vec<Param> {
                let ($first, $($rest,)*) = self;
                vec![$first.into(), $($rest.into()),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);

/// Fits each value to the type of its marker.
#[inline]
pub(super) fn conform(params: &mut [Param], markers: &[Field]) -> Result<()> {
    if params.len() != markers.len() {
        let (wanted, given) = (markers.len(), params.len());
        return Err(Error::invalid(format_args!(
            "the number of bind markers is {wanted}, and that of values {given}"
        )));
    }
    for (param, Field { name, of, .. }) in params.iter_mut().zip(markers) {
        if let Param::Value(value) = param
            && !value.as_ref().is_of(of)
        {
            *value = value.conform(of).ok_or_else(|| mismatch(name, of, value.as_ref()))?;
        }
    }
    Ok(())
}
