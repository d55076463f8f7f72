//! One client's requests, from its greeting on. It knows no socket: bytes come in, and go to an outlet.
//!
//! Writes and reads by key are answered in turn, on the caller's thread. What may take long goes to a
//! worker pool, so that the requests behind it, heartbeats among them, do not wait.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::client::Client;
use super::events::Subscription;
use super::memory::{Loan, OWN_BYTES};
use super::protocol::{
    Arrival, Batch, Code, Envelope, Frame, Inbox, KEPT_BYTES, Parameters, ProtocolError, Reading,
    Request, Response, Source, Values,
};
use super::replies::Replies;
use super::settings::LEAST_REQUEST_BYTES;
use super::statements::{PreparedRevisions, Statement};
use super::task::{Task, Work};
use super::traces::Begun;
use super::worker_pool::{Full, PoolLimits, WorkerPool};
use crate::cql::Param;
use crate::cql::remote::{FIRST_KEYSPACE, Nature};

/// What a connection's lengthy requests may hold in all.
const MAX_WAITING_BYTES: usize = 16 << 20;
/// Statements with `IF` that a batch may have as text. The plan of each holds every column of its table.
const MAX_UNPREPARED_IFS: usize = 1000;
/// Requests before a client has logged in. So few answers fit any socket's buffer, so it cannot hold
/// its place by not reading them.
const MAX_GREETINGS: usize = 16;

/// How far a connection has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// It is one too many, and its first request is refused.
    Unwanted,
    Greeting,
    LoggingIn,
    Ready,
    Ended,
}

pub(super) struct ProtocolSession {
    client: Arc<Client>,
    pub stage: Stage,
    pub pool: Arc<WorkerPool>,
    keyspace: Arc<str>,
    may_compress: bool,
    /// The requests before it was ready.
    greetings: usize,
    told: PreparedRevisions,
    subscription: Option<Arc<Subscription>>,
    replies: Replies,
    /// For a large request, from its first bytes until it is answered.
    inbox_loan: Loan,
}

impl ProtocolSession {
    /// `threads` is how many lengthy requests may run at once.
    pub fn new(client: Arc<Client>, stage: Stage, threads: usize) -> Self {
        let jobs = client.node.settings.max_in_flight;
        Self {
            replies: Replies::new(&client),
            inbox_loan: client.node.memory.loan(KEPT_BYTES),
            client,
            stage,
            pool: WorkerPool::new(PoolLimits { threads, jobs, bytes: MAX_WAITING_BYTES }),
            keyspace: FIRST_KEYSPACE.into(),
            may_compress: false,
            greetings: 0,
            told: PreparedRevisions::default(),
            subscription: None,
        }
    }

    /// Answers each whole frame in `inbox`, and returns whether there was one.
    pub fn on_bytes(&mut self, inbox: &mut Inbox) -> io::Result<bool> {
        let mut has_heard = false;
        while self.stage != Stage::Ended
            && let Some(arrival) = inbox.next(self.max_bytes())
        {
            has_heard = true;
            self.greetings += usize::from(self.stage != Stage::Ready);
            self.take(arrival);
            if self.replies.is_full() {
                self.replies.send(&self.client)?;
            }
        }
        inbox.tidy();
        if has_heard {
            self.inbox_loan.give_back();
        }
        if !self.inbox_loan.covers(inbox.tail().len())
            && let Some(stream) = inbox.discard_unfinished()
        {
            self.inbox_loan.give_back();
            Envelope::plain(stream).refuse(ProtocolError::out_of_memory(), self.replies.ready());
        }
        self.replies.send(&self.client).map(|()| has_heard)
    }

    /// Tells the client why the connection ends.
    pub fn dismiss(&mut self, why: &str) -> io::Result<()> {
        tracing::info!("{why}");
        Envelope::plain(0).refuse(ProtocolError::new(Code::Server, why), self.replies.ready());
        self.stage = Stage::Ended;
        self.replies.send(&self.client)
    }

    fn max_bytes(&self) -> usize {
        match self.stage {
            Stage::Ready => self.client.node.settings.max_request_bytes,
            _ => LEAST_REQUEST_BYTES,
        }
    }

