//! Sorts any number of entries in a bounded amount of memory, which is borrowed from the cache.

use super::buffer::{Buffer, Entry};
use super::spill::{Spill, Visit};
use crate::engine::{Deed, Engine};
use crate::error::Result;
use crate::sstable::Loan;

/// How many runs one merge reads, unless their chunks would be tiny or their rows are huge.
const FAN_IN: usize = 256;
/// All loads share the size of one generation, and borrow it in so many steps.
const STEPS: usize = 16;

pub(super) struct Sorter {
    buffer: Buffer,
    spill: Option<Spill>,
    /// For the buffer, and then for the merges.
    memory: Loan,
}

impl Sorter {
    pub fn new(engine: &Engine) -> Self {
        Self { buffer: Buffer::default(), spill: None, memory: Loan::new(engine.shelf.clone()) }
    }

    /// Spills the buffer if it is full. After an error all entries are still there.
    #[inline]
    pub fn make_room(&mut self, engine: &Engine) -> Result<()> {
        while self.buffer.bytes() >= self.memory.bytes() && !self.borrow_more(engine) {
            let _files = engine.loading.read();
            self.spill_buffer(engine)?;
        }
        Ok(())
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) {
        self.buffer.push(entry);
    }

    fn borrow_more(&mut self, engine: &Engine) -> bool {
        let limit = engine.config.sizes.generation_bytes;
        self.memory.grow((limit / STEPS).max(1), limit)
    }

    fn spill_buffer(&mut self, engine: &Engine) -> Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(new_spill(engine)?),
        };
        spill.add_run(|visit| self.buffer.in_order(visit))?;
        self.buffer.clear();
        Ok(())
    }

    /// Merges runs until one more merge can take them all. Returns all bytes that were ever spilled.
    pub fn narrow(&mut self, engine: &Engine) -> Result<u64> {
        if self.spill.is_some() {
            self.spill_buffer(engine)?;
            // The merges need its memory.
            self.buffer = Buffer::default();
            while self.borrow_more(engine) {}
        }
        let Some(spill) = &mut self.spill else { return Ok(0) };
        let mut spilled = spill.len();
        loop {
            let fan_in = (self.memory.bytes() / spill.largest_chunk).max(2);
            if spill.runs.len() <= fan_in {
                return Ok(spilled);
            }
            let mut next = new_spill(engine)?;
            for runs in spill.runs.chunks(fan_in) {
                next.add_run(|visit| {
                    spill.merge(runs, &mut |entry| engine.check_open().and_then(|()| visit(entry)))
                })?;
            }
            engine.note(Deed::MergePass);
            spilled += next.len();
            *spill = next;
        }
    }

    /// Visits the entries by key, and those of one key in the order in which they came. Call
    /// [`narrow`](Self::narrow) first.
    pub fn drain(mut self, visit: Visit<'_>) -> Result<()> {
        match &self.spill {
            Some(spill) => spill.merge(&spill.runs, visit),
            None => self.buffer.in_order(visit),
        }
    }
}

/// The caller holds the engine's `loading`.
fn new_spill(engine: &Engine) -> Result<Spill> {
    engine.check_writable()?;
    let sizes = engine.config.sizes;
    let chunk_bytes = (sizes.generation_bytes / FAN_IN).max(sizes.block_bytes.into());
    Spill::create(&engine.directory, engine.next_file_number(), chunk_bytes)
}
