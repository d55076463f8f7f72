//! A manifest, for people.

use super::Page;
use super::rows::{RowFormatter, instant, stamped};
use crate::admin::manifests::Known;
use crate::admin::text::{counted, name};
use crate::error::Error;
use crate::schema::{Column, Schema};
use crate::storage::raw::manifest::{ManifestState, TableMeta};
use crate::vfs::{FileName, SalvageReader};

impl<E: From<Error>> Page<'_, E> {
    pub(super) fn catalog(&mut self, known: &Known, remains: &SalvageReader) -> Result<(), E> {
        let ManifestState { flushed, durable, last_stamp, time, last_file, .. } = known.catalog;
        self.head(format_args!("{}: a manifest", known.source), remains, None)?;
        self.line(format_args!(
            "commits: in SSTables up to {}, durable up to {}",
            flushed.0, durable.0
        ))?;
        self.line(format_args!("latest: file {}, {}", last_file.0, stamped(last_stamp)))?;
        self.line(format_args!(
            "time: {}, trusted up to {}",
            instant(time.now),
            instant(time.trusted)
        ))?;
        for segment in &known.catalog.segments {
            let file = FileName::Log(segment.number);
            self.line(format_args!("log: {file}, {}", counted(segment.bytes, "byte")))?;
        }
        for ((id, table), schema) in known.catalog.tables.iter().zip(known.schemas.values()) {
            self.line(format_args!("table {} (#{})", name(&table.name), id.0))?;
            self.definition(table, schema)?;
            self.runs(table, schema)?;
        }
        Ok(())
    }

    fn definition(&mut self, table: &TableMeta, schema: &Schema) -> Result<(), E> {
        let order = if schema.keys.token_order { ", in token order" } else { "" };
        self.line(format_args!("  partition key: {}{order}", list(schema.partition_key())))?;
        self.line(format_args!("  clustering key: {}", list(schema.clustering_key())))?;
        let columns = if schema.is_dynamic() { "any".to_owned() } else { list(schema.columns()) };
        self.line(format_args!("  columns: {columns}"))?;
        let (settings, strategy) = (&table.settings, &table.settings.strategy);
        self.line(format_args!(
            "  strategy: {} {:?}, compression: {:?}, filter: {:?}",
            name(&strategy.name),
            strategy.parameters,
            settings.compression,
            settings.filter
        ))?;
        if let Some(bytes) = settings.apart_bytes {
            self.line(format_args!(
                "  rows are kept apart from {}",
                counted(bytes.into(), "byte")
            ))?;
        }
        if let Some(ttl) = schema.default_ttl {
            self.line(format_args!("  default time to live: {ttl:?}"))?;
        }
        if let Some(grace) = settings.grace {
            self.line(format_args!("  grace for callers' timestamps: {grace:?}"))?;
        }
        match table.truncated.0 {
            0 => Ok(()),
            commit => self.line(format_args!("  truncated after commit {commit}")),
        }
    }

    fn runs(&mut self, table: &TableMeta, schema: &Schema) -> Result<(), E> {
        let runs = table.runs.iter().map(|run| (format!("run on level {}", run.level), &run.files));
        let apart = Some(&table.blob_files).filter(|files| !files.is_empty());
        for (title, files) in runs.chain(apart.map(|files| ("blob files".to_owned(), files))) {
            self.line(format_args!("  {title}"))?;
            for file in files {
                let offset = file.compound.map(|place| format!(" at offset {}", place.offset));
                self.line(format_args!(
                    "    {}{}: {}, {}, {}, {}",
                    file.file_name(),
                    offset.unwrap_or_default(),
                    counted(file.bytes, "byte"),
                    counted(file.rows, "row"),
                    counted(file.tombstones, "tombstone"),
                    RowFormatter(Some(schema)).keys(&file.start, &file.end)
                ))?;
            }
        }
        Ok(())
    }
}

fn list(columns: &[Column]) -> String {
    let describe = |column: &Column| {
        let order = if column.is_descending() {
            " desc"
        } else if column.is_static() {
            " static"
        } else {
            ""
        };
        format!("{} {}{order}", name(column.name()), column.codec)
    };
    let columns: Vec<_> = columns.iter().map(describe).collect();
    if columns.is_empty() { "none".to_owned() } else { columns.join(", ") }
}