    #[inline]
    fn take(&mut self, arrival: Arrival<'_>) {
        let (stream, refusal) = match arrival {
            Arrival::Frame(frame) => match self.answer(&frame) {
                Ok(()) => return,
                Err(refusal) => (frame.stream, refusal),
            },
            Arrival::TooLarge { stream, bytes } => {
                (stream, ProtocolError::too_large(bytes, self.max_bytes()))
            }
            Arrival::OtherVersion { stream, version } => {
                tracing::debug!(version, "refused a version of the protocol");
                self.stage = Stage::Ended;
                return Envelope::plain(stream).refuse_version(version, self.replies.ready());
            }
        };
        if self.stage != Stage::Ready {
            tracing::info!("refused the connection: {}", refusal.message());
            self.stage = Stage::Ended;
        }
        Envelope::plain(stream).refuse(refusal, self.replies.ready());
    }

    #[inline]
    fn answer(&mut self, frame: &Frame<'_>) -> Result<(), ProtocolError> {
        if !self.inbox_loan.covers(frame.unpacked_len().min(self.max_bytes())) {
            return Err(ProtocolError::out_of_memory());
        }
        let body = frame.unpack(self.max_bytes())?;
        let to = Envelope { may_compress: self.may_compress, ..Envelope::plain(frame.stream) };
        // A value that is bound by name is copied for each of its markers, and the copies come out of this.
        let mut room = self.max_bytes();
        let (work, timestamp) = match (self.stage, Request::parse(frame, &body)?) {
            (Stage::Ready, Request::Run(source, parameters)) => {
                (self.one(source, &parameters, &mut room)?, parameters.timestamp)
            }
            (Stage::Ready, Request::Batch(batch)) => (self.batch(&batch)?, batch.timestamp),
            (Stage::Ready, Request::Prepare(text)) => return self.prepare(text, to),
            (_, request) => {
                let response = self.converse(request)?;
                self.reply(to, &response);
                return Ok(());
            }
        };
        let trace = frame.is_traced().then(|| Begun::now(&self.client.node.db).map(Box::new));
        let bytes = body.len().max(self.max_bytes() - room);
        self.run(Task { work, timestamp, trace: trace.transpose()? }, to, bytes)
    }

    fn reply(&mut self, to: Envelope, response: &Response<'_>) {
        to.put(self.replies.ready(), |out| Ok(response.put(out)));
    }

    /// All that is not about a statement.
    fn converse(&mut self, request: Request<'_>) -> Result<Response<'static>, ProtocolError> {
        let node = &self.client.node;
        match (self.stage, request) {
            (Stage::Unwanted, _) => {
                let most = node.settings.max_connections;
                let why = format_args!("the server is at its limit of {most} connections");
                Err(ProtocolError::new(Code::Overloaded, why))
            }
            _ if self.greetings > MAX_GREETINGS => {
                Err(ProtocolError::protocol("too many requests before logging in"))
            }
            (_, Request::Options) => Ok(Response::Supported),
            (Stage::Greeting, Request::Startup(options)) => self.start(&options),
            (Stage::LoggingIn, Request::Login(token)) => {
                let user = node
                    .authenticator
                    .as_ref()
                    .and_then(|authenticator| authenticator.admit(token));
                let wrong =
                    || ProtocolError::new(Code::Credentials, "the name or the password is wrong");
                let user = user.ok_or_else(wrong)?;
                tracing::debug!(user, "logged in");
                self.stage = Stage::Ready;
                Ok(Response::AuthSuccess)
            }
            (Stage::Ready, Request::Register(kinds)) => {
                // With one node, the topology and its status never change.
                if kinds.contains(&"SCHEMA_CHANGE") && self.subscription.is_none() {
                    let sink = self.client.sink.clone();
                    self.subscription = Some(node.subscribers.subscribe(&node.db, sink));
                }
                Ok(Response::Ready)
            }
            (Stage::Greeting, _) => Err(ProtocolError::protocol("expected STARTUP or OPTIONS")),
            (Stage::LoggingIn, _) => Err(ProtocolError::protocol("expected a name and a password")),
            _ => Err(ProtocolError::protocol("the connection has started already")),
        }
    }

    fn start(&mut self, options: &[(&str, &str)]) -> Result<Response<'static>, ProtocolError> {
        // Drivers name any CQL_VERSION from 3.0.0 to 4.0.0, and mean the same by it.
        let compression = options.iter().find(|(name, _)| *name == "COMPRESSION");
        self.may_compress = match compression.map(|(_, value)| value) {
            None => false,
            Some(name) if name.eq_ignore_ascii_case("lz4") => true,
            Some(_) => return Err(ProtocolError::protocol("the only COMPRESSION is lz4")),
        };
        let (stage, response) = match self.client.node.authenticator {
            Some(_) => (Stage::LoggingIn, Response::Authenticate),
            None => (Stage::Ready, Response::Ready),
        };
        self.stage = stage;
        Ok(response)
    }

