//! Holds equal values once. A fleet has thousands of schemas and only a few kinds of machine.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, Hash, RandomState},
    sync::Arc,
};

use parking_lot::Mutex;

pub struct Interner<T>(Mutex<Table<T>>);

struct Table<T> {
    values: HashSet<Arc<T>>,
    /// Unused values are dropped each time the table has doubled, which keeps the cost per call constant.
    sweep_at: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::new(Table { values: HashSet::new(), sweep_at: 0 }))
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub fn share(&self, value: T) -> Arc<T> {
        let mut table = self.0.lock();
        if let Some(shared) = table.values.get(&value) {
            return shared.clone();
        }
        if table.values.len() >= table.sweep_at {
            table.values.retain(|value| Arc::strong_count(value) > 1);
            table.sweep_at = 2 * table.values.len() + 1;
        }
        let shared = Arc::new(value);
        table.values.insert(shared.clone());
        shared
    }
}

/// Remembers what was made from recent inputs, so that the thousandth machine of a model costs one hash.
pub struct Recent<V> {
    /// Its key is secret and random, so nobody can make two inputs collide.
    hasher: RandomState,
    made: Mutex<HashMap<u64, V>>,
}

/// More models than a fleet has. Past it, everything is forgotten.
const MOST_RECENT: usize = 64;

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), made: Mutex::default() }
    }
}

impl<V: Clone> Recent<V> {
    pub fn get_or_make(&self, input: impl Hash, make: impl FnOnce() -> V) -> V {
        let hash = self.hasher.hash_one(input);
        if let Some(known) = self.made.lock().get(&hash) {
            return known.clone();
        }
        let (value, mut made) = (make(), self.made.lock());
        if made.len() >= MOST_RECENT {
            made.clear();
        }
        made.insert(hash, value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_what_is_in_use_and_forgets_the_rest() {
        let interner = Interner::default();
        let kept = interner.share(0);
        (1..1000).for_each(|value| drop(interner.share(value)));
        assert!(Arc::ptr_eq(&kept, &interner.share(0)));
        assert!(interner.0.lock().values.len() <= 3);
    }
}
