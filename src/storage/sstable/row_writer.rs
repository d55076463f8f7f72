//! Cuts a file's rows into blocks, and decides by trial whether each is stored as columns.

use std::collections::BTreeMap;

use super::bloom;
use super::columnar::{
    Built, Content, Encoding, MAX_ROWS, SectionUsage, StagedRow, SymbolEncoder, build, text_of,
};
use super::footer::{Additions, Section};
use super::frame::Kind;
use super::hash_index::MIN_ROW_BYTES;
use super::output::{Columns, Output};
use super::section_writer::SectionWriter;
use crate::codec::put_varint;
use crate::error::Result;
use crate::row::{KeyHash, RowKey, compare};

/// A whole row is quicker to get, so columns must take at most this share of its bytes.
const MOST_PERCENT: usize = 75;
/// The next three count in blocks of the format's size. A column block has at most so many of whole rows.
const MOST_BLOCKS_PACKED: usize = 32;
/// Symbols are learnt from this many.
const BLOCKS_SAMPLED: usize = 128;
/// With less text than this many, learning takes far longer than the rest of the file, and saves a page at most.
const LEAST_BLOCKS_SAMPLED: usize = 4;
/// Whether they pay is judged by up to this many of its texts.
const TEXTS_TRIED: usize = 256;
/// After each failed trial, twice as many are written without one, up to this.
const MOST_BLOCKS_UNTRIED: usize = 1024;
/// Each column has a head of its own, so a block of very many is larger.
const BYTES_PER_COLUMN: usize = 192;
/// What a block of rows adds to an entry's key and row, less what its keys share.
const ENTRY_BYTES: usize = 8;
/// From so many rows in one block, a partition is [wide](bloom::wide).
const WIDE_ROWS: usize = 16;

/// Rows that wait for their block.
#[derive(Default)]
struct Staged {
    bytes: Vec<u8>,
    /// Where each row's key begins, its clustering key, its row, and its end.
    rows: Vec<[u32; 4]>,
}

impl Staged {
    #[inline(always)]
    fn push(&mut self, key: RowKey<'_>, row: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key.bytes);
        self.bytes.extend_from_slice(row);
        self.rows.push(
            [start, start + key.partition_len, start + key.bytes.len(), self.bytes.len()]
                .map(|at| at as u32),
        );
    }

    fn rows(&self) -> Vec<StagedRow<'_>> {
        let row = |places: &[u32; 4]| {
            let [start, clustering, row, end] = places.map(|at| at as usize);
            (
                RowKey { bytes: &self.bytes[start..row], partition_len: clustering - start },
                &self.bytes[row..end],
            )
        };
        self.rows.iter().map(row).collect()
    }

    fn remove_first(&mut self, count: usize) {
        let start = self.rows.get(count).map_or(self.bytes.len() as u32, |places| places[0]);
        self.bytes.drain(..start as usize);
        self.rows.drain(..count);
        self.rows.as_flattened_mut().iter_mut().for_each(|at| *at -= start);
    }
}

#[derive(Default)]
enum Symbols {
    #[default]
    Unneeded,
    /// Rows are held back until they make a sample.
    Awaited,
    /// With `None`, they have not paid.
    Learnt(Option<SymbolEncoder>),
}

#[derive(Default)]
pub(super) struct RowWriter {
    staged: Staged,
    /// The bytes of rows that the next block is expected to hold.
    goal: usize,
    /// The bytes that are still to be written without a trial, and how many that began with.
    untried: usize,
    backoff: usize,
    symbols: Symbols,
    section: SectionWriter,
    additions: Additions,
    usage: BTreeMap<(Content, Encoding), u64>,
    /// For the filter, without the partitions themselves.
    pub hashes: Vec<KeyHash>,

    /// The plain bytes of the rows that are stored whole.
    pub whole_bytes: u64,
}

