//! Gives names to what the files say of their column blocks.

use std::collections::BTreeMap;

use super::{Column, DYNAMIC, Schema};
use crate::row::ColumnId;
use crate::stats::{ColumnStats, sum};
use crate::storage::{Content, SectionUsage};

impl Schema {
    pub(crate) fn column_stats<'a>(
        &self,
        usage: impl Iterator<Item = &'a SectionUsage>,
    ) -> Vec<ColumnStats> {
        let mut contents = BTreeMap::<Content, BTreeMap<&str, u64>>::new();
        for &SectionUsage { content, encoding, bytes } in usage {
            let content = match content {
                Content::Cells(ColumnId::MARKER) => Content::Times,
                Content::Cells(id) if !self.knows(id) => Content::Cells(ColumnId(u32::MAX)),
                other => other,
            };
            let total = contents.entry(content).or_default().entry(encoding.name()).or_default();
            *total = total.saturating_add(bytes);
        }
        let stats = |(content, encodings): (_, BTreeMap<_, _>)| {
            let (&encoding, _) = encodings.iter().max_by_key(|&(_, bytes)| bytes)?;
            Some(ColumnStats {
                name: self.name_of_content(content),
                bytes: sum(encodings.into_values()),
                encoding,
            })
        };
        contents.into_iter().filter_map(stats).collect()
    }

    fn name_of_content(&self, content: Content) -> String {
        let joined = |key: &[Column]| Vec::from_iter(key.iter().map(Column::name)).join(", ");
        match content {
            Content::PartitionKey => joined(self.partition_key()),
            Content::ClusteringKey => joined(self.clustering_key()),
            Content::Cells(DYNAMIC) => "(dynamic)".to_owned(),
            Content::Cells(id) => {
                self.column_with_id(id).map_or("(dropped)", Column::name).to_owned()
            }
            Content::Times => "(times)".to_owned(),
            Content::WholeRows => "(rows)".to_owned(),
        }
    }
}
