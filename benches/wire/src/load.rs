//! The workloads, on a timeline for each of 2,000 users. Every answer is checked.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::statement::prepared::PreparedStatement;

const IN_FLIGHT: usize = 256;
const USERS: i64 = 2_000;
const BODY_BYTES: usize = 100;

const SCHEMA: [&str; 2] = [
    "CREATE KEYSPACE race WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}",
    "CREATE TABLE race.events (user bigint, at bigint, kind int, body blob, PRIMARY KEY (user, at))
     WITH CLUSTERING ORDER BY (at DESC)",
];

#[derive(Clone, Copy)]
pub enum Workload {
    Writes,
    PointReads,
    Newest50,
}

impl Workload {
    pub const ALL: [Self; 3] = [Self::Writes, Self::PointReads, Self::Newest50];

    pub fn name(self) -> &'static str {
        ["Writes", "Point reads", "Newest 50"][self as usize]
    }

    pub fn requests(self) -> i64 {
        [150_000, 150_000, 40_000][self as usize]
    }

    fn statement(self) -> &'static str {
        [
            "INSERT INTO race.events (user, at, kind, body) VALUES (?, ?, ?, ?)",
            "SELECT kind, body FROM race.events WHERE user = ? AND at = ?",
            "SELECT at, kind, body FROM race.events WHERE user = ? LIMIT 50",
        ][self as usize]
    }
}

pub struct Client {
    session: Session,
    statements: Vec<PreparedStatement>,
    /// The events are numbered from 0.
    written: Cell<i64>,
}

fn body_of(event: i64) -> [u8; BODY_BYTES] {
    let mut body = [0; BODY_BYTES];
    fastrand::Rng::with_seed(event.cast_unsigned()).fill(&mut body);
    body
}

impl Client {
    pub async fn connect(address: &str) -> Result<Self> {
        let session = SessionBuilder::new().known_node(address).build().await?;
        for statement in SCHEMA {
            session.query_unpaged(statement, ()).await?;
        }
        let statements = Workload::ALL.map(|workload| session.prepare(workload.statement()));
        let statements = try_join_all(statements).await?;
        Ok(Self { session, statements, written: Cell::new(0) })
    }

    /// The time that each request took, in order of length.
    pub async fn run(&self, workload: Workload) -> Result<Vec<Duration>> {
        let (left, times) = (Cell::new(workload.requests()), RefCell::new(Vec::new()));
        let random = RefCell::new(fastrand::Rng::with_seed(self.written.get().cast_unsigned()));
        let caller = async || -> Result<()> {
            while left.replace(left.get() - 1) > 0 {
                let event = match workload {
                    Workload::Writes => self.written.replace(self.written.get() + 1),
                    _ => random.borrow_mut().i64(0..self.written.get()),
                };
                let start = Instant::now();
                self.request(workload, event).await?;
                times.borrow_mut().push(start.elapsed());
            }
            Ok(())
        };
        try_join_all((0..IN_FLIGHT).map(|_| caller())).await?;
        let mut times = times.take();
        times.sort();
        Ok(times)
    }

    async fn request(&self, workload: Workload, event: i64) -> Result<()> {
        let (statement, user) = (&self.statements[workload as usize], event % USERS);
        match workload {
            Workload::Writes => {
                let values = (user, event, 7_i32, &body_of(event)[..]);
                self.session.execute_unpaged(statement, values).await?;
            }
            Workload::PointReads => {
                let result = self.session.execute_unpaged(statement, (user, event)).await?;
                let rows = result.into_rows_result()?;
                ensure!(rows.single_row::<(i32, &[u8])>()? == (7, &body_of(event)), "a wrong row");
            }
            Workload::Newest50 => {
                let result = self.session.execute_unpaged(statement, (user,)).await?;
                let (rows, newest) =
                    (result.into_rows_result()?, self.written.get() - USERS + user);
                ensure!(rows.rows_num() == 50, "not 50 rows");
                for (place, row) in (0..).zip(rows.rows::<(i64, i32, &[u8])>()?) {
                    ensure!(row?.0 == newest - place * USERS, "not the newest rows");
                }
            }
        }
        Ok(())
    }
}
