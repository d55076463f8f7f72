//! Sorts any number of entries in a bounded amount of memory, which is borrowed from the cache.

use super::buffer::{Buffer, Entry};
use super::spill::{Spill, Visit};
use crate::error::Result;
use crate::storage::context::{Context, Event};
use crate::storage::sstable::Reservation;

/// How many runs one merge reads, unless their chunks would be tiny or their rows are huge.
const FAN_IN: usize = 256;
/// All loads share the size of one memtable set, and borrow it in so many steps.
const STEPS: usize = 16;

pub(super) struct Sorter {
    buffer: Buffer,
    spill: Option<Spill>,
    /// For the buffer, and then for the merges.
    memory: Reservation,
}

impl Sorter {
    pub fn new(context: &Context) -> Self {
        let memory = Reservation::new(context.cache.clone());
        Self { buffer: Buffer::default(), spill: None, memory }
    }

    /// Whether it must spill, since it cannot borrow more memory.
    #[inline]
    pub fn is_full(&mut self, context: &Context) -> bool {
        while self.buffer.bytes() >= self.memory.bytes() && self.borrow_more(context) {}
        self.buffer.bytes() >= self.memory.bytes()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) {
        self.buffer.push(entry);
    }

    fn borrow_more(&mut self, context: &Context) -> bool {
        let limit = context.config.sizes.write_buffer_bytes;
        self.memory.grow((limit / STEPS).max(1), limit)
    }

    /// After an error all entries are still there.
    pub fn spill_buffer(&mut self, context: &Context) -> Result<()> {
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(new_spill(context)?),
        };
        spill.add_run(|visit| self.buffer.in_order(visit))?;
        self.buffer.clear();
        Ok(())
    }

    /// Merges runs until one more merge can take them all. Returns all bytes that were ever spilled.
    pub fn narrow(&mut self, context: &Context) -> Result<u64> {
        if self.spill.is_some() {
            self.spill_buffer(context)?;
            // The merges need its memory.
            self.buffer = Buffer::default();
            while self.borrow_more(context) {}
        }
        let Some(spill) = &mut self.spill else { return Ok(0) };
        let mut spilled = spill.len();
        loop {
            let fan_in = (self.memory.bytes() / spill.largest_chunk).max(2);
            if spill.runs.len() <= fan_in {
                return Ok(spilled);
            }
            let mut next = new_spill(context)?;
            for runs in spill.runs.chunks(fan_in) {
                next.add_run(|visit| {
                    spill.merge(runs, &mut |entry| context.check_open().and_then(|()| visit(entry)))
                })?;
            }
            context.note(Event::MergePass);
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

fn new_spill(context: &Context) -> Result<Spill> {
    context.check_writable()?;
    let sizes = context.config.sizes;
    let chunk_bytes = (sizes.write_buffer_bytes / FAN_IN).max(sizes.block_bytes.into());
    Spill::create(&context.directory, context.next_file_number(), chunk_bytes)
}
