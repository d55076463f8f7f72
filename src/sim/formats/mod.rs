//! Feeds any bytes to the decoder of one format, for a coverage-guided fuzzer.
//!
//! Mutated bytes would stop at the first checksum, so each input gets fresh ones. It then takes the
//! place of a file in a small database, which is opened, read, written and compacted. So the code
//! behind a decoder meets whatever the decoder lets through.

mod exercise;
mod fixture;
mod rows;
mod seal;

use exercise::exercise;
use fixture::{FLUSHED, Fixture, LOGGED};

use super::machine::{Machine, directory_on};
use crate::admin::{TornTailPolicy, repair_in, verify_in};
use crate::vfs::FileName;
use crate::{Compression, Error, Filter, Result};

/// A format in which widerow stores data, as the target of a coverage-guided fuzzer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A segment of the log.
    Log,
    /// An SSTable.
    SsTable,
    /// The manifest, with the schemas in it.
    Manifest,
    /// A key, and versions of its row.
    Row,
}

impl Format {
    /// Valid inputs for [`feed`](Self::feed), from which a fuzzer can start.
    pub fn samples(self) -> Result<Vec<Vec<u8>>> {
        Ok(match self {
            Self::Log => vec![shared(&LOGGED)?.log()?],
            Self::Manifest => vec![shared(&LOGGED)?.file(FileName::Manifest)?.to_vec()],
            Self::Row => rows::samples(shared(&LOGGED)?)?,
            Self::SsTable => {
                let tunings = [
                    (Compression::Never, Filter::Blocked(10)),
                    (Compression::Never, Filter::None),
                    (Compression::Cold, Filter::Blocked(10)),
                    (Compression::Always, Filter::Classic(10)),
                ];
                let sample =
                    |(compression, filter)| Fixture::flushed(compression, filter)?.sstable();
                tunings.into_iter().map(sample).collect::<Result<_>>()?
            }
        })
    }

    /// Has widerow use the bytes in every way, and returns the errors that it reports.
    ///
    /// No input may make it panic, hang, or take memory out of proportion.
    pub fn feed(self, bytes: &[u8]) -> Vec<Error> {
        let mut errors = Vec::new();
        let fed = match self {
            Self::Row => shared(&LOGGED).and_then(|logged| rows::feed(logged, bytes, &mut errors)),
            _ => self.feed_file(bytes, &mut errors),
        };
        errors.extend(fed.err());
        errors
    }

    fn feed_file(self, bytes: &[u8], errors: &mut Vec<Error>) -> Result<()> {
        // The input also decides what would cost too much to do each time.
        let lot = crc32fast::hash(bytes) % 16;
        let use_on = |machine: &Machine, errors: &mut Vec<Error>| {
            let db = fixture::open(machine, lot.is_multiple_of(4))?;
            if lot < 2 {
                std::hint::black_box(db.stats());
            }
            exercise(&db, errors)
        };
        let used = use_on(&self.machine_with(bytes.to_vec())?, errors);
        if lot < 12 {
            return used;
        }
        errors.extend(used.err());
        let machine = self.machine_with(bytes.to_vec())?;
        let directory = directory_on(&machine.disk)?;
        verify_in(&directory, &mut |_| {})?;
        repair_in(&directory, TornTailPolicy::TheEnd, &mut |_| {})?;
        use_on(&machine, errors)
    }

    fn machine_with(self, bytes: Vec<u8>) -> Result<Machine> {
        let fixture = shared(if self == Self::SsTable { &FLUSHED } else { &LOGGED })?;
        match self {
            Self::Manifest => fixture.with_manifest(&seal::manifest(bytes)),
            Self::SsTable => {
                let number = fixture.sstable_number()?;
                fixture.with_file(FileName::SsTable(number), &seal::sstable(number, bytes))
            }
            Self::Log | Self::Row => {
                let number = fixture.log_number()?;
                fixture.with_file(FileName::Log(number), &seal::log(number, bytes))
            }
        }
    }
}

fn shared(fixture: &'static Result<Fixture>) -> Result<&'static Fixture> {
    fixture.as_ref().map_err(Error::clone)
}
