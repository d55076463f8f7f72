//! From text to a syntax tree. Nothing here looks at a database.

pub(super) mod ast;
mod lexer;
mod names;
mod parser;

pub use names::quote_name;
pub(super) use parser::Parser;
