//! Just enough of Cassandra's native protocol, version 4, to send statements to a node on loopback.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use widerow::Type;

use crate::answer::Answer;

const STARTUP: u8 = 0x01;
const QUERY: u8 = 0x07;
const ERROR: u8 = 0x00;
const HAS_WARNINGS: u8 = 0x08;
const ROWS: i32 = 2;

pub struct Node(TcpStream);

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
                        len.parse().expect(&vector),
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

    fn rows(&mut self) -> Answer {
        let (flags, count) = (self.int(), self.int());
        let table = |body: &mut Self| drop((body.string(), body.string()));
        let has_one_table = flags & 1 != 0;
        has_one_table.then(|| table(self));
        let columns = (0..count).map(|_| {
            (!has_one_table).then(|| table(self));
            (self.string(), self.value_type())
        });
        let columns: Vec<_> = columns.collect();
        let rows = (0..self.int()).map(|_| (0..count).map(|_| self.bytes()).collect());
        Answer::of_bytes(&columns, rows.collect())
    }

    fn error(&mut self) -> Answer {
        let class = match self.int() {
            0x1400 => "function",
            0x2000 => "syntax",
            0x2100 => "unauthorized",
            0x2200 => "invalid",
            0x2300 => "configuration",
            0x2400 => "exists",
            0x1300 => "unready",
            _ => "server",
        };
        Answer::Error(class, self.string())
    }
}

impl Node {
    /// The node whose port is in `WIDEROW_CASSANDRA_PORT`.
    pub fn connect() -> Self {
        let port = std::env::var("WIDEROW_CASSANDRA_PORT").expect("WIDEROW_CASSANDRA_PORT");
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port.parse().unwrap())).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(Duration::from_mins(2))).unwrap();
        let mut node = Self(stream);
        node.exchange(STARTUP, b"\0\x01\0\x0bCQL_VERSION\0\x053.0.0");
        node
    }

    fn exchange(&mut self, opcode: u8, body: &[u8]) -> ([u8; 9], Vec<u8>) {
        let len = u32::try_from(body.len()).unwrap().to_be_bytes();
        self.0.write_all(&[&[4, 0, 0, 0, opcode], &len[..], body].concat()).unwrap();
        let mut header = [0; 9];
        self.0.read_exact(&mut header).unwrap();
        let mut body = vec![0; Body(&header[5..]).int() as usize];
        self.0.read_exact(&mut body).unwrap();
        (header, body)
    }

    fn ask_once(&mut self, statement: &str) -> Answer {
        let len = u32::try_from(statement.len()).unwrap().to_be_bytes();
        let at_one_with_no_flags = [0, 1, 0];
        let ([_, flags, _, _, opcode, ..], body) =
            self.exchange(QUERY, &[&len[..], statement.as_bytes(), &at_one_with_no_flags].concat());
        let mut body = Body(&body);
        if flags & HAS_WARNINGS != 0 {
            (0..body.short()).for_each(|_| drop(body.string()));
        }
        match opcode {
            ERROR => body.error(),
            _ if body.int() == ROWS => body.rows(),
            _ => Answer::Done,
        }
    }

    /// Cassandra builds an index in the background, and fails to read from it until then.
    pub fn ask(&mut self, statement: &str) -> Answer {
        for _ in 0..200 {
            match self.ask_once(statement) {
                Answer::Error("unready", message) if message.contains("INDEX_NOT_AVAILABLE") => {
                    pause()
                }
                answer => return answer,
            }
        }
        panic!("the index is never ready for {statement}");
    }

    /// It builds views in the background too, and meanwhile reads what they have so far.
    pub fn await_view(&mut self, keyspace: &str, view: &str) {
        let query = format!(
            "SELECT * FROM system.built_views WHERE keyspace_name = '{keyspace}' AND view_name = '{view}'"
        );
        let is_built = (0..1000).any(|_| {
            pause();
            matches!(self.ask(&query), Answer::Rows(_, rows) if !rows.is_empty())
        });
        assert!(is_built, "the view {view} is never built");
    }
}

fn pause() {
    std::thread::sleep(Duration::from_millis(25));
}
