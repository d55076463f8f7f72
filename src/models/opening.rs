//! What opening a view checks: that its tables' names are its own, and that the settings on which its
//! stored rows depend are those of the first open.

use super::scope::Run;
use crate::{Db, Error, ErrorKind, Result, Table, TableBuilder};

/// A view's main table, which has its name, and a table `view_suffix` for each suffix.
///
/// The caller opens the main one first. So while that is missing, the others can only be someone
/// else's, and they are refused here, before anything has been created.
pub(super) fn tables<'db, const N: usize>(
    db: &'db Db,
    view: &str,
    suffixes: [&str; N],
) -> Result<(TableBuilder<'db>, [TableBuilder<'db>; N])> {
    let (others, existing) = (suffixes.map(|suffix| format!("{view}_{suffix}")), db.table_names());
    if !existing.iter().any(|name| name == view)
        && let Some(taken) = others.iter().find(|name| existing.contains(name))
    {
        let message = format!("a new view {view} needs the name {taken}, and a table has it");
        return Err(Error::new(ErrorKind::SchemaMismatch, message));
    }
    Ok((db.table(view), others.map(|name| db.table(&name))))
}

/// Stores a setting of a new view in `table`, and refuses another value from then on. Both `setting`
/// and `wanted` go to disk as they are, so their wording cannot change.
pub(super) fn fix_setting(
    db: &Db,
    view: &str,
    table: TableBuilder<'_>,
    setting: &str,
    wanted: &str,
) -> Result<()> {
    let settings: Table<String, (), String> = table.partition_key("setting").open()?;
    // The first read spares a database that is read-only the transaction.
    let stored = match settings.get(setting, ())? {
        Some(stored) => stored,
        None => db.change(|transaction, batch| {
            let stored = transaction.read(&settings)?.get(setting, ())?;
            let stored = stored.unwrap_or_else(|| wanted.to_owned());
            batch.put(&settings, setting, (), &stored).map(|()| stored)
        })?,
    };
    if stored == wanted {
        return Ok(());
    }
    let message = format!("{view} was made with {setting} {stored}, and cannot change to {wanted}");
    Err(Error::new(ErrorKind::SchemaMismatch, message))
}
