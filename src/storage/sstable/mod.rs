//! SSTables: immutable sorted files, with one entry for each row.
//!
//! ```text
//! file:    block* | footer block | footer length u32 | magic
//! block:   head | payload, plain or lz4 | crc u32
//! ```
//!
//! A file has two sections, rows and range tombstones. Each is a sequence of entry blocks under index blocks,
//! which the footer lists. The filter is cut into blocks too, so a read needs only small pieces of
//! a file, and no index or filter has to stay in memory.

mod blob;
mod block;
mod bloom;
mod bytes;
mod cache;
mod copy;
mod cursor;
mod fence_pointers;
mod footer;
mod frame;
mod hash_index;
mod index_check;
mod info;
mod reader;
mod salvage;
mod verify;
mod writer;

pub use bloom::Filter;
pub(crate) use bytes::Bytes;
pub(crate) use cache::{BlockCache, Reservation};
pub(crate) use copy::link_or_copy;
pub(crate) use cursor::SectionCursor;
pub use info::FileInfo;
pub(crate) use info::bytes_of;
pub(crate) use reader::{Purpose, SsTable};
pub(crate) use verify::{Corruption, Entry, Keys, Verification, VerifyEvent, verify};
pub(crate) use writer::{Format, SsTableWriter};
