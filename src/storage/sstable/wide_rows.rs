//! Keeps wide rows in the cache, piece by piece. A read of a few cells then neither checks nor walks the rest, and no
//! entry is too large for the cache.

use std::sync::Arc;

use std::sync::atomic::Ordering::Relaxed;

use super::SsTable;
use super::cache::Cached;
use super::frame::Kind;
use crate::row::{Anchored, KeyHash, Pieces};

/// Rows and pieces are cached under numbers that no block's offset reaches.
const ROWS: u64 = 1 << 63;
const PIECES: u64 = 1 << 62;

pub(super) struct WideRow {
    pub key: Vec<u8>,
    head: Vec<u8>,
    first_piece: u64,
    pieces: usize,
}

pub(crate) struct CachedRow<'a> {
    file: &'a SsTable,
    row: Arc<WideRow>,
}

impl Pieces for CachedRow<'_> {
    type Piece = Arc<[u8]>;

    fn head(&self) -> &[u8] {
        &self.row.head
    }

    fn count(&self) -> usize {
        self.row.pieces
    }

    fn piece(&self, number: usize) -> Option<Arc<[u8]>> {
        let key = (self.file.info.number, self.row.first_piece + number as u64);
        match self.file.cache.blocks.get(&key)? {
            Cached::Block(_, piece) => Some(piece),
            _ => None,
        }
    }
}

impl SsTable {
    pub fn cached_row(&self, key: &[u8], hash: KeyHash) -> Option<CachedRow<'_>> {
        (self.cached_pieces.load(Relaxed) > 0).then_some(())?;
        match self.cache.blocks.get(&(self.info.number, ROWS | hash.0))? {
            Cached::WideRow(row) if row.key == key => Some(CachedRow { file: self, row }),
            _ => None,
        }
    }

    pub fn cache_row(&self, key: &[u8], hash: KeyHash, row: &Anchored<'_>) {
        let (file, pieces) = (self.info.number, row.count());
        let first_piece = PIECES + self.cached_pieces.fetch_add(pieces as u64, Relaxed);
        for (number, piece) in
            (first_piece..).zip((0..pieces).map_while(|number| row.piece(number)))
        {
            self.cache.blocks.insert((file, number), Cached::Block(Kind::Rows, piece.into()));
        }
        let row = WideRow { key: key.to_vec(), head: row.head().to_vec(), first_piece, pieces };
        self.cache.blocks.insert((file, ROWS | hash.0), Cached::WideRow(row.into()));
    }
}
