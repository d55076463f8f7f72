//! From text to a syntax tree. Nothing here looks at a database.

pub(super) mod ast;
mod lexer;
mod native;
mod parser;

pub(super) use lexer::is_complete;
pub(super) use native::{native, native_names};
pub(super) use parser::{MAX_STATEMENT_BYTES, Parser};
