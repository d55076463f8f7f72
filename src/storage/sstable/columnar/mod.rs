//! Column blocks: rows taken apart, so that like values lie together and pack well.
//!
//! The kernel needs no types for that. Cells are numbered, and each encoding is exact on the bytes, so a wrong
//! guess costs only space. Each file here rests on the one before: `packed` has numbers of one width,
//! `integers` any sequence of them, `values` byte strings, `keys` their search, and `layout` the sections of a block.

mod builder;
mod cursor;
mod encoder;
mod integer_encoder;
mod integers;
mod keys;
mod layout;
mod packed;
mod section;
mod slice;
mod symbol_encoder;
mod symbols;
#[cfg(test)]
mod tests;
mod values;

pub(super) use builder::{Built, StagedRow, build, text_of};
pub(super) use cursor::{ColumnCursor, Origin, Source};
pub(super) use layout::MAX_ROWS;
pub(crate) use layout::{Content, SectionUsage};
pub(crate) use slice::{Slice, SliceKeys};
pub(super) use symbol_encoder::SymbolEncoder;
pub(super) use symbols::Symbols;
pub(crate) use values::{Encoding, Form, span, word_of};
