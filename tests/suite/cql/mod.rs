//! CQL through `Db::execute`, and values as text.

mod bulk;
mod derived;
mod keys;
mod language;
mod model;
mod numbers;
mod options;
mod prepared;
mod queries;
mod tables;
mod values;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use widerow::ErrorKind::{self, *};
use widerow::cql::{ResultRow, Script};
use widerow::{Clock, Db, Options, Row, Table, Type, Value, quote_name};

/// Seconds since 1970.
struct ManualClock(AtomicU64);

impl Clock for ManualClock {
    fn now(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(self.0.load(Relaxed))
    }
}

struct Session {
    db: Db,
    clock: Arc<ManualClock>,
    directory: TempDir,
}

impl Session {
    #[track_caller]
    fn after(script: &str) -> Self {
        let clock = Arc::new(ManualClock(1_800_000_000.into()));
        let session = Self::open(TempDir::new().unwrap(), clock);
        session.run(script);
        session
    }

    /// Rows `(k, a, b)` for `k` in 1..=2 and `a`, `b` in 1..=3, where `v` spells the three.
    fn with_grid(order: &str) -> Self {
        let session = Self::after(&format!(
            "CREATE TABLE grid (k int, a int, b int, v int, PRIMARY KEY (k, a, b))
             WITH CLUSTERING ORDER BY ({order})"
        ));
        for (k, a, b) in (0..18).map(|n| (n / 9 + 1, n / 3 % 3 + 1, n % 3 + 1)) {
            session
                .run(&format!("INSERT INTO grid (k, a, b, v) VALUES ({k}, {a}, {b}, {k}{a}{b})"));
        }
        session
    }

    fn open(directory: TempDir, clock: Arc<ManualClock>) -> Self {
        let db = Options::new().clock(clock.clone()).open(directory.path()).unwrap();
        Self { db, clock, directory }
    }

    fn reopened(self) -> Self {
        self.db.close().unwrap();
        drop(self.db);
        Self::open(self.directory, self.clock)
    }

    fn wait(&self, seconds: u64) {
        self.clock.0.fetch_add(seconds, Relaxed);
    }

    #[track_caller]
    fn run(&self, script: &str) {
        for statement in Script::parse(script).unwrap().statements() {
            assert_eq!(self.db.session().run(&statement).unwrap().count(), 0);
        }
    }

    #[track_caller]
    fn json(&self, query: &str) -> Vec<String> {
        self.db.execute(query).unwrap().map(|row| row.unwrap().to_json()).collect()
    }

    /// The result, with commas between values and spaces between rows.
    #[track_caller]
    fn rows(&self, query: &str) -> String {
        let line = |row: ResultRow| {
            let values = row.iter().map(|(_, value)| value.map_or("null".into(), Value::to_string));
            values.collect::<Vec<_>>().join(",")
        };
        self.db.execute(query).unwrap().map(|row| line(row.unwrap())).collect::<Vec<_>>().join(" ")
    }

    fn grid(&self, clauses: &str) -> String {
        self.rows(&format!("SELECT v FROM grid {clauses}"))
    }

    #[track_caller]
    fn refuses(&self, kind: ErrorKind, cases: &[(&str, &str)]) {
        for (statement, reason) in cases {
            let error = self.db.execute(statement).expect_err(statement);
            let message = error.to_string();
            assert!(message.starts_with("line ") && message.contains(reason), "{message}");
            assert_eq!(error.kind(), kind, "{message}");
        }
    }
}
