//! Bytes as people save them, turned into UTF-8.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// Drops a byte-order mark, and transcodes UTF-16 that has one. Other bytes pass unchanged, so
/// that the caller can refuse invalid UTF-8 and say where it is.
pub fn to_utf8<R: Read>(input: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

pub fn read_text(input: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    to_utf8(input).read_to_end(&mut bytes).context("cannot read it")?;
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        anyhow!("line {line} is not valid UTF-8; save the file as UTF-8")
    })
}

pub fn read_file(path: &Path) -> Result<String> {
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    read_text(file).with_context(|| path.display().to_string())
}
