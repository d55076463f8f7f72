//! The server, as its clients meet it. `tests/clients` has the real drivers.

mod access;
mod durability;
mod limits;
mod paging;
mod statements;

use tempfile::TempDir;
use widerow::Db;
use widerow::server::{Server, Settings};

use crate::client::{Client, unplugged};

/// A database and its server, on loopback.
struct Served {
    server: Server,
    db: Db,
    _directory: TempDir,
}

impl Served {
    fn new(settings: Settings) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let db = Db::open(directory.path()).unwrap();
        db.execute("CREATE TABLE t (p int, c int, v blob, PRIMARY KEY (p, c))").unwrap();
        Self { server: settings.serve(&db, "127.0.0.1:0").unwrap(), db, _directory: directory }
    }

    /// Puts rows with so many bytes each into the partition 0 of `t`.
    fn filled(self, rows: i32, bytes: usize) -> Self {
        let insert = self.db.prepare("INSERT INTO t (p, c, v) VALUES (0, ?, ?)").unwrap();
        (0..rows).for_each(|c| drop(insert.execute((c, vec![7_u8; bytes])).unwrap()));
        self
    }

    fn client(&self) -> Client {
        Client::connect(self.server.address())
    }
}
