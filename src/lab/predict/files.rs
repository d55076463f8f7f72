//! SSTables that are only metadata, and what a flush or a merge makes of them.
//!
//! Keys lie evenly on a line. A file is a piece of that line, and the stretch of operations whose
//! writes it holds there. A merge adds the stretches up, piece by piece.

use std::sync::Arc;

use super::distinct::{Content, Stretch, Writes};
use super::packing::Packing;
use crate::compaction::{FileInfo, Run};
use crate::time::{Millis, Stamp, StampRange};
use crate::vfs::FileNumber;

/// Where the line of keys ends. A float holds each place exactly.
const LINE: u64 = 1 << 52;

/// What is known of a file beside what a strategy sees.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// The mean over its keys.
    pub stretch: Stretch,
    pub hit: f64,
    pub whole_hit: f64,
    pub last_write: f64,
    /// How many real files it stands for.
    pub stands_for: f64,
}

/// A range of keys throughout which the same writes are held.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    start: u64,
    end: u64,
    stretch: Stretch,
    last_write: f64,
    content: Content,
}

/// The clock of a prediction, which counts operations.
#[derive(Clone, Copy)]
pub(super) struct Calendar {
    pub start_micros: f64,
    pub micros_per_operation: f64,
}

impl Calendar {
    pub fn stamp(self, time: f64) -> Stamp {
        let micros = self.start_micros + time * self.micros_per_operation;
        Stamp::from_caller(micros as i64).unwrap_or(Stamp::MAX)
    }

    pub fn millis(self, time: f64) -> Millis {
        if time.is_finite() { self.stamp(time).millis() } else { Millis::NEVER }
    }
}

pub(super) struct Files<'a> {
    pub writes: &'a Writes,
    pub calendar: Calendar,
    pub file_bytes: f64,
    pub packing: Packing,
    /// How many more bytes the current job may write without lz4.
    pub plain_room: f64,
    /// By file number.
    pub origins: Vec<Origin>,
}

fn place(key: &[u8]) -> u64 {
    key.first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes))
}

impl Piece {
    fn width(&self) -> f64 {
        (self.end - self.start) as f64 / LINE as f64
    }

    pub fn rows(&self) -> f64 {
        self.width() * self.content.rows
    }

    pub fn plain_bytes(&self) -> f64 {
        self.width() * self.content.plain_bytes
    }
}

