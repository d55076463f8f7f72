//! The key columns of an open table, as gets and puts use them without loading its schema.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::schema::keys::KeyLayout;

/// It dereferences to the layout that the table has now.
pub(crate) struct Keys {
    first: Version,
}

/// A layout is never freed while its table is open, so that a reader needs no guard. Only a renamed
/// key column or an altered user type in the key adds one.
struct Version {
    layout: Arc<KeyLayout>,
    next: OnceLock<Box<Self>>,
}

impl Keys {
    pub fn new(layout: Arc<KeyLayout>) -> Self {
        Self { first: Version { layout, next: OnceLock::new() } }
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
