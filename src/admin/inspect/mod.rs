//! Prints one file for people, line by line, with its damage in place.

mod catalog;
mod rows;

use std::fmt::{Display, Write};
use std::path::Path;

use rows::RowFormatter;

use super::examine::Listed;
use super::file_damage::outward_damage;
use super::log::time_of;
use super::manifests::{self, Known};
use super::tables::{entry_fits, record_fits};
use super::text::{counted, name, value};
use crate::error::{Error, ErrorKind};
use crate::row::StoredRow;
use crate::storage::raw::sstable::{Contents, Entry, VerifyEvent, members, verify};
use crate::storage::raw::wal::{self, Intact, Sequence};
use crate::value::ValueRef;
use crate::vfs::{Directory, File, FileName, FileNumber, SalvageReader};

pub(super) fn inspect<E: From<Error>>(
    path: &Path,
    print: &mut dyn FnMut(&str) -> Result<(), E>,
) -> Result<u64, E> {
    let (directory, file) = locate(path)?;
    inspect_in(&directory, file, print)
}

pub(super) fn inspect_in<E: From<Error>>(
    directory: &Directory,
    file: FileName,
    print: &mut dyn FnMut(&str) -> Result<(), E>,
) -> Result<u64, E> {
    let Some(opened) = directory.find(file)? else {
        let path = directory.path_of(file);
        let message = format!("there is no file of widerow's at {}", path.display());
        return Err(Error::new(ErrorKind::NotFound, message).into());
    };
    let mut page = Page { print, line: String::new(), damaged: 0 };
    match file {
        FileName::Log(number) => {
            let (remains, known) = read_log(directory, number, &opened)?;
            page.log(number, &remains, known)?;
        }
        FileName::SsTable(number) => {
            let (remains, known) = read_as_listed(directory, file, &opened)?;
            page.sstable(number, &remains, known)?;
        }
        _ => {
            let remains = manifests::salvage(directory, file)?;
            match manifests::decode(directory, file, &remains)? {
                Ok(known) => page.catalog(&known, &remains)?,
                Err(damage) => page.damage(damage.offset, damage.problem)?,
            }
        }
    }
    Ok(page.damaged)
}

/// Reads the manifest, and then no more of the file than that gives it.
fn read_as_listed(
    directory: &Directory,
    name: FileName,
    file: &File,
) -> Result<(SalvageReader, Option<Known>), Error> {
    let known = manifests::current(directory)?;
    Ok((file.remains(known.as_ref().and_then(|known| known.len_of(name)))?, known))
}

/// A writer can overtake a reading, which then shows a gap. So the first reading only finds how far
/// the log goes. A second has all records up to there whole, and a manifest that knows their tables.
fn read_log(
    directory: &Directory,
    number: FileNumber,
    file: &File,
) -> Result<(SalvageReader, Option<Known>), Error> {
    let read = || read_as_listed(directory, FileName::Log(number), file);
    let end = wal::written_len(&read()?.0.bytes);
    let (mut remains, known) = read()?;
    let begun = records_in(number, &remains).take_while(|record| record.bytes.start < end);
    let end = begun.map(|record| record.bytes.end).fold(end, usize::max);
    remains.bytes.get_mut(end..).unwrap_or_default().fill(0);
    Ok((remains, known))
}

fn records_in(number: FileNumber, remains: &SalvageReader) -> impl Iterator<Item = Intact<'_>> {
    wal::intact_records(number, &remains.bytes, 0, Sequence(1)..=Sequence::HIGHEST)
}

fn locate(path: &Path) -> Result<(Directory, FileName), Error> {
    if let Some(file) = path.file_name().and_then(FileName::parse).filter(|&f| f != FileName::Lock)
    {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        return Ok((super::directory_at(parent.unwrap_or(Path::new(".")))?, file));
    }
    match super::directory_at(path) {
        Err(error) if error.kind() == ErrorKind::NotADatabase => Err(Error::invalid(format_args!(
            "{} is not named as a log, an SSTable or a manifest is, such as 000012.log, 000012.sst \
             or widerow.manifest. A file must keep its name, since its checksums cover its number",
            path.display()
        ))),
        other => other.map(|directory| (directory, FileName::Manifest)),
    }
}

struct Page<'a, E> {
    print: &'a mut dyn FnMut(&str) -> Result<(), E>,
    line: String,
    damaged: u64,
}

