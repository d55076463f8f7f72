//! The `widerow` program.

fn main() {}
