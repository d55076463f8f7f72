//! SurrealKV and its set-ups.
//!
//! By default a commit hands its log record to the system, unsynced, and tables have bloom filters.
//! The block cache has the whole of the memory, and memtables come on top of that.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use procfs::process::Process;
use surrealkv::{
    CompactRangeOptions, CompressionType, LSMIterator, Mode, Options, Tree, TreeBuilder,
};
use tokio::runtime::{Builder, Runtime};

use super::peer::{Peer, PeerClient};
use crate::engine::MEMORY_BYTES;

pub struct Surrealkv {
    tree: Tree,
    /// Its tasks log, flush and compact on the calling thread, and only during a `block_on`.
    runtime: Runtime,
}

impl Peer for Surrealkv {
    fn setups() -> Vec<&'static str> {
        vec!["plain", "zstd"]
    }

    fn open(directory: &Path, setup: &str) -> Result<Self> {
        // A commit is handed to a task. Waking another thread for it would cost most of a put.
        let runtime = Builder::new_current_thread().enable_time().build()?;
        let mut options = Options::new();
        if setup == "zstd" {
            let levels = vec![CompressionType::ZstdCompression; options.level_count.into()];
            options = options.with_compression_per_level(levels);
        } else {
            // A read that misses the cache would fetch 64 KiB by default.
            options.block_size = 16 * 1024;
        }
        let builder = TreeBuilder::with_options(options)
            .with_path(directory.to_owned())
            .with_block_cache_capacity(MEMORY_BYTES as u64);
        Ok(Self { tree: runtime.block_on(async { builder.build() })?, runtime })
    }

    /// SurrealKV has neither a call nor a counter for this, so the threads are polled until no other
    /// runs or waits for the disk. All may sleep while one job hands over, hence the several looks.
    fn settle(&self) -> Result<()> {
        const IDLE_LOOKS: u32 = 5;
        let (process, mut idle_looks) = (Process::myself()?, 0);
        while idle_looks < IDLE_LOOKS {
            self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
            let threads = process.tasks()?.flatten().filter_map(|thread| thread.stat().ok());
            let busy = threads.filter(|thread| matches!(thread.state, 'R' | 'D')).count();
            idle_looks = if busy <= 1 { idle_looks + 1 } else { 0 };
        }
        Ok(())
    }

    fn prepare_for_reads(&self) -> Result<()> {
        let _within_runtime = self.runtime.enter();
        Ok(self.tree.compact_range(None, None, &CompactRangeOptions::default())?)
    }

    fn client(&self) -> impl PeerClient {
        self
    }

    fn scan(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        // Names are text, so every key lies between these.
        self.client().range(&[0], &[0xff], usize::MAX, |key, value| {
            visit(key, value);
            Ok(())
        })
    }

    fn close(self) -> Result<()> {
        Ok(self.runtime.block_on(self.tree.close())?)
    }
}

impl PeerClient for &Surrealkv {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let mut transaction = self.tree.begin_with_mode(Mode::WriteOnly)?;
        transaction.set(key, value)?;
        Ok(self.runtime.block_on(transaction.commit())?)
    }

    fn get<T>(&mut self, key: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        Ok(self.tree.begin_with_mode(Mode::ReadOnly)?.get(key)?.map(|value| inspect(&value)))
    }

    fn range(
        &mut self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let transaction = self.tree.begin_with_mode(Mode::ReadOnly)?;
        let mut rows = transaction.range(start, end)?;
        for index in 0..limit {
            if !(if index == 0 { rows.seek_first()? } else { rows.next()? }) {
                break;
            }
            visit(rows.key().user_key(), &rows.value_ref()?)?;
        }
        Ok(())
    }
}
