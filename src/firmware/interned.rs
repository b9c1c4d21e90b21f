//! Holds equal values once. A fleet has thousands of schemas and only a few kinds of machine.

use std::{collections::HashSet, hash::Hash, sync::Arc};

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
