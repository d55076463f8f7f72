//! What clients ask for. A consistency level is read and ignored: there is one copy.

use std::collections::HashMap;

use super::frame::Frame;
use super::notation::{Body, Parsed};
use super::refusal::ProtocolError;
use super::types::marker_type;
use crate::cql::Param;
use crate::cql::remote::BatchKind;
use crate::value::{Field, Value};

const HAS_VALUES: u8 = 0x01;
const SKIPS_METADATA: u8 = 0x02;
const HAS_PAGE_SIZE: u8 = 0x04;
const HAS_BOOKMARK: u8 = 0x08;
const HAS_SERIAL_CONSISTENCY: u8 = 0x10;
const HAS_TIMESTAMP: u8 = 0x20;
const HAS_NAMES: u8 = 0x40;

const NULL: i32 = -1;
const UNSET: i32 = -2;

// No `Debug`: one of them holds a password.
pub(crate) enum Request<'a> {
    Startup(Vec<(&'a str, &'a str)>),
    Options,
    Login(&'a [u8]),
    Register(Vec<&'a str>),
    Prepare(&'a str),
    Run(Source<'a>, Parameters<'a>),
    Batch(Batch<'a>),
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Text(&'a str),
    Prepared(&'a [u8]),
}

pub(crate) struct Parameters<'a> {
    pub values: Values<'a>,
    pub reading: Reading,
    pub page_size: Option<usize>,
    pub paging_state: Option<&'a [u8]>,
    pub timestamp: Option<i64>,
}

/// By which columns a client reads a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    AsSent,
    /// It has asked to skip the metadata, and may ignore what is sent all the same.
    AsPrepared,
}

pub(crate) struct Batch<'a> {
    pub kind: BatchKind,
    pub parts: Vec<(Source<'a>, Values<'a>)>,
    pub timestamp: Option<i64>,
}

/// Values as they were sent. Only their markers tell their types.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    count: usize,
    are_named: bool,
    body: Body<'a>,
}

impl<'a> Request<'a> {
    /// `body` is that of `frame`, unpacked.
    #[inline]
    pub fn parse(frame: &Frame<'_>, body: &'a [u8]) -> Parsed<Self> {
        let body = &mut Body(body);
        frame.skip_payload(body)?;
        Ok(match frame.opcode {
            0x01 => Self::Startup(body.list(|body| Ok((body.string()?, body.string()?)))?),
            0x05 => Self::Options,
            0x07 => Self::Run(Source::Text(body.long_string()?), Parameters::parse(body)?),
            0x09 => Self::Prepare(body.long_string()?),
            0x0a => Self::Run(Source::Prepared(body.short_bytes()?), Parameters::parse(body)?),
            0x0b => Self::Register(body.list(Body::string)?),
            0x0d => Self::Batch(Batch::parse(body)?),
            0x0f => Self::Login(body.bytes()?.unwrap_or_default()),
            other => {
                return Err(ProtocolError::protocol(format!("no request has the opcode {other}")));
            }
        })
    }
}

/// The flags, after the consistency.
#[inline]
fn flags(body: &mut Body<'_>) -> Parsed<u8> {
    let _consistency = body.short()?;
    body.byte()
}

/// The client's timestamp, after the serial consistency.
#[inline]
fn timestamp(body: &mut Body<'_>, flags: u8) -> Parsed<Option<i64>> {
    if flags & HAS_SERIAL_CONSISTENCY != 0 {
        body.short()?;
    }
    (flags & HAS_TIMESTAMP != 0).then(|| body.long()).transpose()
}

impl<'a> Parameters<'a> {
    #[inline]
    fn parse(body: &mut Body<'a>) -> Parsed<Self> {
        let flags = flags(body)?;
        let count = if flags & HAS_VALUES != 0 { body.short()? } else { 0 };
        let values = Values { count, are_named: flags & HAS_NAMES != 0, body: *body }.pass(body)?;
        let page_size = if flags & HAS_PAGE_SIZE != 0 { body.int()? } else { 0 };
        let paging_state = if flags & HAS_BOOKMARK != 0 { body.bytes()? } else { None };
        Ok(Self {
            values,
            reading: if flags & SKIPS_METADATA != 0 {
                Reading::AsPrepared
            } else {
                Reading::AsSent
            },
            page_size: usize::try_from(page_size).ok().filter(|&rows| rows > 0),
            paging_state: paging_state.filter(|bytes| !bytes.is_empty()),
            timestamp: timestamp(body, flags)?,
        })
    }
}

impl<'a> Batch<'a> {
    fn parse(body: &mut Body<'a>) -> Parsed<Self> {
        let kind = match body.byte()? {
            0 => BatchKind::Logged,
            1 => BatchKind::Unlogged,
            2 => BatchKind::Counter,
            other => return Err(ProtocolError::protocol(format!("no batch is of type {other}"))),
        };
        let parts = body.list(|body| {
            let source = match body.byte()? {
                0 => Source::Text(body.long_string()?),
                1 => Source::Prepared(body.short_bytes()?),
                other => {
                    return Err(ProtocolError::protocol(format!(
                        "no statement is of kind {other}"
                    )));
                }
            };
            let count = body.short()?;
            Ok((source, Values { count, are_named: false, body: *body }.pass(body)?))
        })?;
        let flags = flags(body)?;
        if flags & HAS_NAMES != 0 {
            return Err(ProtocolError::protocol("the values of a batch cannot have names"));
        }
        Ok(Self { kind, parts, timestamp: timestamp(body, flags)? })
    }
}

impl Values<'_> {
    /// Moves `body` past them, and checks their lengths.
    #[inline]
    fn pass(self, body: &mut Body<'_>) -> Parsed<Self> {
        for _ in 0..self.count {
            if self.are_named {
                body.short_bytes()?;
            }
            match body.int()? {
                NULL | UNSET => {}
                len @ 0.. => _ = body.take(len as usize)?,
                len => {
                    return Err(ProtocolError::protocol(format!("no value has the length {len}")));
                }
            }
        }
        Ok(self)
    }

    /// One value for each marker, of its type. Each marker of a name gets a copy of its value, so the
    /// bytes of named values are taken from `room`.
    #[inline]
    pub fn bind(mut self, markers: &[Field], room: &mut usize) -> Parsed<Vec<Param>> {
        if self.are_named {
            return self.bind_by_name(markers, room);
        }
        if self.count != markers.len() {
            let (wanted, given) = (markers.len(), self.count);
            return Err(ProtocolError::invalid(format_args!(
                "the number of bind markers is {wanted}, and that of values {given}"
            )));
        }
        let mut params = Vec::with_capacity(markers.len());
        for marker in markers {
            params.push(param(&mut self.body, marker)?);
        }
        Ok(params)
    }

    fn bind_by_name(mut self, markers: &[Field], room: &mut usize) -> Parsed<Vec<Param>> {
        let mut places = HashMap::new();
        for _ in 0..self.count {
            places.insert(self.body.string()?, self.body);
            self.body.bytes()?;
        }
        let bind = |marker: &Field| {
            let mut place = *places.get(marker.name()).ok_or_else(|| {
                ProtocolError::invalid(format_args!("no value is named {}", marker.name()))
            })?;
            let len = { place }.bytes()?.map_or(0, <[u8]>::len);
            *room = room.checked_sub(len).ok_or_else(|| {
                ProtocolError::invalid(
                    "counted for each marker, the values are over the request's limit",
                )
            })?;
            param(&mut place, marker)
        };
        markers.iter().map(bind).collect()
    }
}

#[inline]
fn param(body: &mut Body<'_>, marker: &Field) -> Parsed<Param> {
    let bytes = match body.int()? {
        UNSET => return Ok(Param::Unset),
        NULL => return Ok(Param::Null),
        len => body.take(len as usize)?,
    };
    match Value::from_bytes(&marker_type(marker.value_type()), bytes) {
        Ok(value) => Ok(Param::Value(value)),
        // Drivers send no bytes for a zero time and the like, and read null back as that.
        Err(_) if bytes.is_empty() => Ok(Param::Null),
        Err(error) => Err(error.within(marker.name()).into()),
    }
}
