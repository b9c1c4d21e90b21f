//! What the leader remembers of each host between passes. Losing it costs one reading per host, and no write.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use prometheus::IntGaugeVec;
use tokio::time::Instant;

use super::{status_plan::Standing, views::Digest};
use crate::{cluster::Key, firmware::schema::Schema, telemetry::Metrics};

const STANDINGS: [(Standing, &str); 4] = [
    (Standing::Valid, "valid"),
    (Standing::Invalid, "invalid"),
    (Standing::Pending, "pending"),
    (Standing::Unreadable, "unreadable"),
];
/// Status that someone else wrote is checked against the machine no sooner than this after the last check.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);

pub struct Ledger {
    entries: Mutex<HashMap<Key, Entry>>,
    hosts: IntGaugeVec,
}

#[derive(Debug, Clone)]
pub struct Entry {
    /// `None` while the host is left alone, and is not counted.
    pub standing: Option<Standing>,
    pub attempt: Option<Attempt>,
    /// The name and content of the schema in the last good reading.
    pub schema: Option<(String, Schema)>,
}

/// The last time that Ironic was asked.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub question: Question,
    /// What status held afterwards.
    pub answer: Answer,
    pub at: Instant,
    pub interval: Duration,
    /// How many attempts in a row could not be written down.
    pub failures: u32,
    /// It failed, and was slow to.
    pub hung: bool,
}

/// A change in any of these calls for a new reading at once.
#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub uid: String,
    pub generation: i64,
    pub node: String,
    pub allow_booleans: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub digest: Option<Digest>,
    pub schema: Option<Key>,
    pub is_acknowledged: bool,
}

impl Attempt {
    /// How long until Ironic should be asked again. This is what keeps our own writes from causing requests.
    pub fn wait(&self, question: &Question, answer: &Answer) -> Duration {
        let interval = match (*question == self.question, *answer == self.answer) {
            (false, _) => Duration::ZERO,
            (true, false) => self.interval.min(SHORTEST_INTERVAL),
            (true, true) => self.interval,
        };
        interval.saturating_sub(self.at.elapsed())
    }
}

impl Ledger {
    pub fn new(metrics: &Metrics) -> Self {
        let help = "Hosts by the state of their BIOS settings. Only the leader counts.";
        let ledger =
            Self { entries: Mutex::default(), hosts: metrics.gauge("portcullis_firmware_hosts", help, &["state"]) };
        STANDINGS.iter().for_each(|(standing, _)| ledger.count(Some(*standing), 0));
        ledger
    }

    pub fn get(&self, key: &Key) -> Option<Entry> {
        self.entries.lock().get(key).cloned()
    }

    /// Changes the entry, which starts as unreadable.
    pub fn update(&self, key: &Key, change: impl FnOnce(&mut Entry)) {
        let mut entries = self.entries.lock();
        let entry = entries.entry(key.clone()).and_modify(|old| self.count(old.standing, -1));
        let entry = entry.or_insert(Entry { standing: Some(Standing::Unreadable), attempt: None, schema: None });
        change(entry);
        self.count(entry.standing, 1);
    }

    /// Keeps only the schema, so that a paused host still stands up for it.
    pub fn set_aside(&self, key: &Key) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            self.count(entry.standing.take(), -1);
            entry.attempt = None;
        }
    }

    pub fn forget(&self, key: &Key) {
        if let Some(old) = self.entries.lock().remove(key) {
            self.count(old.standing, -1);
        }
    }

    fn count(&self, standing: Option<Standing>, change: i64) {
        for (_, label) in STANDINGS.iter().filter(|(known, _)| Some(*known) == standing) {
            self.hosts.with_label_values(&[label]).add(change);
        }
    }
}

/// A replica that is not the leader reports nothing, so that sums over replicas are right.
impl Drop for Ledger {
    fn drop(&mut self) {
        self.hosts.reset();
    }
}
