//! From text to a syntax tree. Nothing here looks at a database.

pub(super) mod ast;
mod lexer;
mod parser;

pub(super) use lexer::is_complete;
pub(super) use parser::{MAX_STATEMENT_BYTES, Parser};
