//! Where scans have had to step over dead rows. They leave notes here, and compaction collects them.

use std::sync::Mutex;

use crate::row::RowKey;

/// A scan leaves a note at this many dead rows, and then at each `STRIDE` more.
const FIRST_NOTE: u64 = 8;
const STRIDE: u64 = 256;
const MAX_NOTES: usize = 1024;

/// A dead row, and how many like it the note stands for.
pub(crate) struct Crawl {
    pub key: Vec<u8>,
    pub split: usize,
    pub rows: u64,
}

/// No scan waits for this lock, and nobody who holds it waits for anything.
#[derive(Default)]
pub(crate) struct Crawls(Mutex<Vec<Crawl>>);

impl Crawls {
    /// Call for each dead row, with how many the scan has skipped so far.
    #[inline]
    pub(super) fn count(&self, key: RowKey<'_>, skipped: u64) {
        if skipped % STRIDE == FIRST_NOTE {
            self.note(key, skipped.min(STRIDE));
        }
    }

    #[cold]
    fn note(&self, key: RowKey<'_>, rows: u64) {
        let Ok(mut notes) = self.0.try_lock() else { return };
        if notes.len() < MAX_NOTES {
            notes.push(Crawl { key: key.bytes.to_vec(), split: key.split, rows });
        } else if let Some(lightest) =
            notes.iter_mut().step_by(MAX_NOTES / 16).min_by_key(|note| note.rows)
        {
            lightest.rows += rows;
        }
    }

    pub fn take(&self) -> Vec<Crawl> {
        self.0.lock().map(|mut notes| std::mem::take(&mut *notes)).unwrap_or_default()
    }
}
