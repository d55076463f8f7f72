//! Finds the log's intact commits, and the gaps between them.
//!
//! The log is damaged by the rule that recovery goes by: a file is not whole, a record does not
//! decode, or a commit is missing that was once durable. Any other gap is a tear.
//!
//! Recovery drops the intact commits past a tear, since a power cut can leave such. So can rot in
//! commits that were never synced, and only the user knows which it was.

use super::file_damage::outward_damage;
use super::manifests::Known;
use super::report::{Damage, Loss, Report};
use super::tables::record_fits;
use super::text::counted;
use crate::error::Result;
use crate::row::StoredRow;
use crate::storage::raw::wal::Status;
use crate::storage::raw::wal::{self, Intact, SegmentInfo, Sequence};
use crate::value::Timestamp;
use crate::vfs::{Directory, FileName, SalvageReader};

/// What to make of a tear that has intact commits past it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TornTailPolicy {
    #[default]
    TheEnd,
    Damage,
}

pub(super) struct Findings {
    pub damage: Vec<Damage>,
    /// `None` also if the log is damaged, since a repair then keeps every intact commit.
    pub tear: Option<Tear>,
    /// The loss of any commits after those that will be kept.
    pub later: Loss,
}

#[derive(Clone, Copy)]
pub(super) struct Tear {
    /// The last commit before it.
    pub after: u64,
    /// How many intact commits lie past it.
    pub stranded: u64,
}

impl Findings {
    pub fn add_to(self, report: &mut Report) {
        report.damage.extend(self.damage);
        let Some(Tear { after, stranded }) = self.tear else { return };
        report.stranded_commits = stranded;
        let torn = format!(
            "The log is torn after commit {after}, where it is not known to have been synced"
        );
        report.notes.push(match stranded {
            0 => format!(
                "{torn}: a write is under way or was cut short. A recovery would drop what follows."
            ),
            _ => format!(
                "{torn}, with {} past the tear. The next open sets all that follows it aside, which is \
                 right after a power cut. If there was none, this is damage: before opening, run \
                 `widerow repair --past-tear` to keep what is intact.",
                counted(stranded, "intact commit")
            ),
        });
    }
}

/// What is left of all segments.
pub(super) struct Log<'a> {
    known: &'a Known,
    segments: Vec<(SegmentInfo, SalvageReader)>,
    durable: Sequence,
}

impl<'a> Log<'a> {
    pub fn read(directory: &Directory, known: &'a Known) -> Result<Self> {
        let read = |&info: &SegmentInfo| {
            Ok((info, directory.salvage(FileName::Log(info.number), Some(info.bytes))?))
        };
        Ok(Self {
            known,
            // The marker is read first, so a growing log has all that it calls durable.
            durable: known.catalog.durable_with(Status::read(directory)?.marker),
            segments: known.catalog.segments.iter().map(read).collect::<Result<_>>()?,
        })
    }

    /// For each segment, the records that can be replayed.
    pub fn salvage(&self) -> impl Iterator<Item = impl Iterator<Item = Intact<'_>>> {
        let fits = |record: &Intact<'_>| record_fits(Some(&self.known.schemas), record);
        self.segments.iter().map(move |(info, remains)| self.records(*info, remains).filter(fits))
    }

    fn records<'b>(
        &self,
        info: SegmentInfo,
        remains: &'b SalvageReader,
    ) -> impl Iterator<Item = Intact<'b>> + use<'b> {
        let catalog = &self.known.catalog;
        let plausible = wal::plausible_after(catalog.flushed, &catalog.segments);
        wal::intact_records(info.number, &remains.bytes, 0, plausible)
    }

    /// Counts the files and the commits in `report`.
    pub fn examine(&self, policy: TornTailPolicy, report: &mut Report) -> Findings {
        let catalog = &self.known.catalog;
        let first = catalog.segments.first().map(|first| FileName::Log(first.number));
        let mut walk = Walk {
            last: catalog.flushed,
            last_time: None,
            last_end: (first.unwrap_or(self.known.source), 0),
            durable: self.durable,
            commits: 0,
            suspects: Vec::new(),
            damage: Vec::new(),
            is_damaged: false,
            first_gap: None,
        };
        for (info, remains) in &self.segments {
            report.count_file(remains);
            self.walk_segment(&mut walk, *info, remains);
        }
        walk.finish(policy, report)
    }

    fn walk_segment(&self, walk: &mut Walk, info: SegmentInfo, remains: &SalvageReader) {
        let file = FileName::Log(info.number);
        let mut outward = outward_damage(remains, Some(info.bytes)).into_iter().peekable();
        let mut offset = 0;
        // The blank space after the records counts as one more, without content.
        let end = wal::written_len(&remains.bytes);
        for record in self.records(info, remains).map(Some).chain([None]) {
            let bytes = record.as_ref().map_or(end..usize::MAX, |record| record.bytes.clone());
            while let Some(found) = outward.next_if(|found| found.bytes.start < bytes.end as u64) {
                walk.suspect(
                    Damage::new(file, found.bytes.start, found.problem),
                    Cause::FileDamage,
                );
            }
            if offset < bytes.start {
                let problem = format!("{} bytes hold no intact record", bytes.start - offset);
                // No crash leaves bytes in front of the very next commit.
                let is_next = record.as_ref().is_some_and(|own| own.sequence == walk.last.next());
                let cause = if is_next { Cause::Malformed } else { Cause::Junk };
                walk.suspect(Damage::new(file, offset as u64, problem), cause);
            }
            let Some(record) = record else { break };
            offset = bytes.end;
            walk.durable = walk.durable.max(record.durable);
            if record.sequence > walk.last && record_fits(Some(&self.known.schemas), &record) {
                walk.accept(file, &record);
            } else {
                let problem = "a record is malformed, or out of sequence";
                walk.suspect(Damage::new(file, bytes.start as u64, problem), Cause::Malformed);
            }
        }
    }
}

