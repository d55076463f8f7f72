//! A database's tables by name. A copy costs nothing, so each change of schema can publish one.

use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

use super::Entry;

#[derive(Clone, Default)]
pub(crate) struct Tables {
    by_name: RedBlackTreeMapSync<String, Arc<Entry>>,
    /// The indexes and views, by their table's name and then their own.
    derived: RedBlackTreeMapSync<(String, String), Arc<Entry>>,
}

fn derived_key(entry: &Entry) -> Option<(String, String)> {
    Some((entry.schema.load().derivation.as_ref()?.base.clone(), entry.tree.name.clone()))
}

impl Tables {
    pub fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.by_name.get(name)
    }

    /// In the order of their names.
    pub fn values(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.by_name.values()
    }

    /// The indexes and views of a table.
    pub fn derived_from(&self, base: &str) -> Vec<Arc<Entry>> {
        let from = self.derived.range((base.to_owned(), String::new())..);
        from.take_while(|((own, _), _)| own == base).map(|(_, entry)| entry.clone()).collect()
    }

    pub(super) fn insert(&mut self, entry: Arc<Entry>) {
        derived_key(&entry).into_iter().for_each(|key| self.derived.insert_mut(key, entry.clone()));
        self.by_name.insert_mut(entry.tree.name.clone(), entry);
    }

    pub(super) fn remove(&mut self, entry: &Entry) {
        derived_key(entry).into_iter().for_each(|key| _ = self.derived.remove_mut(&key));
        self.by_name.remove_mut(&entry.tree.name);
    }
}
