//! Typed rows on an engine of plain ordered keys. All peers share this code, so none encodes better.

use std::path::Path;

use anyhow::Result;

use super::{Client, Store};
use crate::typed::encoding::{Encoder, time_in};
use crate::typed::set::Record;

/// As [`Store`], for bytes.
pub trait Peer: Sized {
    fn setups() -> Vec<&'static str>;

    fn open(directory: &Path, setup: &str) -> Result<Self>;

    fn settle(&self) -> Result<()>;

    fn prepare_for_reads(&self) -> Result<()>;

    fn client(&self) -> impl PeerClient;

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()>;

    /// Most engines close when they are dropped.
    fn close(self) -> Result<()> {
        Ok(())
    }
}

/// As [`Client`], for bytes. It lends them without a copy where the engine can.
pub trait PeerClient {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    fn get<T>(&mut self, key: &[u8], inspect: impl FnOnce(&[u8]) -> T) -> Result<Option<T>>;

    /// Visits at most `limit` rows, from `start` up to but without `end`.
    fn range(
        &mut self,
        start: &[u8],
        end: &[u8],
        limit: usize,
        visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()>;
}

pub struct Encoded<P>(P);

impl<R: Record, P: Peer> Store<R> for Encoded<P> {
    fn open(directory: &Path, setup: &str) -> Result<Self> {
        P::open(directory, setup).map(Self)
    }

    fn settle(&self) -> Result<()> {
        self.0.settle()
    }

    fn prepare_for_reads(&self) -> Result<()> {
        self.0.prepare_for_reads()
    }

    fn client(&self) -> impl Client<R> {
        EncodingClient { peer: self.0.client(), encoder: Encoder::default() }
    }

    fn sum(&self) -> Result<f64> {
        let mut sum = 0.0;
        // The check of the sum fails on a value that holds no number.
        self.0.scan(|_, value| sum += R::summand_in(value).unwrap_or(f64::NAN))?;
        Ok(sum)
    }

    fn scan(&self, visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.0.scan(visit)
    }

    fn close(self) -> Result<()> {
        self.0.close()
    }
}

struct EncodingClient<C> {
    peer: C,
    encoder: Encoder,
}

impl<R: Record, C: PeerClient> Client<R> for EncodingClient<C> {
    fn put(&mut self, name: &str, time: i64, record: &R) -> Result<()> {
        let (key, value) = self.encoder.row(name, time, record)?;
        self.peer.put(key, value)
    }

    fn get(&mut self, name: &str, time: i64) -> Result<Option<R>> {
        let key = self.encoder.key(name, time);
        Ok(self.peer.get(key, |value| postcard::from_bytes(value))?.transpose()?)
    }

    fn window(
        &mut self,
        name: &str,
        time: i64,
        limit: usize,
        mut visit: impl FnMut(i64, R),
    ) -> Result<()> {
        let (start, end) = self.encoder.bounds(name, time);
        self.peer.range(start, end, limit, |key, value| {
            visit(time_in(key)?, postcard::from_bytes(value)?);
            Ok(())
        })
    }
}
