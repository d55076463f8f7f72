//! Plays a workload to a real strategy, a flush at a time, on files that are only metadata.
//!
//! A strategy looks at every file for every job, so two things keep a terabyte to seconds. In a
//! large run of a large table, a file stands for several. And where runs pile up unmerged, as under
//! FIFO, a run stands for several flushes.

use std::sync::Arc;

use super::distinct::{Period, Stretch, Writes};
use super::files::{Calendar, Files, Piece};
use super::packing::Packing;
use super::{PERIOD_STEPS, SEGMENT_BYTES, Tally};
use crate::compaction::{FileInfo, Job, Run, Shape, Strategy, Target};
use crate::lab::Level;
use crate::lab::store::MAX_JOBS_PER_FILE;
use crate::storage::Sizes;
use crate::storage::raw::{Action, ReadCosts, uncompressed_bytes};

/// Files are of the real size until a table has this many, and in any run that has fewer than this.
const REAL_FILES_PER_TABLE: f64 = 2048.0;
const REAL_FILES_PER_RUN: f64 = 128.0;
/// Up to twice this many runs, each flush is one.
const REAL_RUNS: usize = 128;
/// The engine's check of a job takes longer than the job, so only so many get it.
const CHECKED_JOBS: usize = 2000;
/// A quarter is worth a scrub, and the engine looks each time that a sixteenth more may have died.
const SCRUBBED_SHARE: f64 = 0.25 + 1.0 / 32.0;
/// A manifest without its files.
const MANIFEST_BYTES: f64 = 300.0;
/// A change of it without its new files.
const CHANGE_BYTES: f64 = 130.0;

pub(super) struct Lsm<'a> {
    strategy: &'a dyn Strategy,
    writes: &'a Writes,
    sizes: Sizes,
    files: Files<'a>,
    runs: Vec<Run>,
    /// The plain bytes of all files, and how many real ones they are.
    plain_bytes: f64,
    real_files: f64,
    /// The plain bytes of those that are not under lz4.
    uncompressed_bytes: f64,
    tolls: ReadCosts,
    jobs: usize,
    has_discarded: bool,
    /// In operations: now, and when the memtable was last empty.
    now: f64,
    flushed: f64,
    tally: Tally,
}

impl<'a> Lsm<'a> {
    pub fn new(
        strategy: &'a dyn Strategy,
        writes: &'a Writes,
        sizes: Sizes,
        calendar: Calendar,
        packing: Packing,
    ) -> Self {
        let file_bytes = sizes.file_bytes as f64;
        Self {
            strategy,
            writes,
            sizes,
            files: Files {
                writes,
                calendar,
                file_bytes,
                packing,
                plain_room: 0.0,
                origins: Vec::new(),
            },
            runs: Vec::new(),
            plain_bytes: 0.0,
            real_files: 0.0,
            uncompressed_bytes: 0.0,
            tolls: ReadCosts::default(),
            jobs: 0,
            has_discarded: false,
            now: 0.0,
            flushed: 0.0,
            tally: Tally::default(),
        }
    }

    /// Fails with what the strategy did wrong.
    pub fn run(mut self) -> Result<Tally, String> {
        let (writes, generation) = (self.writes, self.sizes.write_buffer_bytes as f64);
        let mut memory = 0.0;
        for period in &writes.periods {
            let growth = period.mean(&writes.sizes, |write| writes.sizes.in_memtable(write));
            let logged = period.mean(&writes.sizes, |write| writes.sizes.logged(write));
            // Reads and the passing of time bring jobs too.
            let is_timeless = period.gets() + period.mix.scan + period.mix.delete == 0.0
                && writes.lifetime.is_infinite();
            let tick = if is_timeless {
                f64::INFINITY
            } else {
                (period.end - period.start) / PERIOD_STEPS
            };
            let mut last_sweep = self.now;
            while self.now < period.end {
                let flushes = (self.runs.len() / REAL_RUNS).max(1) as f64;
                let until_full = ((flushes * generation - memory) / growth).ceil().max(1.0);
                let operations = until_full.min(tick.ceil()).min(period.end - self.now);
                self.read(period, operations);
                self.tally.log += operations * logged;
                (self.now, memory) = (self.now + operations, memory + operations * growth);
                if memory >= flushes * generation {
                    self.flush(flushes, std::mem::take(&mut memory) * logged / growth);
                }
                if self.now >= last_sweep + tick {
                    self.sweep()?;
                    last_sweep = self.now;
                }
                self.compact()?;
            }
        }
        if memory > 0.0 {
            self.flush((memory / generation).ceil(), memory);
        }
        self.sweep()?;
        self.compact()?;
        Ok(self.finish())
    }

