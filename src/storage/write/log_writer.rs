//! Appends commits to log segments. The next segment is made ahead, in the background.
//!
//! Segments start small and grow with the load, so a quiet database takes little disk.

use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::storage::context::{Context, Task};
use crate::storage::version_set::{VersionEdit, VersionSet};
use crate::storage::wal::{Durability, Record, Segment, SegmentInfo};
use crate::threading::{Instant, Mutex, rank};
use crate::vfs::FileNumber;

const SMALLEST_SEGMENT_BYTES: usize = 64 << 10;
const LARGEST_SEGMENT_BYTES: usize = 16 << 20;
const GROWTH: usize = 8;
const QUICK_FILL: Duration = Duration::from_millis(500);

/// The segments of the active memtables. The commit lock guards them.
#[derive(Default)]
pub(super) struct ActiveLog {
    current: Option<Segment>,
    /// With the current one.
    pub segments: Vec<FileNumber>,
    has_asked_for_next: bool,
}

impl ActiveLog {
    /// `None` if there are none.
    pub fn take_segments(&mut self) -> Option<Vec<FileNumber>> {
        self.current = None;
        Some(std::mem::take(&mut self.segments)).filter(|segments| !segments.is_empty())
    }
}

pub(super) struct LogWriter {
    context: Arc<Context>,
    versions: Arc<VersionSet>,
    next: Mutex<rank::NextSegment, NextSegment>,
}

#[derive(Default)]
struct NextSegment {
    /// It is empty, and last in the manifest's list.
    segment: Option<Segment>,
    /// The size of the segment before, if that was made without trouble.
    last_bytes: usize,
    /// The durability of the commit that has asked for it.
    wanted: Option<Durability>,
    last_made: Option<Instant>,
}

impl LogWriter {
    pub fn new(context: Arc<Context>, versions: Arc<VersionSet>) -> Self {
        Self { context, versions, next: Mutex::default() }
    }

    /// `memory` is what the active memtables take.
    #[inline]
    pub fn append(
        &self,
        active: &mut ActiveLog,
        record: &mut Record,
        durability: Durability,
        memory: usize,
    ) -> Result<()> {
        let log = &self.context.log;
        let segment = match &mut active.current {
            Some(segment) if segment.room() >= record.len() => segment,
            _ => {
                let segment = self.begin_segment(active, record.len())?;
                active.current.insert(segment)
            }
        };
        let sequence = log.appended().next();
        // After a failure part or all of the record may be in the file, so nothing may follow it there.
        let appended = segment.append(record, sequence, log.durable(), durability);
        appended.inspect_err(|error| {
            log.set_failure((!planted!(AppendAfterTear)).then(|| error.clone()))
        })?;
        log.note_appended(sequence);

        // A freeze begins a new segment too, so the memtables' fill counts beside the segment's.
        let is_half_used = segment.room() < segment.info.bytes as usize / 2
            || memory > self.context.config.sizes.write_buffer_bytes / 2;
        if is_half_used && !active.has_asked_for_next {
            active.has_asked_for_next = true;
            self.next.lock().wanted = Some(durability);
            self.context.signals.wake(Task::Log);
        }
        Ok(())
    }

    #[cold]
    fn begin_segment(&self, active: &mut ActiveLog, record_bytes: usize) -> Result<Segment> {
        let mut next = self.next.lock();
        next.wanted = None;
        active.has_asked_for_next = false;
        // Segments are replayed in the order of their making, so one that is passed over must stay empty.
        if let Some(too_small) = next.segment.take_if(|segment| segment.room() < record_bytes) {
            active.current = None;
            active.segments.push(too_small.info.number);
        }
        let segment = match next.segment.take() {
            Some(segment) => segment,
            // If the disk cannot take a large one, it may still take the smallest.
            None => self
                .create(&mut next, record_bytes)
                .or_else(|_| self.create(&mut next, record_bytes))?,
        };
        active.segments.push(segment.info.number);
        self.context.log.begin_segment(&segment);
        Ok(segment)
    }

    pub fn prepare_next(&self) -> Result<()> {
        let mut next = self.next.lock();
        if let Some(durability) = next.wanted.take().filter(|_| next.segment.is_none()) {
            let segment = self.create(&mut next, 0)?;
            let last_made = next.last_made.replace(Instant::now());
            let fills_quickly = last_made.is_some_and(|last| last.elapsed() < QUICK_FILL);
            let is_large = segment.room() >= LARGEST_SEGMENT_BYTES;
            if fills_quickly && is_large && durability == Durability::Process {
                segment.prefault();
            }
            next.segment = Some(segment);
        }
        Ok(())
    }

    /// Gives the next segment to the active ones, so that their flush removes it. Segments then start small again.
    pub fn give_up_next(&self, active: &mut ActiveLog) {
        let next = std::mem::take(&mut *self.next.lock());
        active.segments.extend(next.segment.map(|segment| segment.info.number));
    }

    fn create(&self, next: &mut NextSegment, at_least: usize) -> Result<Segment> {
        let context = &*self.context;
        context.status.prepare(&context.directory)?;
        let largest = context.config.sizes.write_buffer_bytes.min(LARGEST_SEGMENT_BYTES);
        let grown = std::mem::take(&mut next.last_bytes) * GROWTH;
        let bytes = grown.max(SMALLEST_SEGMENT_BYTES).min(largest);
        let info =
            SegmentInfo { number: context.next_file_number(), bytes: bytes.max(at_least) as u64 };
        let segment = Segment::create(&context.directory, info)?;
        #[cfg(planted)]
        let _scope = crate::planted::Bug::LogNameUnsynced.scope();
        self.versions
            .log_and_apply(&VersionEdit { new_segment: Some(info), ..VersionEdit::default() })?;
        next.last_bytes = bytes;
        Ok(segment)
    }
}
