//! The Rust types of whole keys, and what may be passed for them.

use std::borrow::Cow;

use super::KeyValues;
use crate::error::Result;
use crate::value::{AsValue, Scalar, Type, Value, ValueRef};

/// The Rust type of a partition key or a clustering key: a [`Scalar`] for one column, a tuple for up
/// to six, `()` for none, or `Vec<Value>` for whatever the table has.
pub trait Key: Sized + sealed::Key {}

impl<K: sealed::Key> Key for K {}

/// What may be passed where a key of type `K` is wanted: an [`AsValue`] for each column, in a tuple
/// if there are several. As the bound of a range, the first columns alone will do.
pub trait AsKey<K>: sealed::AsKey<K> {}

impl<K, Q: sealed::AsKey<K>> AsKey<K> for Q {}

mod sealed {
    use super::{KeyValues, Result, Type, ValueRef};

    pub trait Key: Sized {
        /// `None` if any will do.
        const TYPES: Option<&[Type]>;

        fn decode(values: &mut KeyValues<'_>) -> Result<Self>;
    }

    pub trait AsKey<K> {
        fn try_for_each(&self, visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()>;
    }
}

impl<T: Scalar> sealed::Key for T {
    const TYPES: Option<&[Type]> = Some(&[T::TYPE]);

    #[inline(always)]
    fn decode(values: &mut KeyValues<'_>) -> Result<Self> {
        values.next(T::from_value)
    }
}

impl sealed::Key for Vec<Value> {
    const TYPES: Option<&[Type]> = None;

    fn decode(values: &mut KeyValues<'_>) -> Result<Self> {
        (0..values.columns.len()).map(|_| values.next(|value| Some(value.into()))).collect()
    }
}

impl<T: Scalar, V: AsValue<T>> sealed::AsKey<T> for V {
    #[inline]
    fn try_for_each(&self, mut visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        visit(self.as_value())
    }
}

impl<V: AsValue> sealed::AsKey<Vec<Value>> for V {
    #[inline]
    fn try_for_each(&self, mut visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        visit(self.as_value())
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty),*) => {$(
        impl<$($generics)*> sealed::AsKey<Vec<Value>> for $list {
            #[inline]
            fn try_for_each(&self, visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
                self.iter().map(Value::as_ref).try_for_each(visit)
            }
        }
    )*};
}

lists!([] Vec<Value>, [] &Vec<Value>, [] &[Value], [const N: usize] [Value; N], [const N: usize] &[Value; N]);

impl sealed::AsKey<Vec<Value>> for &[Cow<'_, Value>] {
    #[inline]
    fn try_for_each(&self, visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        self.iter().map(|value| Value::as_ref(value)).try_for_each(visit)
    }
}

impl sealed::AsKey<Vec<Value>> for &[ValueRef<'_>] {
    #[inline]
    fn try_for_each(&self, visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        self.iter().copied().try_for_each(visit)
    }
}

/// The values at some places of a row. Null is left out, so the key is then too short.
pub(crate) struct Picked<'a>(pub &'a [usize], pub &'a [Option<ValueRef<'a>>]);

impl sealed::AsKey<Vec<Value>> for Picked<'_> {
    #[inline]
    fn try_for_each(&self, mut visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
        self.0.iter().flat_map(|&at| &self.1[at]).try_for_each(|value| visit(*value))
    }
}

/// Implements `AsKey<$key>` for `$given`, a tuple whose fields stand for the types `$wanted`.
macro_rules! as_key {
    ([$($generics:tt)*] $given:ty => $key:ty, $($index:tt $wanted:ty),*) => {
        impl<$($generics)*> sealed::AsKey<$key> for $given {
            #[inline]
            fn try_for_each(&self, mut _visit: impl FnMut(ValueRef<'_>) -> Result<()>) -> Result<()> {
                $(_visit(AsValue::<$wanted>::as_value(&self.$index))?;)*
                Ok(())
            }
        }
    };
}

/// Lets each prefix of a tuple stand for it.
macro_rules! prefixes {
    ([$($all:ident)*] [$($done:tt)*]) => {};
    ([$($all:ident)*] [$($index:tt $column:ident $given:ident)*] $i:tt $c:ident $g:ident $($rest:tt)*) => {
        as_key!([$($all: Scalar,)* $($given: AsValue<$column>,)* $g: AsValue<$c>]
            ($($given,)* $g,) => ($($all,)*), $($index $column,)* $i $c);
        prefixes!([$($all)*] [$($index $column $given)* $i $c $g] $($rest)*);
    };
}

macro_rules! tuple {
    ($($index:tt $column:ident $given:ident),*) => {
        impl<$($column: Scalar),*> sealed::Key for ($($column,)*) {
            const TYPES: Option<&[Type]> = Some(&[$($column::TYPE),*]);

            #[inline]
            fn decode(_values: &mut KeyValues<'_>) -> Result<Self> {
                Ok(($(_values.next($column::from_value)?,)*))
            }
        }

        as_key!([$($column: Scalar),*] &($($column,)*) => ($($column,)*), $($index $column),*);
        as_key!([$($given: AsValue),*] ($($given,)*) => Vec<Value>, $($index Value),*);
        prefixes!([$($column)*] [] $($index $column $given)*);
    };
}

as_key!([] () => (),);
tuple!();
tuple!(0 A U);
tuple!(0 A U, 1 B V);
tuple!(0 A U, 1 B V, 2 C W);
tuple!(0 A U, 1 B V, 2 C W, 3 D X);
tuple!(0 A U, 1 B V, 2 C W, 3 D X, 4 E Y);
tuple!(0 A U, 1 B V, 2 C W, 3 D X, 4 E Y, 5 F Z);
