//! What a view's stored rows depend on, and so must be the same at each open.

use super::scope::Run;
use crate::{Db, Error, ErrorKind, Result, Table};

/// Stores a setting of a new view, and refuses another value from then on.
pub(super) fn fix(db: &Db, view: &str, setting: &str, wanted: String) -> Result<()> {
    let settings: Table<String, (), String> =
        db.table(&format!("{view}_settings")).partition_key("setting").open()?;
    // The first read spares a database that is read-only the transaction.
    let stored = match settings.get(setting, ())? {
        Some(stored) => stored,
        None => db.change(|transaction, batch| {
            let stored = transaction.read(&settings)?.get(setting, ())?;
            let stored = stored.unwrap_or_else(|| wanted.clone());
            batch.put(&settings, setting, (), &stored).map(|()| stored)
        })?,
    };
    if stored == wanted {
        return Ok(());
    }
    let message = format!("{view} was made with {setting} {stored}, and cannot change to {wanted}");
    Err(Error::new(ErrorKind::SchemaMismatch, message))
}