    fn finish(mut self) -> Tally {
        let level = |run: &Run| Level {
            level: run.level,
            parts: run.files.iter().map(|file| self.files.origin(file).stands_for).sum::<f64>()
                as u64,
            bytes: run.files.iter().map(|file| file.bytes).sum(),
        };
        let mut shape: Vec<_> = self.runs.iter().map(level).collect();
        shape.sort_by_key(|run| run.level);
        // Merges average how far their inputs were scrubbed, and so can lose count of live rows.
        let rows = if self.has_discarded { 0.0 } else { self.writes.live_at(self.now) };
        let least = self.writes.sizes.in_file(rows, rows * self.writes.sizes.put.plain)
            * self.files.packing.share(true);
        let files: f64 = shape.iter().map(|run| run.bytes as f64).sum();
        self.tally.disk = files.max(least) + self.manifests();
        Tally { shape, ..self.tally }
    }

    /// What so many changes with so many new files write to the manifest and its mirror. Checkpoints add half.
    fn changes(&self, count: f64, files: f64) -> f64 {
        2.0 * 1.5 * (count * CHANGE_BYTES + files * self.writes.sizes.in_manifest())
    }

    /// A checkpoint of the manifest, and its mirror.
    fn manifests(&self) -> f64 {
        let schema = 12.0 * self.writes.fields;
        2.0 * (MANIFEST_BYTES + schema + self.real_files * self.writes.sizes.in_manifest())
    }

    fn flush(&mut self, flushes: f64, log_bytes: f64) {
        let stretch = Stretch::new(self.flushed, self.now);
        let piece = self.files.flushed(stretch, flushes);
        self.files.plain_room = self.files.packing.flush_room;
        let files = self.files.write(&[piece], &[], self.files.file_bytes * flushes);
        self.tally.flush += files.iter().map(|file| file.bytes as f64).sum::<f64>();
        self.count_files(&files, 1.0);
        self.runs.push(Run { level: 0, files });
        self.flushed = self.now;
        let segments = (log_bytes / flushes / SEGMENT_BYTES).ceil();
        self.tally.manifest += self.changes(flushes * (1.0 + segments), flushes);
    }

    fn count_files(&mut self, files: &[Arc<FileInfo>], sign: f64) {
        for file in files {
            self.plain_bytes += sign * file.plain_bytes as f64;
            self.uncompressed_bytes += sign * uncompressed_bytes([file]) as f64;
            self.real_files += sign * self.files.origin(file).stands_for;
        }
    }

    /// A get asks the runs from the newest down, until one has a whole row. A scan reads a block of
    /// each run that may have rows for it, and more as it goes on.
    fn read(&mut self, period: &Period, operations: f64) {
        let (gets, scans) = (operations * period.gets(), operations * period.mix.scan);
        if gets + scans == 0.0 {
            return;
        }
        let samples = self.runs.iter().map(|run| (&run.files[0], self.files.origin(&run.files[0])));
        let mut runs: Vec<_> = samples.collect();
        runs.sort_by(|a, b| b.1.last_write.total_cmp(&a.1.last_write));
        let now = self.now + operations / 2.0;
        let mut reaches = 1.0 - self.writes.content(Stretch::new(self.flushed, now)).whole_hit;
        let (mut consulted, mut blocks) = (0.0, 0.0);
        for (newer_runs, (_, run)) in runs.iter().enumerate() {
            // Gets that favour the latest rows have found them in the source before.
            let older = reaches.min(self.writes.share_asked_before(period, run.last_write, now));
            blocks += if newer_runs > 0 { gets * (reaches - older) } else { 0.0 };
            reaches = older;
            (consulted, blocks) = (consulted + gets * reaches, blocks + gets * reaches * run.hit);
            reaches *= (1.0 - run.whole_hit).max(0.0);
        }

        let reach = self.writes.scan_reach(period);
        let opened = runs.iter().filter(|(file, run)| {
            run.last_write > self.now - reach
                && (file.tombstones > 0 || !self.writes.is_behind_the_heads(run.stretch, now))
        });
        let opened = opened.count() as f64;
        let row = self.writes.sizes.put;
        let block = row.plain * (f64::from(self.sizes.block_bytes) / row.plain).floor().max(1.0);
        let stored_per_row = self.plain_bytes / self.writes.live_at(self.now).max(1.0);
        let walked = period.scan_rows * stored_per_row / block;
        (consulted, blocks) = (consulted + scans * opened, blocks + scans * (opened + walked));

        self.tally.read(gets + scans, consulted, blocks, block);
        self.tally.returned += (gets + scans * period.scan_rows) * row.user;
        self.tolls.charge(&self.runs, self.tally.reads(), self.sizes.block_bytes);
    }

