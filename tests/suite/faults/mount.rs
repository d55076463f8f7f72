//! File systems of a test's own, in a mount namespace that ends with its process.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use rustix::fs::{FallocateFlags, fallocate};
use tempfile::TempDir;

use super::process::{isolated, machine_allows};

#[derive(Debug, Clone, Copy)]
pub enum FileSystem {
    Tmpfs,
    Ext4,
    Xfs,
    Btrfs,
    /// As it was made by default before 2019.
    XfsWithoutReflinks,
    /// As in a container.
    Overlay(&'static Self),
}

impl FileSystem {
    /// A script that makes one in the file `image`, as small as it can be or nearly.
    fn format(self) -> &'static str {
        match self {
            Self::Tmpfs => "true",
            Self::Ext4 => {
                "truncate -s 48m image && \
                 mkfs.ext4 -q -b 4096 -E lazy_itable_init=0,lazy_journal_init=0 image"
            }
            Self::Xfs => "truncate -s 300m image && mkfs.xfs -q image",
            Self::Btrfs => "truncate -s 128m image && mkfs.btrfs -q image",
            Self::XfsWithoutReflinks => "truncate -s 300m image && mkfs.xfs -q -m reflink=0 image",
            Self::Overlay(upper) => upper.format(),
        }
    }

    /// A script that mounts `image` on `root`. Nothing but a sync commits the journal.
    fn mount(self) -> String {
        let options = match self {
            Self::Tmpfs => "-t tmpfs -o size=24m tmpfs",
            Self::Ext4 | Self::Btrfs => "-o loop,commit=600 image",
            Self::Xfs | Self::XfsWithoutReflinks => "-o loop,nouuid image",
            Self::Overlay(upper) => {
                let layers = "lowerdir=lower,upperdir=root/upper,workdir=root/work";
                let overlay = format!("mount -t overlay -o {layers} overlay root");
                return format!(
                    "{} && mkdir lower root/upper root/work && {overlay}",
                    upper.mount()
                );
            }
        };
        format!("mkdir root && mount {options} root")
    }

    /// Runs `test` on a new one, or says why this machine cannot.
    pub fn run(self, test: impl FnOnce(Mount)) {
        let allowed = {
            let scratch = tempfile::tempdir().unwrap();
            let script = format!("cd \"$0\" && {} && {}", self.format(), self.mount());
            machine_allows(&[
                "unshare",
                "-m",
                "sh",
                "-c",
                &script,
                scratch.path().to_str().unwrap(),
            ])
        };
        if allowed {
            isolated(&["unshare", "-m"], || test(Mount::new(self, self.format())));
        }
    }
}

pub struct Mount {
    kind: FileSystem,
    scratch: TempDir,
}

impl Mount {
    fn new(kind: FileSystem, make_image: &str) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let script = format!("{make_image} && {}", kind.mount());
        let output = Command::new("sh").args(["-c", &script]).current_dir(&scratch).output();
        assert!(output.as_ref().unwrap().status.success(), "{output:?}");
        Self { kind, scratch }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join("root").join(name)
    }

    /// What the drive holds now, without the page cache. Nothing may be writing to it.
    pub fn after_power_cut(&self) -> Self {
        let image = self.scratch.path().join("image");
        Self::new(self.kind, &format!("cp --sparse=always '{}' image", image.display()))
    }

    /// Takes all the space that is left, until the result is dropped.
    pub fn fill(&self) -> Ballast {
        let ballast = Ballast(self.path("ballast"));
        // Space that was set aside for unsynced data comes free once that is written.
        (0..2).for_each(|_| ballast.top_up());
        ballast
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // This also frees the loop device.
        for _ in 0..=u8::from(matches!(self.kind, FileSystem::Overlay(_))) {
            _ = Command::new("umount").arg("--lazy").arg(self.path("")).status();
        }
    }
}

#[must_use]
pub struct Ballast(PathBuf);

impl Ballast {
    pub fn top_up(&self) {
        let mut file = File::options().append(true).create(true).open(&self.0).unwrap();
        for bytes in (12..=24).rev().map(|power| 1 << power) {
            let end = || file.metadata().unwrap().len();
            while fallocate(&file, FallocateFlags::empty(), end(), bytes).is_ok() {}
        }
        while file.write_all(&[1; 4096]).is_ok() {}
        _ = rustix::fs::syncfs(&file);
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        let directory = File::open(self.0.parent().unwrap()).unwrap();
        fs::remove_file(&self.0).unwrap();
        // Some file systems free the space only with their next commit.
        rustix::fs::syncfs(directory).unwrap();
    }
}
