//! Lets a row expire whole when a write names only some of its cells.

use super::encoding::{HAS_EXPIRY, UNSETTLED};
use super::{Cell, LiveRow, MergedRow, Slot, State, StoredRow, WriteKind};
use crate::error::Malformed;
use crate::time::Millis;

impl WriteKind {
    /// The kind of a fresh row, if the expiry of its cells or of others depends on what is stored.
    #[inline]
    pub fn unsettled_in(fresh: &[u8]) -> Option<Self> {
        let flags = *fresh.first()?;
        let second = if flags & HAS_EXPIRY == 0 { Self::EditOfSoleValue } else { Self::BriefEdit };
        let kinds = [Self::Edit, second, Self::PartialPut];
        kinds.into_iter().find(|kind| kind.flags() == flags & UNSETTLED)
    }

    #[inline(always)]
    pub(super) fn flags(self) -> u8 {
        let number = match self {
            Self::Update | Self::Replace | Self::Delete => 0,
            Self::Edit => 1,
            Self::BriefEdit | Self::EditOfSoleValue => 2,
            Self::PartialPut => 3,
        };
        number << UNSETTLED.trailing_zeros()
    }

    /// What a row that has just been stamped becomes on top of `old`. `None` if it stays as it is.
    pub fn settle(self, stamped: &[u8], old: LiveRow<'_>) -> Result<Option<Vec<u8>>, Malformed> {
        let (head, mut new) = (StoredRow::parse(stamped)?, MergedRow::of([stamped])?);
        let Some(&own) = new.cells.iter().find(|cell| cell.state == State::Written) else {
            return Ok(None);
        };
        let marker = old.cell(Slot::MARKER)?;
        let has_changed = match self {
            Self::PartialPut => carry_along(&mut new, own, marker, old)?,
            Self::BriefEdit => inherit(&mut new, own, marker.filter(|marker| marker.end < own.end)),
            // Release 0.1 put a sole value without a marker, even one that expires.
            Self::EditOfSoleValue if marker.is_none() => {
                inherit(&mut new, own, old.cell(own.slot)?)
            }
            _ => inherit(&mut new, own, marker),
        };
        Ok(has_changed.then(|| new.encoded_as_written(head.written())))
    }
}

fn inherit(new: &mut MergedRow<'_>, own: Cell<'_>, from: Option<Cell<'_>>) -> bool {
    let Some(Cell { end, .. }) = from.filter(|from| from.end != own.end) else { return false };
    let values = new.cells.iter_mut().filter(|cell| cell.state == State::Written);
    values.for_each(|cell| cell.end = end);
    true
}

/// Writes the cells that a put keeps again, with its expiry. One that was given a shorter life of its own
/// stays as it is.
fn carry_along<'a>(
    new: &mut MergedRow<'a>,
    own: Cell<'a>,
    marker: Option<Cell<'a>>,
    old: LiveRow<'a>,
) -> Result<bool, Malformed> {
    if marker.is_some_and(|marker| marker.stamp >= own.stamp) {
        return Ok(false);
    }
    let (named, mut cells) = (new.cells.len(), old.cells());
    let old_end = marker.map_or(Millis::NEVER, |marker| marker.end);
    while let Some(cell) = cells.next()? {
        let is_kept =
            new.cells[..named].binary_search_by_key(&cell.slot, |cell| cell.slot).is_err();
        let moves = cell.end > own.end || cell.end == old_end && old_end != own.end;
        if is_kept && moves && cell.stamp < own.stamp {
            new.cells.push(Cell { stamp: own.stamp, end: own.end, ..cell });
        }
    }
    new.cells.sort_by_key(|cell| cell.slot);
    Ok(new.cells.len() > named)
}
