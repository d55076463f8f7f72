//! Cuts a query into parts that threads or processes can run apart.

use super::Query;
use super::select::{Grouping, Order};
use crate::cql::call::Call;
use crate::cql::catalog::Catalog;
use crate::cql::expr::Env;
use crate::cql::split::Split;
use crate::error::{Error, Result};
use crate::row::KeyRange;

impl Query {
    pub(in crate::cql) fn split(
        &self,
        call: Call<'_>,
        catalog: &Catalog,
        split_bytes: u64,
    ) -> Result<Vec<Split>> {
        let spans_partitions = matches!(self.grouping, Grouping::All)
            || self.limit.is_some()
            || !matches!(self.order, Order::Stored);
        if spans_partitions {
            return Err(Error::invalid(
                "a query with a LIMIT, an order across partitions or an aggregate without GROUP BY \
                 cannot be split",
            ));
        }
        let cuts = match self.scans() {
            true => self.read_state(call, catalog)?.split_points(split_bytes)?,
            false => Vec::new(),
        };
        let starts = [Vec::new()].into_iter().chain(cuts.clone());
        let ends = cuts.into_iter().map(Some).chain([None]);
        Ok(starts.zip(ends).map(|(start, end)| Split { start, end }).collect())
    }

    /// Whether it reads a range of partitions, which neither keys nor an index name.
    pub(super) fn scans(&self) -> bool {
        !self.access_path.names_partitions && self.access_path.indexes.is_empty()
    }

    pub(in crate::cql) fn names_partitions(&self) -> bool {
        self.access_path.names_partitions
    }

    /// The partitions that its tokens and its split leave.
    pub(super) fn stretch(&self, call: Call<'_>, env: Env<'_>) -> Result<KeyRange> {
        let mut range = self.restrictions.token_range(env)?;
        call.split.into_iter().for_each(|part| range.narrow(part.start.clone(), part.end.clone()));
        Ok(range)
    }
}
