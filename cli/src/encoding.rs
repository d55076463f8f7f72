//! Bytes as people save them, turned into UTF-8.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// Drops a byte-order mark, and transcodes UTF-16 that has one. Other bytes pass unchanged, so
/// that the caller can refuse invalid UTF-8 and say where it is.
pub fn to_utf8<R: Read>(input: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}