impl<E: From<Error>> Page<'_, E> {
    fn line(&mut self, text: impl Display) -> Result<(), E> {
        self.line.clear();
        write!(self.line, "{text}").map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        (self.print)(&self.line)
    }

    fn damage(&mut self, offset: u64, problem: impl Display) -> Result<(), E> {
        self.damaged += 1;
        self.line(format_args!("offset {offset}: DAMAGE: {problem}"))
    }

    /// The first lines. `expected` is the length that the manifest gives the file.
    fn head(
        &mut self,
        title: impl Display,
        remains: &SalvageReader,
        expected: Option<u64>,
    ) -> Result<(), E> {
        self.line(format_args!("{title}, {}", counted(remains.len.unwrap_or(0), "byte")))?;
        let mut outward = outward_damage(remains, expected).into_iter();
        outward.try_for_each(|found| self.damage(found.bytes.start, found.problem))
    }

    fn sstable(
        &mut self,
        number: FileNumber,
        remains: &SalvageReader,
        known: Option<Known>,
    ) -> Result<(), E> {
        let file = FileName::SsTable(number);
        let mut listed: Vec<_> =
            known.iter().flat_map(Known::sstables).filter(|listed| listed.name() == file).collect();
        listed.sort_by_key(|listed| listed.info.extent().start);
        let of_table =
            |listed: &Listed<'_>| format!("an SSTable of table {}", name(&listed.table.name));
        let title = match listed.first() {
            Some(first) if first.info.compound.is_some() => "a compound file".to_owned(),
            Some(only) => of_table(only),
            None => "an SSTable that no manifest beside it names".to_owned(),
        };
        let expected = listed.first().map(|listed| listed.info.file_bytes());
        self.head(format_args!("{file}: {title}"), remains, expected)?;
        if listed.is_empty() {
            return members(number, &remains.bytes).try_for_each(|own| self.blocks(own, None));
        }
        for listed in listed {
            let extent = listed.info.extent();
            if listed.info.compound.is_some() {
                self.line(format_args!("offset {}: {}", extent.start, of_table(&listed)))?;
            }
            let [start, end] =
                [extent.start, extent.end].map(|at| remains.bytes.len().min(at as usize));
            self.blocks(listed.contents(&remains.bytes[start..end]), Some(listed))?;
        }
        Ok(())
    }

    fn blocks(&mut self, contents: Contents<'_>, listed: Option<Listed<'_>>) -> Result<(), E> {
        let (schema, info) = listed.map(|listed| (listed.schema, listed.info)).unzip();
        let legend = RowFormatter(schema);
        let fits = |entry: &Entry<'_>| entry_fits(schema, entry);
        let mut show = |sight: VerifyEvent<'_>| match sight {
            VerifyEvent::Block { bytes, kind, plain_bytes } => self.line(format_args!(
                "offset {}: block of {kind}, {} bytes stored, {plain_bytes} of content",
                bytes.start,
                bytes.end - bytes.start
            )),
            VerifyEvent::Entry(Entry::Row(key, row)) => {
                self.line(format_args!("  {}", legend.row(key, row)))
            }
            VerifyEvent::Entry(Entry::RangeTombstone(tombstone)) => self.line(format_args!(
                "  {}",
                legend.range_tombstone(&tombstone.start, &tombstone.end, tombstone.deletion)
            )),
            VerifyEvent::Corruption { bytes, problem } => self.damage(bytes.start, problem),
        };
        verify(contents, info, &fits, &mut show).map(drop)
    }

    fn log(
        &mut self,
        number: FileNumber,
        remains: &SalvageReader,
        known: Option<Known>,
    ) -> Result<(), E> {
        let catalog = known.as_ref().map(|known| &known.catalog);
        let segments = catalog.map_or(&[][..], |catalog| &catalog.segments);
        let listed = segments.iter().find(|segment| segment.number == number);
        let title = format!("{}: a log segment", FileName::Log(number));
        self.head(title, remains, listed.map(|segment| segment.bytes))?;

        let records = || records_in(number, remains);
        let durable =
            records().map(|record| record.durable).chain(catalog.map(|c| c.durable)).max();
        let (mut offset, mut last) = (0, None);
        let end = wal::written_len(&remains.bytes);
        for record in records().map(Some).chain([None]) {
            let start = record.as_ref().map_or(end, |record| record.bytes.start);
            if offset < start {
                let problem = format!("{} bytes hold no intact record", start - offset);
                let before_next = record.as_ref().map(|next| Sequence(next.sequence.0 - 1));
                let missing = last.map(Sequence::next).or(before_next);
                if missing.is_some() && missing <= durable {
                    self.damage(offset as u64, problem)?;
                } else {
                    self.line(format_args!("offset {offset}: torn: {problem}"))?;
                }
            }
            let Some(record) = record else { break };
            (offset, last) = (record.bytes.end, Some(record.sequence));
            self.commit(&record, known.as_ref())?;
        }
        let blank = remains.bytes.len() - end.max(offset);
        self.line(format_args!(
            "offset {}: {} blank",
            end.max(offset),
            counted(blank as u64, "byte")
        ))
    }

    fn commit(&mut self, record: &Intact<'_>, known: Option<&Known>) -> Result<(), E> {
        let (offset, Intact { sequence, durable, .. }) = (record.bytes.start, record);
        if !record_fits(known.map(|known| &known.schemas), record) {
            return self.damage(offset as u64, format_args!("commit {} is malformed", sequence.0));
        }
        let time = time_of(record).map(|time| format!(" at {}", value(ValueRef::Timestamp(time))));
        self.line(format_args!(
            "offset {offset}: commit {}{}, durable up to {}",
            sequence.0,
            time.unwrap_or_default(),
            durable.0
        ))?;
        let mut mutations = record.mutations();
        while let Some(mutation) = mutations.next().map_err(Error::from)? {
            let table = match known.and_then(|known| known.catalog.tables.get(&mutation.table)) {
                Some(table) if *sequence > table.truncated => name(&table.name).to_string(),
                Some(table) => format!("{} (truncated since)", name(&table.name)),
                None => format!("table #{}", mutation.table.0),
            };
            let legend = RowFormatter(known.and_then(|known| known.schemas.get(&mutation.table)));
            let deletion = StoredRow::parse(mutation.row).map_err(Error::from)?.deletion();
            let change = match mutation.range_end.zip(deletion) {
                Some((end, deletion)) => legend.range_tombstone(mutation.key.bytes, end, deletion),
                None => legend.row(mutation.key, mutation.row),
            };
            self.line(format_args!("  {table}: {change}"))?;
        }
        Ok(())
    }
}
