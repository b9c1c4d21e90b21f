//! Finds cached objects by something other than their name.

use std::{
    collections::{BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
};

use parking_lot::RwLock;

use super::{Cache, Cached, Key, Stored};

/// Follows its cache until it is dropped. Cloning shares it.
#[derive(Clone)]
pub struct Index<V>(Arc<RwLock<HashMap<V, BTreeSet<Key>>>>);

impl<V: Hash + Eq + Send + Sync + 'static> Index<V> {
    /// Files each object of `cache` under the values that `values` gives for it.
    pub fn new<T: Cached>(cache: &Cache<T>, values: impl Fn(&Stored<T>) -> Vec<V> + Send + Sync + 'static) -> Self {
        let index = Self(Arc::default());
        let shared = Arc::downgrade(&index.0);
        cache.follow(move |old, new| {
            let Some(shared) = shared.upgrade() else { return false };
            let mut keys = shared.write();
            for (value, old) in old.into_iter().flat_map(|old| values(old).into_iter().map(move |value| (value, old))) {
                if keys.get_mut(&value).is_some_and(|filed| filed.remove(&old.key) && filed.is_empty()) {
                    keys.remove(&value);
                }
            }
            if let Some(new) = new {
                values(new).into_iter().for_each(|value| _ = keys.entry(value).or_default().insert(new.key.clone()));
            }
            true
        });
        index
    }

    /// In order of namespace and name.
    pub fn get(&self, value: &V) -> Vec<Key> {
        self.0.read().get(value).into_iter().flatten().cloned().collect()
    }

    pub fn count(&self, value: &V) -> usize {
        self.0.read().get(value).map_or(0, BTreeSet::len)
    }
}
