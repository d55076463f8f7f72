//! Keeps the writer in log segments. The next one is made ahead, in the background.
//!
//! They start small and grow with the load, so a quiet database takes little disk.

use std::time::Duration;

use super::commit::Writer;
use super::{Engine, Task};
use crate::error::Result;
use crate::threading::Instant;
use crate::wal::{Durability, Record, Segment, SegmentInfo};

const SMALLEST_SEGMENT_BYTES: usize = 64 << 10;
const LARGEST_SEGMENT_BYTES: usize = 16 << 20;
const GROWTH: usize = 8;
const QUICK_FILL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Spare {
    /// Empty, and last in the manifest's list.
    segment: Option<Segment>,
    /// The size of the segment before, if it was made without trouble.
    last_bytes: usize,
    /// By a commit of this durability.
    wanted: Option<Durability>,
    last_made: Option<Instant>,
}

impl Engine {
    #[inline]
    pub(super) fn append(
        &self,
        writer: &mut Writer,
        record: &mut Record,
        durability: Durability,
    ) -> Result<()> {
        let segment = match &mut writer.segment {
            Some(segment) if segment.room() >= record.len() => segment,
            _ => {
                let segment = self.next_segment(writer, record.len())?;
                writer.segment.insert(segment)
            }
        };
        let sequence = self.log.appended().next();
        // Part or all of the record may be in the file, so nothing may follow it there.
        segment.append(record, sequence, self.log.durable(), durability).inspect_err(|error| {
            self.log.set_failure((!planted!(AppendAfterTear)).then(|| error.clone()))
        })?;
        self.log.note_appended(sequence);

        let half_used = segment.room() < segment.info.bytes as usize / 2;
        if !writer.spare_requested
            && (half_used || writer.memory > self.config.sizes.generation_bytes / 2)
        {
            writer.spare_requested = true;
            self.spare.lock().wanted = Some(durability);
            self.signals.wake(Task::Log);
        }
        Ok(())
    }

    #[cold]
    fn next_segment(&self, writer: &mut Writer, record_bytes: usize) -> Result<Segment> {
        let mut spare = self.spare.lock();
        (spare.wanted, writer.spare_requested) = (None, false);
        // Segments are replayed in the order of their making, so one that is passed over stays empty.
        if let Some(too_small) = spare.segment.take_if(|segment| segment.room() < record_bytes) {
            writer.segment = None;
            writer.segments.push(too_small.info.number);
        }
        let segment = match spare.segment.take() {
            Some(segment) => segment,
            // If the disk cannot take a large one, it may still take the smallest.
            None => self
                .create_segment(&mut spare, record_bytes)
                .or_else(|_| self.create_segment(&mut spare, record_bytes))?,
        };
        writer.segments.push(segment.info.number);
        self.log.begin_segment(&segment);
        Ok(segment)
    }

    pub(super) fn prepare_spare(&self) -> Result<()> {
        let mut spare = self.spare.lock();
        if let Some(durability) = spare.wanted.take().filter(|_| spare.segment.is_none()) {
            let segment = self.create_segment(&mut spare, 0)?;
            let last_made = spare.last_made.replace(Instant::now());
            let fills_quickly = last_made.is_some_and(|last| last.elapsed() < QUICK_FILL);
            if fills_quickly
                && durability == Durability::Process
                && segment.room() >= LARGEST_SEGMENT_BYTES
            {
                segment.prefault();
            }
            spare.segment = Some(segment);
        }
        Ok(())
    }

    /// Freezes the current generation, whose flush then frees the spare too. Segments start small again.
    pub(super) fn freeze_with_spare(&self, writer: &mut Writer) {
        let spare = std::mem::take(&mut *self.spare.lock());
        writer.segments.extend(spare.segment.map(|segment| segment.info.number));
        self.freeze(writer);
    }

    fn create_segment(&self, spare: &mut Spare, at_least: usize) -> Result<Segment> {
        self.status.prepare(&self.directory)?;
        let largest = self.config.sizes.generation_bytes.min(LARGEST_SEGMENT_BYTES);
        let bytes = (std::mem::take(&mut spare.last_bytes) * GROWTH)
            .max(SMALLEST_SEGMENT_BYTES)
            .min(largest);
        let info =
            SegmentInfo { number: self.next_file_number(), bytes: bytes.max(at_least) as u64 };
        let segment = Segment::create(&self.directory, info)?;
        let mut ledger = self.ledger.lock();
        let mut catalog = ledger.catalog.clone();
        catalog.segments.push(info);
        #[cfg(planted)]
        let _scope = crate::planted::Bug::LogNameUnsynced.scope();
        self.publish(&mut ledger, catalog, |_, _| {})?;
        spare.last_bytes = bytes;
        Ok(segment)
    }
}
