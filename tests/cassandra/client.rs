//! A client of Cassandra's native protocol, version 4, that can also do what no driver would.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use widerow::sim::Wire;
use widerow::{Db, Type};

pub const PROTOCOL_ERROR: i32 = 0x000a;
pub const BAD_CREDENTIALS: i32 = 0x0100;
pub const OVERLOADED: i32 = 0x1001;
pub const INVALID: i32 = 0x2200;
pub const UNPREPARED: i32 = 0x2500;

/// An opcode and a body.
#[derive(Clone)]
pub struct Request(pub u8, pub Vec<u8>);

/// What a query or an execution is sent with.
#[derive(Default, Clone)]
pub struct With {
    /// Each with its name, or all without.
    pub values: Vec<(&'static str, Vec<u8>)>,
    pub page_size: Option<i32>,
    pub bookmark: Option<Vec<u8>>,
    pub timestamp: Option<i64>,
    pub skips_metadata: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Reply {
    /// `READY`, `SUPPORTED`, `AUTH_SUCCESS`, or a result that holds nothing.
    Done,
    Authenticate,
    Rows(Rows),
    Prepared(Vec<u8>),
    /// The words of a result or an event about the schema.
    Change(String),
    Error(i32, String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rows {
    pub columns: Vec<(String, Type)>,
    pub cells: Vec<Vec<Option<Vec<u8>>>>,
    pub bookmark: Option<Vec<u8>>,
}

fn short(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&u16::try_from(bytes.as_ref().len()).unwrap().to_be_bytes(), bytes.as_ref()].concat()
}

fn long(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&u32::try_from(bytes.as_ref().len()).unwrap().to_be_bytes(), bytes.as_ref()].concat()
}

impl With {
    pub fn values(values: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { values: values.into_iter().map(|one| ("", one.into())).collect(), ..Self::default() }
    }

    pub fn page(rows: i32, bookmark: Option<Vec<u8>>) -> Self {
        Self { page_size: Some(rows), bookmark, ..Self::default() }
    }

    fn bytes(&self) -> Vec<u8> {
        let are_named = self.values.iter().any(|(name, _)| !name.is_empty());
        let mut values = Vec::from(u16::try_from(self.values.len()).unwrap().to_be_bytes());
        for (name, value) in &self.values {
            values.extend([if are_named { short(name) } else { vec![] }, long(value)].concat());
        }
        let parts = [
            (if are_named { 0x41 } else { 0x01 }, Some(values)),
            (0x02, self.skips_metadata.then(Vec::new)),
            (0x04, self.page_size.map(|rows| rows.to_be_bytes().into())),
            (0x08, self.bookmark.as_ref().map(long)),
            (0x20, self.timestamp.map(|micros| micros.to_be_bytes().into())),
        ];
        let flags = parts.iter().filter(|(_, part)| part.is_some()).map(|(flag, _)| flag).sum();
        let at_one = [0, 1, flags];
        at_one.into_iter().chain(parts.into_iter().filter_map(|(_, part)| part).flatten()).collect()
    }
}

impl Request {
    pub fn startup() -> Self {
        Self(0x01, [vec![0, 1], short("CQL_VERSION"), short("3.0.0")].concat())
    }

    pub fn options() -> Self {
        Self(0x05, Vec::new())
    }

    pub fn login(name: &str, password: &str) -> Self {
        Self(0x0f, long(format!("\0{name}\0{password}")))
    }

    pub fn register() -> Self {
        Self(0x0b, [vec![0, 1], short("SCHEMA_CHANGE")].concat())
    }

    pub fn query(text: &str, with: &With) -> Self {
        Self(0x07, [long(text), with.bytes()].concat())
    }

    pub fn prepare(text: &str) -> Self {
        Self(0x09, long(text))
    }

    pub fn execute(id: &[u8], with: &With) -> Self {
        Self(0x0a, [short(id), with.bytes()].concat())
    }

    /// A logged batch of statements that have no markers.
    pub fn batch(statements: &[&str]) -> Self {
        let head = [0].into_iter().chain(u16::try_from(statements.len()).unwrap().to_be_bytes());
        let each = statements.iter().flat_map(|text| [vec![0], long(text), vec![0, 0]].concat());
        Self(0x0d, head.chain(each).chain([0, 1, 0]).collect())
    }

    pub fn frame(&self, stream: i16) -> Vec<u8> {
        [&[4, 0], &stream.to_be_bytes()[..], &[self.0], &long(&self.1)].concat()
    }
}

impl Reply {
    #[track_caller]
    pub fn rows(self) -> Rows {
        let Self::Rows(rows) = self else { panic!("{self:?}") };
        rows
    }

    #[track_caller]
    pub fn is_refusal(&self, code: i32, phrase: &str) {
        let fits = matches!(self, Self::Error(own, text) if *own == code && text.contains(phrase));
        assert!(fits, "{self:?}");
    }
}

struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn short(&mut self) -> usize {
        u16::from_be_bytes(self.0.split_off(..2).unwrap().try_into().unwrap()).into()
    }

    fn int(&mut self) -> i32 {
        i32::from_be_bytes(self.0.split_off(..4).unwrap().try_into().unwrap())
    }

    fn string(&mut self) -> String {
        let len = self.short();
        String::from_utf8_lossy(self.0.split_off(..len).unwrap()).into_owned()
    }

    fn bytes(&mut self) -> Option<Vec<u8>> {
        usize::try_from(self.int()).ok().map(|len| self.0.split_off(..len).unwrap().to_vec())
    }

    /// A user type comes as the tuple that has its bytes.
    fn value_type(&mut self) -> Type {
        use Type::*;
        #[rustfmt::skip]
        let natives = [
            Ascii, BigInt, Blob, Boolean, Counter, Decimal, Double, Float, Int, Text, Timestamp,
            Uuid, Text, Varint, TimeUuid, Inet, Date, Time, SmallInt, TinyInt, Duration,
        ];
        match self.short() {
            0 => match self.string() {
                class if class.ends_with("DurationType") => Duration,
                class if class.ends_with("TimeUUIDType") => TimeUuid,
                vector => {
                    let len = vector.rsplit(',').next().unwrap().trim_matches([' ', ')']);
                    Vector(
                        if vector.contains("Int32") { Int } else { Float }.into(),
                        len.parse().unwrap(),
                    )
                }
            },
            0x20 => List(self.value_type().into()),
            0x21 => Map(self.value_type().into(), self.value_type().into()),
            0x22 => Set(self.value_type().into()),
            0x30 => {
                let _keyspace_and_name = (self.string(), self.string());
                Tuple((0..self.short()).map(|_| (self.string(), self.value_type()).1).collect())
            }
            0x31 => Tuple((0..self.short()).map(|_| self.value_type()).collect()),
            id => natives[id - 1].clone(),
        }
    }

    fn rows(&mut self) -> Rows {
        let (flags, count) = (self.int(), self.int());
        let bookmark = (flags & 2 != 0).then(|| self.bytes()).flatten();
        let table = |body: &mut Self| drop((body.string(), body.string()));
        let has_one_table = flags & 1 != 0;
        has_one_table.then(|| table(self));
        let columns = (0..count).map(|_| {
            (!has_one_table).then(|| table(self));
            (self.string(), self.value_type())
        });
        let columns = columns.collect();
        let cells = (0..self.int()).map(|_| (0..count).map(|_| self.bytes()).collect()).collect();
        assert!(self.0.is_empty());
        Rows { columns, cells, bookmark }
    }

    fn change(&mut self) -> Reply {
        let words = std::iter::from_fn(|| (!self.0.is_empty()).then(|| self.string()));
        Reply::Change(Vec::from_iter(words.filter(|word| word != "SCHEMA_CHANGE")).join(" "))
    }

    fn reply(&mut self, opcode: u8) -> Reply {
        match opcode {
            0x00 => Reply::Error(self.int(), self.string()),
            0x03 => Reply::Authenticate,
            0x08 => match self.int() {
                2 => Reply::Rows(self.rows()),
                4 => Reply::Prepared(self.0[2..][..{ Body(self.0) }.short()].to_vec()),
                5 => self.change(),
                _ => Reply::Done,
            },
            0x0c => self.change(),
            _ => Reply::Done,
        }
    }
}

pub struct Client<S = TcpStream>(pub S);

impl Client {
    /// A connection on which nothing has been said.
    pub fn dial(address: SocketAddr) -> Self {
        assert!(address.ip().is_loopback());
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
        Self(stream)
    }

