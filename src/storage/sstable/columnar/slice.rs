//! Neighbouring rows of a block that all live, read column by column.

use std::ops::Range;

use super::cursor::{Buffers, ColumnCursor};
use super::keys::Numbers;
use super::layout::*;
use super::values::Form;
use crate::error::Result;
use crate::row::{ColumnId, Direction, RawCell, RowKey, just_after};
use crate::time::Millis;

/// Each method gives its rows in the order of their keys.
pub(crate) struct Slice<'c, 'a> {
    cursor: &'c mut ColumnCursor<'a>,
    rows: Range<usize>,
}

/// The keys of a slice.
#[derive(Default)]
pub(crate) struct SliceKeys {
    heap: Vec<u8>,
    /// The rows of each partition, and the place of its key in the heap.
    partitions: Vec<(Range<usize>, Range<usize>)>,
    /// A clustering key is the prefix, which lies in the heap, and what the row's word stands for.
    prefix: Range<usize>,
    form: Form,
    words: Vec<u64>,
    /// The key that was asked for last, the rows that share its partition, and the length of that.
    key: Vec<u8>,
    shared_by: Range<usize>,
    partition_len: usize,
}

impl SliceKeys {
    #[inline(always)]
    pub fn key(&mut self, row: usize) -> RowKey<'_> {
        if !self.shared_by.contains(&row) {
            self.begin_partition(row);
        }
        self.key.truncate(self.partition_len + self.prefix.len());
        self.form.put(self.words[row], &self.heap, &mut self.key);
        RowKey { bytes: &self.key, partition_len: self.partition_len }
    }

    fn begin_partition(&mut self, row: usize) {
        let (rows, key) =
            self.partitions[self.partitions.partition_point(|(rows, _)| rows.end <= row)].clone();
        (self.shared_by, self.partition_len) = (rows, key.len());
        self.heap[key].clone_into(&mut self.key);
        self.key.extend_from_slice(&self.heap[self.prefix.clone()]);
    }

    /// The key of each partition, and its rows.
    pub fn partitions(&self) -> impl Iterator<Item = (RowKey<'_>, Range<usize>)> {
        let key = |place: &Range<usize>| RowKey {
            bytes: &self.heap[place.clone()],
            partition_len: place.len(),
        };
        self.partitions.iter().map(move |(rows, place)| (key(place), rows.clone()))
    }

    /// If the clustering keys have one length, that, and the last eight bytes of each as a number.
    pub fn numbers(&self) -> Option<(usize, &[u64])> {
        match self.form {
            Form::Fixed(width) if width == 8 || self.prefix.is_empty() => {
                Some((self.prefix.len() + usize::from(width), &self.words))
            }
            _ => None,
        }
    }
}

impl<'a> ColumnCursor<'a> {
    /// Up to `most` rows from `row` on, short of `limit`, of which the block alone tells that they live at `now`.
    pub fn slice(
        &mut self,
        row: usize,
        direction: Direction,
        limit: Option<&[u8]>,
        most: usize,
        now: Millis,
    ) -> Result<Option<Slice<'_, 'a>>> {
        if now >= self.first_expiry && !planted!(SlicePassesExpiry) {
            return Ok(None);
        }
        let mut room = match (direction, limit) {
            (Direction::Forward, None) => self.len() - row,
            (Direction::Backward, None) => row + 1,
            (Direction::Forward, Some(limit)) => self.search(limit)?.0.saturating_sub(row),
            (Direction::Backward, Some(limit)) => {
                (row + 1).saturating_sub(self.search(&just_after(limit))?.0)
            }
        };
        // The merge has put `row` itself first, even if it lies at the limit.
        room = room.clamp(1, most);
        let last = self.buffers.section_count - 1;
        if last >= FIRST_COLUMN && self.buffers.sections[last].header.is_empty() {
            self.load(last)?;
            let (odd, block) = (&self.buffers.sections[last], &self.buffers.block);
            let at = |step| if direction == Direction::Forward { row + step } else { row - step };
            room = (0..room).take_while(|&step| !odd.has(block, at(step))).count();
        }
        let rows =
            if direction == Direction::Forward { row..row + room } else { row + 1 - room..row + 1 };
        Ok((room > 0).then_some(Slice { cursor: self, rows }))
    }
}