    fn prepare(&mut self, text: &str, to: Envelope) -> Result<(), ProtocolError> {
        let node = &self.client.node;
        let (id, one) = node.statements.prepare(&node.db, &self.keyspace, text, &mut self.told)?;
        let (markers, columns) = (&one.markers, one.columns.as_ref());
        self.reply(to, &Response::Prepared { id: &id, markers, columns });
        Ok(())
    }

    #[inline]
    fn bind(
        &self,
        source: Source<'_>,
        values: Values<'_>,
        reading: Reading,
        room: &mut usize,
    ) -> Result<(Arc<Statement>, Vec<Param>), ProtocolError> {
        let node = &self.client.node;
        let statement = match source {
            Source::Text(text) => Arc::new(Statement::new(&node.db, &self.keyspace, text)?),
            Source::Prepared(id) => node.statements.find(&node.db, id, &self.told, reading)?,
        };
        let params = values.bind(statement.checked.markers(), room)?;
        Ok((statement, params))
    }

    #[inline]
    fn one(
        &self,
        source: Source<'_>,
        parameters: &Parameters<'_>,
        room: &mut usize,
    ) -> Result<Work, ProtocolError> {
        let (statement, params) = self.bind(source, parameters.values, parameters.reading, room)?;
        let paging_state = parameters.paging_state.map(<[u8]>::to_vec);
        Ok(Work::One { statement, params, page_size: parameters.page_size, paging_state })
    }

    /// Each part is looked at before the next is planned, since a plan is far larger than its text.
    fn batch(&self, Batch { kind, parts, .. }: &Batch<'_>) -> Result<Work, ProtocolError> {
        let mut unprepared_ifs = 0;
        let bind = |&(source, values): &(Source<'_>, Values<'_>)| {
            // A batch's values have no names, and so need no room.
            let (statement, params) = self.bind(source, values, Reading::AsSent, &mut 0)?;
            if !statement.checked.is_single_write() {
                return Err(ProtocolError::invalid("a batch holds only INSERT, UPDATE and DELETE"));
            }
            if statement.checked.is_conditional() && matches!(source, Source::Text(_)) {
                unprepared_ifs += 1;
            }
            match unprepared_ifs {
                ..=MAX_UNPREPARED_IFS => Ok((statement, params)),
                _ => Err(ProtocolError::invalid(format_args!(
                    "a batch may have {MAX_UNPREPARED_IFS} statements with IF as text: prepare them"
                ))),
            }
        };
        Ok(Work::Batch(*kind, parts.iter().map(bind).collect::<Result<_, _>>()?))
    }

    #[inline]
    fn run(&mut self, task: Task, to: Envelope, bytes: usize) -> Result<(), ProtocolError> {
        let client = &self.client;
        match (task.nature(), &task.work) {
            (Nature::Write, _) => self.replies.write(task, client, to),
            (Nature::BriefRead, _) => self.replies.read(task, client, to),
            (Nature::Move, Work::One { statement, .. }) => {
                let keyspace = statement.checked.destination()?;
                self.reply(to, &Response::Keyspace(&keyspace));
                self.keyspace = keyspace;
            }
            _ => return self.set_aside(task, to, bytes),
        }
        Ok(())
    }

    /// Leaves a lengthy task to the worker pool, where it counts as `bytes`.
    fn set_aside(&self, task: Task, to: Envelope, bytes: usize) -> Result<(), ProtocolError> {
        let client = self.client.clone();
        let mut waiting = client.node.memory.loan(0);
        if !waiting.covers(bytes + size_of::<Task>()) {
            return Err(ProtocolError::out_of_memory());
        }
        let job = move || {
            let (mut frame, mut loan) = (Vec::new(), client.node.memory.loan(OWN_BYTES));
            let answered =
                catch_unwind(AssertUnwindSafe(|| task.answer(&client, to, &mut frame, &mut loan)));
            drop(waiting);
            if answered.is_err() || client.sink.send(&frame).is_err() {
                client.abandon();
            }
        };
        self.pool.push(bytes, job).map_err(|Full| {
            let (most, mib) = (self.client.node.settings.max_in_flight, MAX_WAITING_BYTES >> 20);
            let why = format_args!(
                "the connection is at its limit of {most} lengthy requests in flight, or {mib} MiB"
            );
            ProtocolError::new(Code::Overloaded, why)
        })
    }
}