    fn compact(&mut self) -> Result<(), String> {
        let limit = MAX_JOBS_PER_FILE * (self.real_files as usize + 1);
        for _ in 0..limit {
            let tolls = self.tolls.of(&self.runs);
            let now_millis = self.files.calendar.millis(self.now).0;
            let shape = Shape {
                tolls: &tolls,
                now_millis,
                ..Shape::new(&self.runs, self.sizes.file_bytes)
            };
            let Some(job) = self.strategy.plan(&shape).job else { return Ok(()) };
            self.jobs += 1;
            let is_astray =
                matches!(job.target, Target::Run(position) if position >= self.runs.len());
            if self.jobs <= CHECKED_JOBS || is_astray || job.files.is_empty() {
                job.check(&self.runs).map_err(|error| error.to_string())?;
            }
            self.perform(&job);
        }
        Err(format!("it still had a job after {limit} in a row"))
    }

    /// What the engine does unasked. It drops a file that has expired, and rewrites one that has a
    /// quarter to free, but waits a quarter of the rows' lifetime for more of them to expire.
    fn sweep(&mut self) -> Result<(), String> {
        let lifetime = self.writes.lifetime;
        if lifetime.is_infinite() && self.writes.records_at(self.flushed).deleted == 0.0 {
            return Ok(());
        }
        self.compact()?;
        let patient = if lifetime.is_finite() { self.now - lifetime / 4.0 } else { self.now };
        let mut files: Vec<_> = self.runs.iter().flat_map(Run::files).cloned().collect();
        files.sort_by_key(|file| file.newest);
        for file in files {
            let left = |now| self.files.scrubbed(&file, &self.runs, self.flushed, now);
            let (now, waited) = (left(self.now), left(patient));
            if now.rows() > 0.0
                && waited.plain_bytes() > (1.0 - SCRUBBED_SHARE) * file.plain_bytes as f64
            {
                continue;
            }
            let holds = |run: &Run| run.overlapping(file.keys()).contains(&file);
            if let Some(position) = self.runs.iter().position(holds) {
                self.files.plain_room = self.plain_room(std::slice::from_ref(&file));
                let outputs = self.files.write(
                    &[now],
                    &[],
                    (file.plain_bytes as f64).max(self.files.file_bytes),
                );
                self.install(&Job::merge([&file], Target::Run(position)), &outputs);
            }
        }
        Ok(())
    }

    /// How many bytes a job over `inputs` may write without lz4.
    fn plain_room(&self, inputs: &[Arc<FileInfo>]) -> f64 {
        let others = self.uncompressed_bytes - uncompressed_bytes(inputs) as f64;
        (self.files.packing.table_room - others).max(0.0)
    }

    fn perform(&mut self, job: &Job) {
        self.has_discarded |= job.action == Action::Discard;
        self.files.plain_room = self.plain_room(&job.files);
        if job.action == Action::Move
            && uncompressed_bytes(&job.files) as f64 > self.files.plain_room
        {
            return self.perform(&Job::merge(&job.files, job.target));
        }
        let outputs = match job.action {
            Action::Discard | Action::DropDead => Vec::new(),
            Action::Move => job.files.clone(),
            _ => {
                let boundaries = job.boundaries(&self.runs);
                let pieces = self.files.merged(&job.files, &boundaries, self.now);
                let run_bytes = match job.target {
                    Target::Run(position) => self.runs[position].plain_bytes() as f64,
                    Target::NewRun { .. } => pieces.iter().map(Piece::plain_bytes).sum(),
                };
                let coarse =
                    (run_bytes / REAL_FILES_PER_RUN).min(self.plain_bytes / REAL_FILES_PER_TABLE);
                self.files.write(&pieces, &boundaries, coarse.max(self.files.file_bytes))
            }
        };
        self.install(job, &outputs);
    }

    fn install(&mut self, job: &Job, outputs: &[Arc<FileInfo>]) {
        if job.action != Action::Move {
            self.tally.compaction += outputs.iter().map(|file| file.bytes as f64).sum::<f64>();
        }
        self.count_files(&job.files, -1.0);
        self.count_files(outputs, 1.0);
        job.apply(&mut self.runs, outputs);
        // A file that goes down into a run takes a job for each that it stands for.
        let jobs = match job.target {
            Target::Run(_) => self.files.origin(&job.files[0]).stands_for,
            // A large merge is installed in stretches.
            Target::NewRun { .. } if job.action == Action::Merge => {
                (job.plain_bytes() as f64 / self.files.file_bytes / 4.0).floor().clamp(1.0, 8.0)
            }
            Target::NewRun { .. } => 1.0,
        };
        self.tally.manifest +=
            self.changes(jobs, outputs.iter().map(|file| self.files.origin(file).stands_for).sum());
    }
}
