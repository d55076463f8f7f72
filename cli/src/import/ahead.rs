//! Reads records on a thread of its own, a little ahead of the one that uses them.

use std::sync::mpsc::{channel, sync_channel};
use std::{mem, panic, thread};

use anyhow::Result;

use super::records::Record;

const BATCH_RECORDS: usize = 512;
const BATCH_BYTES: usize = 256 << 10;

/// Visits each record that `read` hands over, in order. `read` gets a spent one back in its place.
pub fn read_ahead(
    read: impl FnOnce(&mut dyn FnMut(&mut Record) -> Result<()>) -> Result<()> + Send,
    mut visit: impl FnMut(&Record) -> Result<()>,
) -> Result<()> {
    let ((send, batches), (give_back, spent)) = (sync_channel(2), channel::<Vec<Record>>());
    thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let (mut batch, mut spare, mut bytes) = (Vec::new(), Vec::new(), 0);
            let outcome = read(&mut |record| {
                bytes += record.memory_bytes();
                batch.push(mem::replace(record, spare.pop().unwrap_or_default()));
                if batch.len() == BATCH_RECORDS || bytes >= BATCH_BYTES {
                    send.send(mem::take(&mut batch))?;
                    (spare, bytes) = (spent.try_recv().unwrap_or_default(), 0);
                }
                Ok(())
            });
            // The records before an error may have an error of their own, which comes first.
            _ = send.send(batch);
            outcome
        });
        let visited = batches.into_iter().try_for_each(|batch: Vec<Record>| {
            batch.iter().try_for_each(&mut visit)?;
            _ = give_back.send(batch);
            Ok(())
        });
        visited.and(reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
    })
}
