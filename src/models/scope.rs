//! Where a view's calls run: each by itself, or all in one transaction.

use std::borrow::Cow;

use crate::{Batch, Db, Reader, Result, Snapshot, Timestamp, Transaction};

/// A view's last type parameter: a [`Db`], where each call is a commit of its own, or a
/// `&`[`Transaction`]. Name it to write a function that takes a view of either kind.
pub trait Scope: Run {}

impl<S: Run> Scope for S {}

mod sealed {
    use super::{Batch, Cow, Instant, Reader, Result, Timestamp, Transaction};

    pub trait Run {
        fn now(&self) -> Timestamp;

        /// For one get or one scan.
        fn read<'t, P, C, R>(&self, table: &'t Reader<P, C, R>)
        -> Result<Cow<'t, Reader<P, C, R>>>;

        /// For reads of several tables that must agree.
        fn instant(&self) -> Result<Instant<'_>>;

        /// Writes all that `change` puts into the batch, or nothing. Its reads do not see that batch. It may run again.
        fn change<T>(
            &self,
            change: impl Fn(&Transaction<'_>, &mut Batch) -> Result<T>,
        ) -> Result<T>;
    }
}

/// All tables as of one instant.
#[allow(missing_debug_implementations, reason = "only the sealed trait names it")]
pub enum Instant<'t> {
    Snapshot(Snapshot),
    Transaction(&'t Transaction<'t>),
}

impl Instant<'_> {
    pub fn read<P, C, R>(&self, table: &Reader<P, C, R>) -> Result<Reader<P, C, R>> {
        match self {
            Self::Snapshot(snapshot) => table.at(snapshot),
            Self::Transaction(transaction) => Transaction::read(transaction, table),
        }
    }
}

impl Run for Db {
    fn now(&self) -> Timestamp {
        Self::now(self)
    }

    fn read<'t, P, C, R>(&self, table: &'t Reader<P, C, R>) -> Result<Cow<'t, Reader<P, C, R>>> {
        Ok(Cow::Borrowed(table))
    }

    fn instant(&self) -> Result<Instant<'_>> {
        self.snapshot().map(Instant::Snapshot)
    }

    fn change<T>(&self, change: impl Fn(&Transaction<'_>, &mut Batch) -> Result<T>) -> Result<T> {
        self.transact(|transaction| transaction.write(|batch| change(transaction, batch)))
    }
}

impl Run for &Transaction<'_> {
    fn now(&self) -> Timestamp {
        Transaction::now(self)
    }

    fn read<'t, P, C, R>(&self, table: &'t Reader<P, C, R>) -> Result<Cow<'t, Reader<P, C, R>>> {
        Transaction::read(self, table).map(Cow::Owned)
    }

    fn instant(&self) -> Result<Instant<'_>> {
        Ok(Instant::Transaction(self))
    }

    fn change<T>(&self, change: impl Fn(&Transaction<'_>, &mut Batch) -> Result<T>) -> Result<T> {
        self.write(|batch| change(self, batch))
    }
}

/// Gives `within`, `Clone` and `Debug` to a struct of `tables` in an `Arc` and a `scope`. `$named` is the
/// table that has the view's name.
macro_rules! view {
    ($view:ident $(<$value:ident>)?, $named:ident) => {
        impl<$($value)?> $view<$($value)?> {
            /// The same view, whose reads and writes are part of `transaction`. A call that fails adds
            /// nothing to it.
            pub fn within<'t>(
                &self,
                transaction: &'t $crate::Transaction<'t>,
            ) -> $view<$($value,)? &'t $crate::Transaction<'t>> {
                $view { tables: self.tables.clone(), scope: transaction }
            }
        }

        impl<$($value,)? S: Clone> Clone for $view<$($value,)? S> {
            fn clone(&self) -> Self {
                Self { tables: self.tables.clone(), scope: self.scope.clone() }
            }
        }

        impl<$($value,)? S> std::fmt::Debug for $view<$($value,)? S> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_tuple(stringify!($view)).field(&self.tables.$named.name()).finish()
            }
        }
    };
}

pub(super) use {sealed::Run, view};