impl Files<'_> {
    pub fn origin(&self, file: &FileInfo) -> Origin {
        self.origins[file.number.0 as usize]
    }

    /// So many flushes in a row, which together hold `stretch`, as if they were one.
    pub fn flushed(&self, stretch: Stretch, flushes: f64) -> Piece {
        let one = Stretch { operations: stretch.operations / flushes, ..stretch };
        let mut content = self.writes.content(one);
        for amount in [&mut content.rows, &mut content.tombstones, &mut content.plain_bytes] {
            *amount *= flushes;
        }
        Piece {
            start: 0,
            end: LINE,
            stretch,
            last_write: stretch.from + stretch.operations,
            content,
        }
    }

    /// What a tombstone compaction would leave of a file, once the deletes before `flushed` are in files. A tombstone
    /// can go when no other file has its record.
    pub fn scrubbed(&self, file: &FileInfo, runs: &[Run], flushed: f64, now: f64) -> Piece {
        let Origin { stretch, last_write, .. } = self.origin(file);
        let mut stretch = self.writes.unexpired(stretch, now);
        stretch.rows_from = self.writes.records_at(flushed).deleted;
        if file.tombstones > 0 {
            let others = runs.iter().flat_map(|run| run.overlapping(file.keys()));
            let others = others.filter(|other| other.number != file.number);
            let lowest =
                others.filter_map(|other| self.writes.lowest_record(self.origin(other).stretch));
            stretch.tombstones_from = lowest.fold(stretch.rows_from, f64::min);
        }
        let content = self.writes.content(stretch);
        Piece { start: place(&file.start), end: place(&file.end), stretch, last_write, content }
    }

    /// What a merge leaves, in pieces that also end at each boundary.
    pub fn merged(&self, inputs: &[Arc<FileInfo>], boundaries: &[&[u8]], now: f64) -> Vec<Piece> {
        let ends = inputs.iter().flat_map(|file| [&file.start[..], &file.end]);
        let mut places: Vec<_> = ends.chain(boundaries.iter().copied()).map(place).collect();
        places.sort_unstable();
        places.dedup();
        let (stretch, content) = (Stretch::new(now, now), Content::default());
        let blank =
            |&[start, end]: &[u64; 2]| Piece { start, end, stretch, last_write: 0.0, content };
        let mut pieces: Vec<_> = places.array_windows().map(blank).collect();
        for file in inputs {
            let (origin, end) = (self.origin(file), place(&file.end));
            let first = pieces.partition_point(|piece| piece.start < place(&file.start));
            for piece in pieces[first..].iter_mut().take_while(|piece| piece.end <= end) {
                let (own, other) = (piece.stretch, origin.stretch);
                // The oldest records are deleted first, so what counts is how far the older was scrubbed.
                let older = if other.from < own.from { other } else { own };
                piece.stretch = Stretch { operations: own.operations + other.operations, ..older };
                piece.last_write = piece.last_write.max(origin.last_write);
            }
        }
        pieces.retain_mut(|piece| {
            piece.stretch = self.writes.unexpired(piece.stretch, now);
            piece.content = self.writes.content(piece.stretch);
            piece.content.plain_bytes > 0.0
        });
        pieces
    }

    /// Cuts pieces into files as the engine cuts rows: when one is full, or at a boundary once it
    /// is nearly so. Files of a `limit` past the real one each stand for several.
    pub fn write(
        &mut self,
        pieces: &[Piece],
        boundaries: &[&[u8]],
        limit: f64,
    ) -> Vec<Arc<FileInfo>> {
        let (mut files, mut open, mut bytes, mut crossed) = (Vec::new(), Vec::new(), 0.0, 0.0);
        let mut boundaries = boundaries.iter().map(|key| place(key)).peekable();
        for mut piece in pieces.iter().copied().filter(|piece| piece.rows() > 0.0) {
            let mut ends = false;
            while boundaries.next_if(|&boundary| boundary <= piece.start).is_some() && bytes > 0.0 {
                ends |= bytes >= limit * f64::min(0.5 + 0.05 * crossed, 0.9);
                crossed += 1.0;
            }
            while piece.start < piece.end {
                if std::mem::take(&mut ends) {
                    files.push(self.finish(&std::mem::take(&mut open), limit));
                    (bytes, crossed) = (0.0, 0.0);
                }
                let room = ((limit - bytes) / piece.content.plain_bytes * LINE as f64) as u64;
                let end = piece.start.saturating_add(room.max(1)).min(piece.end);
                let taken = Piece { end, ..piece };
                open.push(taken);
                (bytes, ends, piece.start) = (bytes + taken.plain_bytes(), end < piece.end, end);
            }
        }
        files.extend((!open.is_empty()).then(|| self.finish(&open, limit)));
        files
    }

    fn finish(&mut self, pieces: &[Piece], limit: f64) -> Arc<FileInfo> {
        let (start, end) = (pieces[0].start, pieces[pieces.len() - 1].end);
        let sum = |of: fn(&Piece) -> f64| pieces.iter().map(|p| p.width() * of(p)).sum::<f64>();
        let (covered, spanned) = (sum(|_| 1.0), (end - start) as f64 / LINE as f64);
        let first_write = pieces.iter().map(|piece| piece.stretch.from).fold(f64::MAX, f64::min);
        let last_write = pieces.iter().map(|piece| piece.last_write).fold(0.0, f64::max);
        let (plain, rows) = (sum(|p| p.content.plain_bytes), sum(|p| p.content.rows));
        let tombstones = sum(|p| p.content.tombstones);
        self.origins.push(Origin {
            stretch: Stretch {
                from: sum(|p| p.stretch.from) / covered,
                operations: sum(|p| p.stretch.operations) / spanned,
                rows_from: sum(|p| p.stretch.rows_from) / covered,
                tombstones_from: sum(|p| p.stretch.tombstones_from) / covered,
            },
            hit: sum(|p| p.content.hit) / spanned,
            whole_hit: sum(|p| p.content.whole_hit) / spanned,
            last_write,
            stands_for: if limit > self.file_bytes {
                (plain / self.file_bytes).max(1.0)
            } else {
                1.0
            },
        });

        let (calendar, lifetime) = (self.calendar, self.writes.lifetime);
        let oldest = calendar.stamp(first_write).next();
        let newest = calendar.stamp(last_write).max(oldest);
        let compressed = self.plain_room <= 0.0;
        self.plain_room -= plain;
        Arc::new(FileInfo {
            number: FileNumber(self.origins.len() as u64 - 1),
            bytes: (self.writes.sizes.in_file(rows, plain) * self.packing.share(compressed)) as u64,
            plain_bytes: plain.ceil() as u64,
            compressed,
            rows: rows.ceil() as u64,
            range_tombstones: 0,
            tombstones: tombstones as u64,
            start: start.to_be_bytes().into(),
            end: end.to_be_bytes().into(),
            first_clustering: Vec::new(),
            last_clustering: Vec::new(),
            row_stamps: StampRange { oldest, newest },
            newest,
            first_death: calendar
                .millis(first_write + if tombstones < 1.0 { lifetime } else { 0.0 }),
            last_death: calendar.millis(last_write + lifetime),
            is_blob_file: false,
            blob_refs: Default::default(),
            dropped_columns: 0,
            compound: None,
            may_expire: false,
        })
    }
}
