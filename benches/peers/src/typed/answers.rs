//! What reads should return. It keeps 16 bytes for each row, so that a large set fits in memory.

use std::hint::black_box;

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::encoding::Encoder;
use super::engine::Store;
use super::set::{Generator, Record, Row};
use crate::contents::Digest;

/// Stands for a sequence of rows, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Check(u64);

impl Check {
    /// The row goes through `black_box`, or the compiler could skip building the unchecked fields.
    pub fn add(&mut self, time: i64, record: &impl Record) {
        self.add_mark(time, black_box(record).mark());
    }

    fn add_mark(&mut self, time: i64, mark: u64) {
        self.0 = self.0.wrapping_mul(31).wrapping_add(time as u64 ^ mark);
    }
}

/// A stretch of one partition.
pub struct Question<'a> {
    pub name: &'a str,
    /// The time of its newest row.
    pub time: i64,
    pub expected: Check,
}

pub struct Answers {
    pub names: Vec<String>,
    turns: usize,
    /// The time and mark of each row, by partition and then by turn.
    marks: Vec<(i64, u64)>,
    sum: f64,
    digest: Digest,
    encoder: Encoder,
}

impl Answers {
    /// Every row of `generator` must then be [noted](Self::note).
    pub fn awaiting<R: Record>(generator: &Generator<R>) -> Self {
        Self {
            names: generator.names.clone(),
            turns: generator.turns,
            marks: vec![(0, 0); generator.names.len() * generator.turns],
            sum: 0.0,
            digest: Digest::default(),
            encoder: Encoder::default(),
        }
    }

    /// For a database that is already loaded.
    pub fn of<R: Record>(generator: Generator<R>) -> Result<Self> {
        let mut answers = Self::awaiting(&generator);
        generator.enumerate().try_for_each(|(number, row)| answers.note(number, &row))?;
        Ok(answers)
    }

    /// `number` is the row's place in the order of writing.
    pub fn note(&mut self, number: usize, row: &Row<impl Record>) -> Result<()> {
        let turn = number / self.names.len();
        self.marks[row.partition * self.turns + turn] = (row.time, row.record.mark());
        self.sum += row.record.summand();
        let (key, value) = self.encoder.row(&self.names[row.partition], row.time, &row.record)?;
        self.digest.add(key, value);
        Ok(())
    }

    pub fn rows(&self) -> usize {
        self.marks.len()
    }

    /// The newest `rows` of a random partition, or all that it has.
    pub fn newest(&self, rows: usize, rng: &mut Rng) -> Question<'_> {
        self.ending_at(self.turns - 1, rows, rng)
    }

    /// It starts late enough to find all its `rows`, if a partition has so many.
    pub fn window(&self, rows: usize, rng: &mut Rng) -> Question<'_> {
        self.ending_at(rng.usize(rows.min(self.turns) - 1..self.turns), rows, rng)
    }

    fn ending_at(&self, turn: usize, rows: usize, rng: &mut Rng) -> Question<'_> {
        let (partition, mut expected) = (rng.usize(..self.names.len()), Check::default());
        let marks = &self.marks[partition * self.turns..][..=turn];
        marks.iter().rev().take(rows).for_each(|&(time, mark)| expected.add_mark(time, mark));
        Question { name: &self.names[partition], time: marks[turn].0, expected }
    }

    /// Engines add in different orders, and so round differently.
    pub fn check_sum(&self, sum: f64) -> Result<()> {
        ensure!((sum - self.sum).abs() <= self.sum * 1e-10, "the sum is {sum}, not {}", self.sum);
        Ok(())
    }

    /// Reads every byte of every row.
    pub fn verify<R: Record>(&self, store: &impl Store<R>) -> Result<()> {
        let (mut found, written) = (Digest::default(), &self.digest);
        store.scan(|key, value| found.add(key, value))?;
        ensure!(found == *written, "the contents are {found:?}, but this set has {written:?}");
        Ok(())
    }
}
