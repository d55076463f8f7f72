//! SSTables: immutable sorted files, with one entry for each row.
//!
//! ```text
//! file:    block* | footer block | footer length u32 | magic
//! block:   head | payload, plain or lz4 | crc u32
//! ```
//!
//! A file has two sections, rows and range tombstones. Each is a sequence of entry blocks under index blocks,
//! which the footer lists. A block of the first holds whole rows, or [columns](columnar).
//! The filter is cut into blocks too, so a read needs only small pieces of
//! a file, and no index or filter has to stay in memory.

mod blob;
mod block;
mod bloom;
mod bytes;
mod cache;
mod columnar;
mod compound;
mod copy;
mod cursor;
mod fence_pointers;
mod fetch;
mod file;
mod footer;
mod frame;
mod hash_index;
mod index_check;
mod info;
mod output;
mod reader;
mod row_writer;
mod salvage;
mod section_writer;
mod verify;
mod wide_rows;
mod writer;

pub use bloom::Filter;
pub(crate) use bytes::Bytes;
pub(crate) use cache::{BlockCache, Reservation};
pub(crate) use columnar::{Content, Form, SectionUsage, Slice, SliceKeys, span, word_of};
pub(crate) use compound::CompoundWriter;
pub(crate) use copy::link_or_copy;
pub(crate) use cursor::SectionCursor;
pub(crate) use file::{Purpose, SsTable};
pub(crate) use frame::decompress;
#[cfg(feature = "lab")]
pub(crate) use hash_index::MIN_ROW_BYTES;
pub use info::FileInfo;
pub(crate) use info::bytes_of;
pub(crate) use output::{Columns, Format};
pub(crate) use salvage::{Contents, members};
pub(crate) use verify::{Corruption, Entry, Keys, Verification, VerifyEvent, verify};
pub(crate) use writer::SsTableWriter;
