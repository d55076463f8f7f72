//! What a database's files are called.

use std::ffi::OsStr;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Names a log segment or an SSTable. A number that the manifest has listed is never used again.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct FileNumber(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileName {
    Lock,
    Manifest,
    ManifestDraft,
    /// A copy of the manifest.
    Mirror,
    MirrorDraft,
    /// What a writer tells other processes between two changes of the manifest.
    Status,
    /// Marks a backup until its manifest is in place.
    UnfinishedBackup,
    Log(FileNumber),
    SsTable(FileNumber),
    /// A load's sorted rows, in the instant between the making of the file and the removal of its name.
    Spill(FileNumber),
    /// A file of the lab's B-tree, and so no part of a database.
    #[cfg(feature = "lab")]
    BTree(&'static str),
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lock => f.write_str("widerow.lock"),
            Self::Manifest => f.write_str("widerow.manifest"),
            Self::ManifestDraft => f.write_str("widerow.manifest.new"),
            Self::Mirror => f.write_str("widerow.manifest.copy"),
            Self::MirrorDraft => f.write_str("widerow.manifest.copy.new"),
            Self::Status => f.write_str("widerow.status"),
            Self::UnfinishedBackup => f.write_str("widerow.unfinished"),
            Self::Log(number) => write!(f, "{:06}.log", number.0),
            Self::SsTable(number) => write!(f, "{:06}.sst", number.0),
            Self::Spill(number) => write!(f, "{:06}.spill", number.0),
            #[cfg(feature = "lab")]
            Self::BTree(part) => write!(f, "btree.{part}"),
        }
    }
}

impl FileName {
    /// `None` for a file that we would not have written.
    pub fn parse(name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        let number = FileNumber(name.split('.').next()?.parse().unwrap_or(0));
        [Self::Lock, Self::Manifest, Self::ManifestDraft, Self::Mirror, Self::MirrorDraft]
            .into_iter()
            .chain([Self::Status, Self::UnfinishedBackup])
            .chain([Self::Log, Self::SsTable, Self::Spill].map(|name| name(number)))
            .find(|candidate| candidate.to_string() == name)
    }

    /// That of a log segment or an SSTable.
    pub fn number(self) -> Option<FileNumber> {
        match self {
            Self::Log(number) | Self::SsTable(number) => Some(number),
            _ => None,
        }
    }
}
