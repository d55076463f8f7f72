//! Values under keys, as in memcached. Each is a partition of one row, whose expiry is the engine's.

use std::borrow::Borrow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scope::view;
use super::{Expiry, Scope, Storable, invalid};
use crate::{Db, Reader, Result, Table};

/// The column that is asked for a row's expiry. It always has a cell, where a value of `None` has not.
const FLAGS: &str = "flags";

/// Bytes or serde values under text keys, each with 32 bits of flags and an expiry.
///
/// ```
/// use std::time::Duration;
/// use widerow::models::KeyValue;
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// // A rate limiter: the first request of a minute starts it, and later ones keep its end.
/// let requests: KeyValue<i64> = KeyValue::open(&db, "requests")?;
/// let is_allowed = requests.increment("ada", 1, Duration::from_mins(1))? <= 100;
/// assert!(is_allowed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct KeyValue<V = Vec<u8>, S = Db> {
    tables: Arc<Tables<V>>,
    scope: S,
}

struct Tables<V> {
    items: Table<String, (), Item<V>>,
}

view!(KeyValue<V>, items);

/// A value with its flags. A plain value may be passed for one, and has none set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item<V> {
    /// The value.
    pub value: V,
    /// For the caller's own use.
    pub flags: u32,
}

impl<V> Item<V> {
    /// A value with these flags.
    pub fn new(value: V, flags: u32) -> Self {
        Self { value, flags }
    }
}

impl<V> From<V> for Item<V> {
    fn from(value: V) -> Self {
        Self::new(value, 0)
    }
}

impl<V: Storable> KeyValue<V> {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let items = db.table(name).partition_key("key").open()?;
        Ok(Self { tables: Arc::new(Tables { items }), scope: db.clone() })
    }
}

impl<V: Storable, S: Scope> KeyValue<V, S> {
    /// A key's value.
    pub fn get(&self, key: &str) -> Result<Option<V>> {
        Ok(self.item(key)?.map(|item| item.value))
    }

    /// A key's value and flags.
    pub fn item(&self, key: &str) -> Result<Option<Item<V>>> {
        self.scope.read(&self.tables.items)?.get(key, ())
    }

    /// How long a key has left: [`Expiry::After`] or [`Expiry::Never`], or `None` if it is absent.
    pub fn time_left(&self, key: &str) -> Result<Option<Expiry>> {
        // Before the read, so that a key which is found has some time left.
        let now = self.scope.now();
        let found =
            self.scope.read(&self.tables.items)?.get_with(key, (), |row| row.expiry(FLAGS))?;
        let left = |end: Option<_>| end.and_then(|end| Expiry::At(end).left_at(now));
        Ok(found.transpose()?.map(|end| left(end).map_or(Expiry::Never, Expiry::After)))
    }

    /// Stores a value, in place of any other.
    pub fn set(
        &self,
        key: &str,
        item: impl Into<Item<V>>,
        expiry: impl Into<Expiry>,
    ) -> Result<()> {
        let (item, expiry) = (item.into(), expiry.into());
        self.scope.change(|transaction, batch| {
            expiry.put(batch, transaction.now(), &self.tables.items, key, (), &item)
        })
    }

    /// Stores a value if the key is absent, and returns whether it was.
    pub fn add(
        &self,
        key: &str,
        item: impl Into<Item<V>>,
        expiry: impl Into<Expiry>,
    ) -> Result<bool> {
        let new = (&item.into(), expiry.into());
        Ok(self.rewrite(key, |old| Ok(old.is_none().then_some(new)))?.is_some())
    }

    /// Stores `new` if the value is now `expected`, and returns whether it was.
    pub fn compare_and_set(
        &self,
        key: &str,
        expected: &V,
        new: impl Into<Item<V>>,
        expiry: impl Into<Expiry>,
    ) -> Result<bool>
    where
        V: PartialEq,
    {
        let new = (&new.into(), expiry.into());
        let is_expected = |(old, _): (Item<V>, _)| old.value == *expected;
        Ok(self.rewrite(key, |old| Ok(old.is_some_and(is_expected).then_some(new)))?.is_some())
    }

    /// Removes a key, and returns whether it was there.
    pub fn delete(&self, key: &str) -> Result<bool> {
        let items = &self.tables.items;
        self.scope.change(|transaction, batch| {
            let found =
                transaction.read(items)?.get_with(key, (), |_| batch.delete(items, key, ()))?;
            Ok(found.transpose()?.is_some())
        })
    }

    /// Gives a key a new expiry, and returns whether it was there.
    #[doc(alias = "expire")]
    pub fn touch(&self, key: &str, expiry: impl Into<Expiry>) -> Result<bool> {
        Ok(self.get_and_touch(key, expiry)?.is_some())
    }

    /// Gives a key a new expiry, and returns its value and flags.
    pub fn get_and_touch(&self, key: &str, expiry: impl Into<Expiry>) -> Result<Option<Item<V>>> {
        let expiry = expiry.into();
        self.rewrite(key, |old| Ok(old.map(|(item, _)| (item, expiry))))
    }

    /// Stores what `decide` makes of the key's item, if anything, and returns that.
    fn rewrite<I: Borrow<Item<V>>>(
        &self,
        key: &str,
        decide: impl Fn(Option<(Item<V>, Expiry)>) -> Result<Option<(I, Expiry)>>,
    ) -> Result<Option<I>> {
        let items = &self.tables.items;
        self.scope.change(|transaction, batch| {
            let old = with_expiry(&transaction.read(items)?, key)?;
            let Some((item, expiry)) = decide(old)? else { return Ok(None) };
            expiry.put(batch, transaction.now(), items, key, (), item.borrow()).map(|()| Some(item))
        })
    }
}

impl<S: Scope> KeyValue<i64, S> {
    /// Adds to a number, keeps its flags and its expiry, and returns the sum. An absent key counts as 0,
    /// and gets `expiry_if_new`.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the sum overflows.
    pub fn increment(&self, key: &str, by: i64, expiry_if_new: impl Into<Expiry>) -> Result<i64> {
        let expiry_if_new = expiry_if_new.into();
        let stored = self.rewrite(key, |old| {
            let (Item { value, flags }, expiry) = old.unwrap_or((Item::from(0), expiry_if_new));
            let overflow = || invalid(format_args!("adding {by} to {value} overflows {key:?}"));
            Ok(Some((Item { value: value.checked_add(by).ok_or_else(overflow)?, flags }, expiry)))
        })?;
        Ok(stored.map_or(by, |item| item.value))
    }
}

fn with_expiry<V: Storable>(
    items: &Reader<String, (), Item<V>>,
    key: &str,
) -> Result<Option<(Item<V>, Expiry)>> {
    let found = items.get_with(key, (), |row| {
        Ok((row.decode()?, row.expiry(FLAGS)?.map_or(Expiry::Never, Expiry::At)))
    });
    found?.transpose()
}
