//! The manifest: one file that names every other, and so makes each change of files atomic.
//!
//! ```text
//! magic | format version u32 | the catalog, in postcard | crc u32
//! ```
//!
//! Each change writes the whole of it anew and renames that into place. It is small beside the files
//! that a change concerns, and it has no tail that could be torn: any flaw in it is damage.

mod catalog;

pub(crate) use catalog::{Catalog, Settings, StrategySpec, TableEntry};
pub use catalog::{Compression, Run};

use crate::codec::Decoder;
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::vfs::{Directory, FileName};

const MAGIC: [u8; 8] = *b"widerow\n";
/// Covers every file of a database. The manifest's first and last fields stay as they are in all
/// versions, so that any release can tell a newer format from damage.
const FORMAT_VERSION: u32 = 1;

/// The catalog, and the size of its file.
pub(crate) fn read(directory: &Directory) -> Result<(Catalog, u64)> {
    let file = directory.open(FileName::Manifest)?;
    let bytes = file.read_at(0, file.len()? as usize)?;
    let (version, body) =
        unwrap(&bytes).map_err(|_| file.corruption(0, "it fails its checksum"))?;
    if version > FORMAT_VERSION {
        let path = directory.path().display();
        let message = format!(
            "{path} has format version {version}, and this widerow reads up to {FORMAT_VERSION}: upgrade widerow"
        );
        return Err(Error::new(ErrorKind::NewerFormat, message));
    }
    let catalog = postcard::from_bytes(body).map_err(|cause| file.corruption(0, cause))?;
    Ok((catalog, bytes.len() as u64))
}

fn unwrap(bytes: &[u8]) -> Result<(u32, &[u8]), Malformed> {
    let (covered, crc) = bytes.split_last_chunk().ok_or(Malformed)?;
    let mut input = Decoder(covered);
    if crc32fast::hash(covered) != u32::from_le_bytes(*crc) || input.array()? != MAGIC {
        return Err(Malformed);
    }
    Ok((input.u32()?, input.0))
}

/// A manifest that is durable under another name, and changes nothing until it is published.
pub(crate) struct Draft<'a> {
    directory: &'a Directory,
    pub bytes: u64,
}

impl<'a> Draft<'a> {
    /// Also makes the names of all new files durable, before the manifest can refer to them.
    pub fn write(directory: &'a Directory, catalog: &Catalog) -> Result<Self> {
        let head = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(catalog, head)
            .map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        bytes.extend_from_slice(&crc32fast::hash(&bytes).to_le_bytes());
        let file = directory.create(FileName::ManifestDraft)?;
        file.write_at(0, &bytes)?;
        file.sync()?;
        directory.sync()?;
        Ok(Self { directory, bytes: bytes.len() as u64 })
    }

    /// After an error, the next open may find either this manifest or the one before.
    pub fn publish(&self) -> Result<()> {
        self.directory.rename(FileName::ManifestDraft, FileName::Manifest)?;
        self.directory.sync()
    }
}
