//! SSTables: immutable sorted files, with one entry for each row.
//!
//! ```text
//! file:    block* | layout block | layout length u32 | magic
//! block:   head | payload, plain or lz4 | crc u32
//! ```
//!
//! A file has two sections, rows and spans. Each is a sequence of entry blocks under index blocks,
//! which the layout lists. The filter is cut into blocks too, so a read needs only small pieces of
//! a file, and no index or filter has to stay in memory.

mod audit;
mod block;
mod bytes;
mod cache;
mod copy;
mod cursor;
mod filter;
mod frame;
mod huge_pages;
mod info;
mod layout;
mod outline;
mod reader;
mod redeem;
mod shortcuts;
mod signposts;
mod survey;
mod writer;

pub(crate) use audit::{Audit, Entry, Flaw, Keys, Sight, audit};
pub(crate) use bytes::Bytes;
pub(crate) use cache::{Loan, Shelf};
pub(crate) use copy::{Shared, link_or_copy_checked};
pub(crate) use cursor::SectionCursor;
pub use filter::Filter;
pub use info::FileInfo;
pub(crate) use reader::{Purpose, SsTable};
pub(crate) use writer::{Format, SsTableWriter};