fn bytes_of(rows: &[StagedRow<'_>]) -> usize {
    rows.iter().map(|(key, row)| key.bytes.len() + row.len()).sum()
}

impl RowWriter {
    #[inline]
    pub fn add(&mut self, output: &mut Output, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        let (bytes, block_bytes) =
            (key.bytes.len() + row.len(), usize::from(output.format.block_bytes));
        if self.untried > 0
            || output.format.columns == Columns::Never
            || bytes > MOST_BLOCKS_PACKED * block_bytes
        {
            if !self.staged.rows.is_empty() {
                self.write_staged(output, true)?;
            }
            self.untried = self.untried.saturating_sub(bytes);
            return self.add_whole(output, key, row);
        }
        self.staged.push(key, row);
        let is_due = match self.symbols {
            Symbols::Awaited => self.staged.bytes.len() >= BLOCKS_SAMPLED * block_bytes,
            _ => self.staged.bytes.len() >= self.goal(output) || self.staged.rows.len() >= MAX_ROWS,
        };
        if is_due { self.write_staged(output, false) } else { Ok(()) }
    }

    fn goal(&self, output: &Output) -> usize {
        if self.goal == 0 { 4 * usize::from(output.format.block_bytes) } else { self.goal }
    }

    #[inline]
    fn add_whole(&mut self, output: &mut Output, key: RowKey<'_>, row: &[u8]) -> Result<()> {
        if !key.clustering().is_empty() {
            self.hashes.push(KeyHash::of(key.bytes));
        }
        self.whole_bytes += (key.bytes.len() + row.len()) as u64;
        let has_hash_index = output.hash_index.is_some();
        let kind = |mean_bytes| {
            if has_hash_index && mean_bytes >= MIN_ROW_BYTES {
                Kind::CheckedRows
            } else {
                Kind::Rows
            }
        };
        self.section.add(output, (key.bytes, row.len() + 3), kind, |out| {
            put_varint(out, key.partition_len as u64);
            out.extend_from_slice(row);
        })
    }

    /// Writes the blocks that are full, or with `is_last` all.
    fn write_staged(&mut self, output: &mut Output, is_last: bool) -> Result<()> {
        let mut staged = std::mem::take(&mut self.staged);
        let rows = staged.rows();
        let mut rest = &rows[..];
        while let Some(count) = next_cut(rest, self.goal(output), is_last) {
            // The block's checksums depend on its place, so nothing may come between.
            self.section.end_block(output)?;
            let (block, after) = rest.split_at(count);
            let symbols =
                if let Symbols::Learnt(symbols) = &self.symbols { symbols.as_ref() } else { None };
            let built = build(block, symbols, output.place())?;
            if let Some(built) =
                built.as_ref().filter(|built| 5 * built.text_bytes > built.payload.len())
                && !matches!(self.symbols, Symbols::Learnt(_))
            {
                if !is_last
                    && bytes_of(rest) < BLOCKS_SAMPLED * usize::from(output.format.block_bytes)
                {
                    self.symbols = Symbols::Awaited;
                    break;
                }
                self.learn_symbols(output, &text_of(rest.iter().copied(), &built.text_headers)?)?;
                continue;
            }
            if let Symbols::Awaited = self.symbols {
                self.symbols = Symbols::Unneeded;
            }
            match built.filter(|built| pays(output, block, built)) {
                Some(built) => self.add_columns(output, block, built)?,
                None => {
                    let block_bytes = usize::from(output.format.block_bytes);
                    self.backoff = (2 * self.backoff)
                        .clamp(4 * block_bytes, MOST_BLOCKS_UNTRIED * block_bytes);
                    (self.untried, self.goal) = (self.backoff, 0);
                    rest.iter().try_for_each(|&(key, row)| self.add_whole(output, key, row))?;
                    rest = &[];
                    break;
                }
            }
            rest = after;
        }
        let written = rows.len() - rest.len();
        staged.remove_first(written);
        self.staged = staged;
        Ok(())
    }

    fn learn_symbols(&mut self, output: &mut Output, sample: &[&[u8]]) -> Result<()> {
        let is_forced = output.format.columns == Columns::Always;
        let plain: usize = sample.iter().map(|text| text.len()).sum();
        // A small sample is most of a small file, in which a rare symbol cannot pay for its own bytes.
        let is_full = 2 * plain >= BLOCKS_SAMPLED * usize::from(output.format.block_bytes);
        let is_tiny = plain < LEAST_BLOCKS_SAMPLED * usize::from(output.format.block_bytes);
        if !is_forced && (is_tiny || output.format.is_one_of_many && !is_full) {
            self.symbols = Symbols::Learnt(None);
            return Ok(());
        }
        let learnt = SymbolEncoder::train(sample, if is_full || is_forced { 2 } else { 5 });
        let table = learnt.as_ref().map(|learnt| learnt.symbols.to_bytes()).unwrap_or_default();
        let cost = if is_full { 0 } else { 2 * table.len() };
        let tried = Vec::from_iter(sample.iter().copied().step_by(sample.len() / TEXTS_TRIED + 1));
        let tried_bytes: usize = tried.iter().map(|text| text.len()).sum();
        let learnt = learnt.filter(|learnt| {
            let coded = learnt.encode(&tried).0.len() * plain / tried_bytes.max(1);
            is_forced || 100 * (coded + cost) < MOST_PERCENT * plain
        });
        if learnt.is_some() {
            output.block = table;
            self.additions.symbols.push(output.write_block(Kind::Symbols)?);
        }
        self.symbols = Symbols::Learnt(learnt);
        Ok(())
    }

    fn add_columns(
        &mut self,
        output: &mut Output,
        rows: &[StagedRow<'_>],
        built: Built,
    ) -> Result<()> {
        let block_bytes = usize::from(output.format.block_bytes);
        let wanted = block_bytes.max(built.columns * BYTES_PER_COLUMN * block_bytes / 4096);
        self.goal = (bytes_of(rows) * wanted / built.payload.len())
            .clamp(block_bytes, MOST_BLOCKS_PACKED * wanted.min(4 * block_bytes));
        self.backoff = 0;
        let least_wide = if output.format.columns == Columns::Always { 2 } else { WIDE_ROWS };
        for (range, is_in_order) in built.partitions {
            let rows = &rows[range];
            if is_in_order && rows.len() >= least_wide {
                self.additions.has_wide_partitions = true;
                if !planted!(WidePartitionNotInFilter) {
                    self.hashes.push(bloom::wide(KeyHash::of(rows[0].0.partition())));
                }
            } else {
                let keys = rows.iter().filter(|(key, _)| !key.clustering().is_empty());
                self.hashes.extend(keys.map(|(key, _)| KeyHash::of(key.bytes)));
            }
        }
        for SectionUsage { content, encoding, bytes } in built.usage {
            *self.usage.entry((content, encoding)).or_default() += bytes;
        }

        self.section.add_columns(
            output,
            [rows[0].0.bytes, rows[rows.len() - 1].0.bytes],
            built.payload,
        )
    }

    /// Writes the last blocks of rows, and a second copy of the symbols, without which all their texts would be lost.
    pub fn end_blocks(&mut self, output: &mut Output) -> Result<()> {
        self.write_staged(output, true)?;
        self.section.end_block(output)?;
        if let Symbols::Learnt(Some(learnt)) = &self.symbols {
            output.block = learnt.symbols.to_bytes();
            self.additions.symbols.push(output.write_block(Kind::Symbols)?);
        }
        Ok(())
    }

    /// Writes the index.
    pub fn finish(self, output: &mut Output) -> Result<(Section, Additions)> {
        let usage = self.usage.into_iter().filter(|&(_, bytes)| bytes > 0);
        let usage = usage
            .map(|((content, encoding), bytes)| SectionUsage { content, encoding, bytes })
            .collect();
        let additions = Additions { has_checked_rows: true, usage, ..self.additions };
        Ok((self.section.finish(output, Kind::RowIndex)?, additions))
    }
}

/// How many rows the next block takes. `None` if it had better wait for more.
fn next_cut(rows: &[StagedRow<'_>], goal: usize, is_last: bool) -> Option<usize> {
    let mut bytes = 0;
    let is_full = |(at, (key, row)): (usize, &StagedRow<'_>)| {
        bytes += key.bytes.len() + row.len();
        bytes >= goal || at + 1 == MAX_ROWS
    };
    let Some(last) = rows.iter().enumerate().position(is_full) else {
        return Some(rows.len()).filter(|&count| is_last && count > 0);
    };
    // A partition that begins near the end is left to the next block, so that its first rows lie in one.
    let begins_partition =
        |&at: &usize| compare(rows[at - 1].0.partition(), rows[at].0.partition()).is_ne();
    Some((last - last / 3 + 1..=last).rev().find(begins_partition).unwrap_or(last + 1))
}

fn pays(output: &mut Output, rows: &[StagedRow<'_>], built: &Built) -> bool {
    let shared = crate::row::common_prefix_len(rows[0].0.bytes, rows[rows.len() - 1].0.bytes);
    let (whole, packed) =
        (bytes_of(rows) + rows.len() * ENTRY_BYTES - rows.len() * shared, built.payload.len());
    if output.format.columns == Columns::Always || 2 * packed <= whole {
        return true;
    }
    let joined = || Vec::from_iter(rows.iter().flat_map(|(key, row)| [key.bytes, row])).concat();
    match output.format.compress.then(|| output.compress(&joined())).flatten() {
        Some(compressed) => packed <= compressed,
        None => 100 * packed <= MOST_PERCENT * whole,
    }
}
