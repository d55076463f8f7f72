//! Results in an order that is not the table's. Each row ends in the values that it is sorted
//! by, which are cut off here.

use std::cmp::Ordering;

use super::results::Results;
use crate::cql::expr::Measure;
use crate::cql::rows::{Source, Trace, Values};
use crate::error::Result;
use crate::row::Direction;
use crate::schema::Column;
use crate::value::Value;

/// Merges the results of several partitions. Among equals, the earlier partition comes first.
pub(super) struct Merged {
    partitions: Vec<Results>,
    columns: Vec<Column>,
    direction: Direction,
    /// The next row of each partition, with the first to come at the end.
    heads: Vec<(Values, usize)>,
    /// The partitions that have no row in `heads` and may have more.
    behind: Vec<usize>,
    limit: usize,
}

impl Merged {
    pub(super) fn new(
        partitions: Vec<Results>,
        columns: Vec<Column>,
        direction: Direction,
        limit: usize,
    ) -> Self {
        let behind = (0..partitions.len()).collect();
        Self { partitions, columns, direction, heads: Vec::new(), behind, limit }
    }

    fn compare(&self, one: &Values, other: &Values) -> Ordering {
        let Self { columns, direction, .. } = self;
        let start = one.len() - columns.len();
        let pairs = columns.iter().zip(one[start..].iter().zip(&other[start..]));
        let mut orders = pairs.map(|(column, pair)| match pair {
            (Some(one), Some(other)) if column.is_descending() => {
                column.order().compare(other, one)
            }
            (Some(one), Some(other)) => column.order().compare(one, other),
            (one, other) => one.is_some().cmp(&other.is_some()),
        });
        let order = orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal);
        if *direction == Direction::Backward { order.reverse() } else { order }
    }
}

impl Source for Merged {
    fn next(&mut self) -> Result<Option<Values>> {
        if self.limit == 0 {
            return Ok(None);
        }
        self.limit -= 1;
        while let Some(partition) = self.behind.pop() {
            if let Some(row) = self.partitions[partition].next()? {
                let place = self.heads.partition_point(|(head, from)| {
                    self.compare(head, &row).then(from.cmp(&partition)).is_gt()
                });
                self.heads.insert(place, (row, partition));
            }
        }
        Ok(self.heads.pop().map(|(mut row, partition)| {
            self.behind.push(partition);
            row.truncate(row.len() - self.columns.len());
            row
        }))
    }

    fn count(&self, trace: &mut Trace) {
        self.partitions.iter().for_each(|partition| partition.count(trace));
    }
}

/// The `limit` rows whose vectors are most like `target`, exactly: every row is compared.
pub(super) fn nearest(
    rows: &mut Results,
    measure: Measure,
    target: &Value,
    limit: usize,
) -> Result<Vec<Values>> {
    // A target that nothing can be compared with is refused.
    measure.between(target, target)?;
    let mut best: Vec<(f32, Values)> = Vec::new();
    while let Some(mut row) = rows.next()? {
        let Some(vector) = row.pop().flatten() else {
            continue;
        };
        // A vector of zeros has no direction, and so is near to none.
        if let Ok(likeness) = measure.between(&vector, target)
            && !likeness.is_nan()
        {
            best.insert(best.partition_point(|(other, _)| *other >= likeness), (likeness, row));
            best.truncate(limit);
        }
    }
    Ok(best.into_iter().map(|(_, row)| row).collect())
}