impl Slice<'_, '_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Fills `words` for a column's values, and adds to `heap` what they lead to. They come without gaps. If
    /// some rows lack one, `nulls` is given a flag for each row, after as many as there are `earlier_rows`. Returns their form and their number, or `None` if there are none.
    #[inline]
    pub fn read(
        &mut self,
        column: ColumnId,
        words: &mut [u64],
        heap: &mut Vec<u8>,
        (nulls, earlier_rows): (&mut Vec<bool>, usize),
    ) -> Result<Option<(Form, usize)>> {
        let buffers = &*self.cursor.buffers;
        let holds_it = |&number: &usize| {
            let section = &buffers.sections[number];
            section.flags & HAS_VALUES != 0
                && RawCell::column_of(&buffers.block[section.header.clone()]) == Some(column)
        };
        // Columns are numbered from 2, and mostly follow the marker without a gap.
        let likely = (FIRST_COLUMN + column.0 as usize - 1).min(buffers.section_count);
        let Some(number) =
            (likely..buffers.section_count).chain(FIRST_COLUMN..likely).find(holds_it)
        else {
            return Ok(None);
        };
        self.cursor.load(number)?;
        let (section, block) = (&self.cursor.buffers.sections[number], &self.cursor.buffers.block);
        let start = section.rank(block, self.rows.start);
        let count = section.rank(block, self.rows.end) - start;
        if count == 0 {
            return Ok(None);
        }
        if count < self.len() {
            nulls.resize(earlier_rows, false);
            nulls.extend(self.rows.clone().map(|row| !section.has(block, row)));
        }
        let form = self.cursor.values(number).decode(start, &mut words[..count], heap);
        Ok(Some((form.map_err(|_| self.cursor.malformed())?, count)))
    }

    /// Whether each row of the block has a value in one column that `counts`.
    pub fn all_have(&self, counts: impl Fn(ColumnId) -> bool) -> bool {
        let Buffers { block, sections, section_count, .. } = &*self.cursor.buffers;
        let mut dense = sections[FIRST_COLUMN..*section_count]
            .iter()
            .filter(|own| own.flags & (HAS_VALUES | IS_SPARSE) == HAS_VALUES);
        dense.any(|own| RawCell::column_of(&block[own.header.clone()]).is_some_and(&counts))
    }

    pub fn read_keys(&mut self, keys: &mut SliceKeys) -> Result<()> {
        let SliceKeys { heap, partitions, prefix, form, words, shared_by, .. } = keys;
        let Range { start, end } = self.rows;
        heap.clear();
        partitions.clear();
        *shared_by = 0..0;
        let (mut number, mut rows) = self.cursor.partition_of(start)?;
        rows.start = start;
        loop {
            let from = heap.len();
            self.cursor.put_value(PARTITION_KEYS, number, heap)?;
            partitions.push((rows.start - start..rows.end.min(end) - start, from..heap.len()));
            if rows.end >= end {
                break;
            }
            number += 1;
            rows = self.cursor.rows_of(number)?;
        }

        self.cursor.load(CLUSTERING_KEYS)?;
        let values = self.cursor.values(CLUSTERING_KEYS);
        words.resize(end - start, 0);
        *prefix = heap.len()..heap.len();
        let read = Numbers::of(values).and_then(|numbers| {
            let Some(numbers) = numbers else { return values.decode(start, words, heap) };
            heap.extend_from_slice(numbers.prefix);
            prefix.end = heap.len();
            numbers.integers.decode(start, words);
            Ok(Form::Fixed(numbers.width))
        });
        read.map(|read| *form = read).map_err(|_| self.cursor.malformed())
    }
}