    pub fn connect(address: SocketAddr) -> Self {
        Self::dial(address).started()
    }
}

impl<S: Read + Write> Client<S> {
    pub fn started(mut self) -> Self {
        assert_eq!(self.ask(&Request::startup()), Reply::Done);
        self
    }

    /// Sends them all at once, on the streams 0, 1 and so on.
    pub fn send(&mut self, requests: &[Request]) -> io::Result<()> {
        let frames = requests.iter().zip(0..).flat_map(|(request, stream)| request.frame(stream));
        self.0.write_all(&Vec::from_iter(frames))
    }

    /// The next reply and its stream, or `None` once the connection has ended.
    pub fn receive(&mut self) -> Option<(i16, Reply)> {
        let mut header = [0; 9];
        if let Err(error) = self.0.read_exact(&mut header) {
            assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "the server is silent");
            return None;
        }
        let [_, flags, high, low, opcode, len @ ..] = header;
        let mut body = vec![0; u32::from_be_bytes(len) as usize];
        self.0.read_exact(&mut body).ok()?;
        let (mut body, has_warnings) = (Body(&body), flags & 0x08 != 0);
        if has_warnings {
            (0..body.short()).for_each(|_| drop(body.string()));
        }
        Some((i16::from_be_bytes([high, low]), body.reply(opcode)))
    }

    pub fn ask(&mut self, request: &Request) -> Reply {
        self.0.write_all(&request.frame(0)).unwrap();
        self.receive().unwrap().1
    }

    pub fn query(&mut self, text: &str) -> Reply {
        self.ask(&Request::query(text, &With::default()))
    }

    #[track_caller]
    pub fn prepare(&mut self, text: &str) -> Vec<u8> {
        match self.ask(&Request::prepare(text)) {
            Reply::Prepared(id) => id,
            other => panic!("{other:?}"),
        }
    }

    /// The rows of all the pages, and the number of pages.
    pub fn query_in_pages(&mut self, text: &str, rows: i32) -> (Reply, usize) {
        let mut all = Rows::default();
        for pages in 1.. {
            let mut page = match self.ask(&Request::query(text, &With::page(rows, all.bookmark))) {
                Reply::Rows(page) => page,
                other => return (other, pages),
            };
            page.cells.splice(..0, all.cells);
            all = page;
            if all.bookmark.is_none() {
                return (Reply::Rows(all), pages);
            }
        }
        unreachable!()
    }
}

/// A connection without a socket. Each write is one arrival.
pub struct Unplugged(Wire, VecDeque<u8>);

pub fn unplugged(db: &Db) -> Client<Unplugged> {
    Client(Unplugged(Wire::new(db).unwrap(), VecDeque::new())).started()
}

impl Read for Unplugged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.read(buffer)
    }
}

impl Write for Unplugged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.extend(self.0.exchange(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
