//! The key columns of an open table, as gets and puts use them without loading its schema.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::schema::keys::{AsKey, EncodedKey, KeyLayout};
use crate::storage::LsmTree;
use crate::time::Millis;

/// It dereferences to the layout that the table has now. Its own methods encode a key as that of
/// the stored partition, which for a NaN the layout alone cannot know.
pub(crate) struct Keys {
    tree: Arc<LsmTree>,
    first: Version,
}

/// A layout is never freed while its table is open, so that a reader needs no guard. Only a renamed
/// key column or an altered user type in the key adds one.
struct Version {
    layout: Arc<KeyLayout>,
    next: OnceLock<Box<Self>>,
}

impl Keys {
    pub fn new(tree: Arc<LsmTree>, layout: Arc<KeyLayout>) -> Self {
        Self { tree, first: Version { layout, next: OnceLock::new() } }
    }

    #[inline]
    pub fn encode_partition<P>(
        &self,
        partition: &impl AsKey<P>,
        key: &mut EncodedKey,
    ) -> Result<()> {
        self.encode_stored_partition(partition, key, |key| self.has_rows(key))
    }

    #[inline]
    pub fn encode_row<P, C>(
        &self,
        (partition, clustering): (&impl AsKey<P>, &impl AsKey<C>),
        key: &mut EncodedKey,
    ) -> Result<()> {
        let layout = &**self;
        layout.encode_stored_partition(partition, key, |key| self.has_rows(key))?;
        layout.encode_clustering(clustering, key)
    }

    /// Expired rows count until they are purged, so that the answer does not depend on a clock.
    #[cold]
    pub fn has_rows(&self, partition: &EncodedKey) -> Result<bool> {
        let state = self.tree.read_state_at(Millis::default());
        Ok(state.find_map(&partition.whole_partition(), |_, _| Ok(Some(())))?.is_some())
    }

    #[inline]
    fn last(&self) -> &Version {
        let mut version = &self.first;
        while let Some(next) = version.next.get() {
            version = next;
        }
        version
    }

    /// The caller holds the lock of the registry, so no other renewal comes between.
    pub(super) fn renew(&self, layout: &Arc<KeyLayout>) {
        let last = self.last();
        if last.layout != *layout {
            last.next
                .get_or_init(|| Version { layout: layout.clone(), next: OnceLock::new() }.into());
        }
    }
}

impl Deref for Keys {
    type Target = KeyLayout;

    #[inline]
    fn deref(&self) -> &KeyLayout {
        &self.last().layout
    }
}

impl Drop for Version {
    /// A loop, since recursion through a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut next = self.next.take();
        while let Some(mut version) = next {
            next = version.next.take();
        }
    }
}

#[cfg(test)]
#[cfg(feature = "cql")]
mod tests {
    use crate::row::{Slot, WriteKind, WriteTime};
    use crate::schema::keys::EncodedKey;
    use crate::table::staging::Staging;
    use crate::{Db, Table};

    /// Writes a row under the very bits of `nan`, as release 0.1 did.
    fn insert_bits(table: &Table<f64, i32>, nan: f64, c: i32) {
        let layout = table.schema().keys.clone();
        let mut key = EncodedKey::default();
        layout.encode_stored_partition::<f64>(&nan, &mut key, |_| Ok(true)).unwrap();
        layout.encode_clustering::<i32>(&c, &mut key).unwrap();
        let write = |staging: &mut Staging, target: super::super::Target<'_>| {
            staging.write_row(target, &key, (WriteKind::Update, WriteTime::default()), |out| {
                out.set(Slot::MARKER, Some(&[]));
                Ok(())
            })
        };
        table.target().commit(write).unwrap();
    }

    #[test]
    fn rows_that_were_stored_under_another_nan_are_still_reached_by_key() {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::open(directory.path()).unwrap();
        let rows = |query: &str| db.execute(query).unwrap().count();
        rows("CREATE TABLE t (x double, c int, PRIMARY KEY (x, c))");
        let table: Table<f64, i32> = db.table("t").open().unwrap();
        let [negative, odd] = [0xfff8 << 48, 0x7ff8 << 48 | 1].map(f64::from_bits);
        insert_bits(&table, negative, 1);
        insert_bits(&table, odd, 2);
        db.flush().unwrap();

        assert!(table.get(odd, 2).unwrap().is_some());
        assert!(table.get(f64::NAN, 1).unwrap().is_some());
        rows("INSERT INTO t (x, c) VALUES (NaN, 3)");
        assert_eq!(rows("SELECT * FROM t WHERE x = -NaN"), 2);
        rows("DELETE FROM t WHERE x = NaN");
        table.delete_partition(odd).unwrap();
        assert_eq!(rows("SELECT * FROM t"), 0);

        // Once those partitions are empty, every NaN leads to the canonical one.
        table.put(odd, 4, &crate::Row::new()).unwrap();
        table.put(negative, 5, &crate::Row::new()).unwrap();
        assert_eq!(rows("SELECT * FROM t WHERE token(x) = token((double) NaN)"), 2);
    }
}
