//! What a trial costs in disk and memory, as the kernel counts it and not as the engine does.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use procfs::process::Process;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Footprint {
    /// The space allocated to the open database, logs included.
    pub disk_bytes: u64,
    /// The pages that the process has dirtied, by `write` or through a mapping.
    pub bytes_written: u64,
    /// The peak resident size. It includes mapped files, though not the page cache behind `read`.
    pub peak_memory_bytes: u64,
    /// The resident size without mapped files, at the end.
    pub anonymous_memory_bytes: u64,
}

impl Footprint {
    /// Of this process so far, with its database in `directory`.
    pub fn measure(directory: &Path) -> Result<Self> {
        let process = Process::myself()?;
        let status = process.status()?;
        Ok(Self {
            disk_bytes: allocated_bytes(directory)?,
            bytes_written: process.io()?.write_bytes,
            peak_memory_bytes: status.vmhwm.context("the kernel reports no VmHWM")? * 1024,
            anonymous_memory_bytes: status.rssanon.context("the kernel reports no RssAnon")? * 1024,
        })
    }
}

/// What this process has fetched from the disk so far, with the kernel's read-ahead.
pub fn bytes_read() -> Result<u64> {
    Ok(Process::myself()?.io()?.read_bytes)
}

pub fn allocated_bytes(directory: &Path) -> Result<u64> {
    let mut bytes = 0;
    for entry in WalkDir::new(directory) {
        match entry.and_then(|entry| entry.metadata()) {
            Ok(metadata) => bytes += metadata.blocks() * 512,
            // A settled engine may still be deleting obsolete files.
            Err(error) if error.io_error().is_some_and(|io| io.kind() == ErrorKind::NotFound) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(bytes)
}
