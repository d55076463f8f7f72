//! widerow, on its defaults and through the calls that its README shows.

use std::path::Path;

use anyhow::{Context, Result, bail};
use widerow::{ColumnBatch, Db, Options, Table, Value};

use super::{Client, Store};
use crate::typed::encoding::Encoder;
use crate::typed::set::Record;

pub struct Widerow<R> {
    table: Table<String, i64, R>,
    db: Db,
}

impl<R: Record> Widerow<R> {
    fn cql_sum(&self) -> Result<f64> {
        let mut rows = self.db.execute(&format!("SELECT sum({}) AS total FROM race", R::SUMMED))?;
        match rows.next().context("the sum returned no row")??.get("total") {
            Some(&Value::Double(sum)) => Ok(sum),
            Some(&Value::BigInt(sum)) => Ok(sum as f64),
            other => bail!("the sum is {other:?}, not a number"),
        }
    }
}

impl<R: Record> Store<R> for Widerow<R> {
    const CQL_SUM: Option<fn(&Self) -> Result<f64>> = Some(Self::cql_sum);

    fn open(directory: &Path, setup: &str) -> Result<Self> {
        let db = Options::new().mapped_reads(setup != "unmapped").open(directory)?;
        let table = db.table("race").partition_key("name").clustering_key_desc("at").open()?;
        Ok(Self { table, db })
    }

    fn settle(&self) -> Result<()> {
        Ok(self.db.settle()?)
    }

    /// A compaction by hand is no default, so reads meet the files as the load left them.
    fn prepare_for_reads(&self) -> Result<()> {
        Ok(())
    }

    fn client(&self) -> impl Client<R> {
        self
    }

    fn sum(&self) -> Result<f64> {
        let (mut scan, mut sum) = (self.table.scan().columns([R::SUMMED])?, 0.0);
        while let Some([values]) = scan.next_batch()?.map(ColumnBatch::columns) {
            sum += match (values.doubles(), values.integers()) {
                (Some(doubles), _) => doubles.iter().sum(),
                (_, Some(integers)) => integers.iter().sum::<i64>() as f64,
                _ => bail!("{} is no column of numbers", R::SUMMED),
            };
        }
        Ok(sum)
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let mut encoder = Encoder::default();
        for row in self.table.scan() {
            let (name, time, record) = row?;
            let (key, value) = encoder.row(&name, time, &record)?;
            visit(key, value);
        }
        Ok(())
    }

    fn close(self) -> Result<()> {
        Ok(self.db.close()?)
    }
}

impl<R: Record> Client<R> for &Widerow<R> {
    fn put(&mut self, name: &str, time: i64, record: &R) -> Result<()> {
        Ok(self.table.put(name, time, record)?)
    }

    fn get(&mut self, name: &str, time: i64) -> Result<Option<R>> {
        Ok(self.table.get(name, time)?)
    }

    fn newest(&mut self, name: &str, limit: usize, mut visit: impl FnMut(i64, R)) -> Result<()> {
        for row in self.table.partition(name).take(limit) {
            let (time, record) = row?;
            visit(time, record);
        }
        Ok(())
    }

    fn window(
        &mut self,
        name: &str,
        time: i64,
        limit: usize,
        mut visit: impl FnMut(i64, R),
    ) -> Result<()> {
        for row in self.table.partition(name).range(..=time).take(limit) {
            let (time, record) = row?;
            visit(time, record);
        }
        Ok(())
    }
}