/// When a commit was made.
pub(super) fn time_of(record: &Intact<'_>) -> Option<Timestamp> {
    let row = StoredRow::parse(record.mutations().next().ok()??.row).ok()?;
    Some(Timestamp(row.written().unwrap_or_else(|| row.stamp().millis()).0))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// Some of the file is gone, with any number of commits.
    FileDamage,
    Malformed,
    /// Bytes that are no record, which a crash can leave too.
    Junk,
}

/// A way through the log.
struct Walk {
    /// The last commit that was accepted, when it was made, and where its record ends.
    last: Sequence,
    last_time: Option<Timestamp>,
    last_end: (FileName, u64),
    durable: Sequence,
    commits: u64,
    /// What has been passed over since.
    suspects: Vec<(Cause, Damage)>,
    /// It counts only if the log is damaged.
    damage: Vec<Damage>,
    is_damaged: bool,
    /// The first commit that is missing, and how many came before it.
    first_gap: Option<(Sequence, u64)>,
}

impl Walk {
    fn suspect(&mut self, damage: Damage, cause: Cause) {
        self.is_damaged |= cause != Cause::Junk;
        self.suspects.push((cause, damage));
    }

    fn accept(&mut self, file: FileName, record: &Intact<'_>) {
        let time = time_of(record);
        let gap = record.sequence != self.last.next();
        self.blame(gap.then(|| self.loss(Some(record.sequence.0 - 1), time)));
        // A record without a time is empty. Release 0.1 wrote such in place of the sync marker.
        (self.last, self.last_time) = (record.sequence, time.or(self.last_time));
        self.last_end = (file, record.bytes.end as u64);
        self.commits += u64::from(time.is_some());
    }

    fn loss(&self, last: Option<u64>, before: Option<Timestamp>) -> Loss {
        Loss::Commits { first: self.last.next().0, last, after: self.last_time, before }
    }

    /// Turns the suspects into damage, and lays a loss on the likeliest.
    fn blame(&mut self, loss: Option<Loss>) {
        self.suspects.sort_by_key(|(cause, _)| *cause);
        let mut suspects = self.suspects.drain(..);
        if let Some(loss) = loss {
            self.first_gap.get_or_insert((self.last.next(), self.commits));
            let (file, offset) = self.last_end;
            let blank =
                || Damage::new(file, offset, "the records that should follow are not there");
            let culprit = suspects.next().map_or_else(blank, |(_, damage)| damage);
            self.damage.push(Damage { losses: vec![loss], ..culprit });
        }
        let certain = suspects.filter(|(cause, _)| *cause != Cause::Junk);
        self.damage.extend(certain.map(|(_, damage)| damage));
    }

    fn finish(mut self, policy: TornTailPolicy, report: &mut Report) -> Findings {
        let is_short = self.durable > self.last;
        let counts =
            |(gap, _): (Sequence, u64)| gap <= self.durable || policy == TornTailPolicy::Damage;
        let mut later = self.loss(None, None);
        if self.is_damaged || is_short || self.first_gap.is_some_and(counts) {
            // Nothing says how far the log went past its last intact commit, unless all is blank.
            let has_lost_end = is_short || !self.suspects.is_empty();
            self.blame(has_lost_end.then(|| later.clone()));
            report.commits = self.commits;
            return Findings { damage: self.damage, tear: None, later };
        }
        let tear = match self.first_gap {
            Some((gap, before)) => {
                later = Loss::Commits { first: gap.0, last: None, after: None, before: None };
                Some(Tear { after: gap.0 - 1, stranded: self.commits - before })
            }
            None => (!self.suspects.is_empty()).then_some(Tear { after: self.last.0, stranded: 0 }),
        };
        report.commits = self.commits - tear.map_or(0, |tear| tear.stranded);
        Findings { damage: Vec::new(), tear, later }
    }
}
