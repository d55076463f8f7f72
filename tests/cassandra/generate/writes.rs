//! `INSERT`, `UPDATE`, `DELETE` and batches.

use fastrand::Rng;

use super::kinds::{COUNTER, INT, Kind, TEXT};
use super::queries::{key_relations, slice};
use super::{Column, Draw, Role, Table, Timing, list, names};

/// Far from a multiple of 1000, by which queries divide what is left. No two are alike: between
/// equal timestamps the later expiry wins, and the two clocks tick apart.
fn ttl(rng: &mut Rng) -> u32 {
    if rng.percent(25) { 0 } else { rng.u32(100..100_000) * 1000 + 900 }
}

fn using(rng: &mut Rng, timing: Timing, ttl_percent: u8) -> String {
    let timestamp = (timing == Timing::Given).then(|| format!("TIMESTAMP {}", rng.u8(1..40)));
    let ttl = rng.percent(ttl_percent).then(|| format!("TTL {}", ttl(rng)));
    let all: Vec<_> = timestamp.into_iter().chain(ttl).collect();
    if all.is_empty() { String::new() } else { format!(" USING {}", all.join(" AND ")) }
}

fn value(rng: &mut Rng, column: &Column) -> String {
    if rng.u8(..200) < if column.is_key() { 1 } else { 20 } {
        "null".to_owned()
    } else {
        column.value(rng)
    }
}

fn some_cells<'a>(rng: &mut Rng, table: &'a Table) -> Vec<&'a Column> {
    let mut cells = table.cells();
    cells.sort_by_cached_key(|_| rng.u8(..));
    cells.truncate(rng.pick(&[1, 1, 2, 3]));
    if rng.percent(5) {
        let again = rng.pick(&Vec::from_iter(&table.columns));
        cells.extend(Some(again).filter(|again| !matches!(again.kind, Kind::List(_))));
    }
    cells
}

/// A part of a column, and the type of its value.
fn element(rng: &mut Rng, Column { name, kind, .. }: &Column) -> Option<(String, Kind)> {
    Some(match if rng.percent(10) { kind.thawed() } else { kind } {
        Kind::List(of) => (format!("{name}[{}]", rng.pick(&[0, 0, 1, 2, -1])), *of.clone()),
        Kind::Set(key) => (format!("{name}[{}]", key.literal(rng)), *key.clone()),
        Kind::Map(key, of) => (format!("{name}[{}]", key.literal(rng)), *of.clone()),
        Kind::Pair => rng.pick(&[(format!("{name}.a"), INT), (format!("{name}.b"), TEXT)]),
        _ => return None,
    })
}

fn assignment(rng: &mut Rng, column: &Column) -> String {
    let Column { name, kind, .. } = column;
    if let Some((part, of)) = element(rng, column).filter(|_| rng.percent(30)) {
        return format!(
            "{part} = {}",
            if rng.percent(15) { "null".to_owned() } else { of.literal(rng) }
        );
    }
    let is_added_to = *kind == COUNTER || (kind.is_thawed() && rng.percent(65)) || rng.percent(5);
    match (rng.u8(..6), kind) {
        _ if !is_added_to => format!("{name} = {}", value(rng, column)),
        (0, Kind::List(_)) => format!("{name} = {} + {name}", kind.literal(rng)),
        (1 | 2, Kind::Map(key, _)) => {
            format!("{name} = {name} - {}", Kind::Set(key.clone()).literal(rng))
        }
        (1 | 2, _) => format!("{name} -= {}", column.value(rng)),
        _ => format!("{name} = {name} + {}", column.value(rng)),
    }
}

fn condition(rng: &mut Rng, column: &Column) -> String {
    let (subject, kind) = element(rng, column)
        .filter(|(part, _)| rng.percent(30) && !part.ends_with("[-1]"))
        .unwrap_or_else(|| (column.name.clone(), column.kind.clone()));
    match (rng.u8(..10), kind.thawed()) {
        (0 | 1, _) => format!("{subject} {} null", rng.pick(&["=", "=", "!=", "!="])),
        (2, _) => format!(
            "{subject} IN ({}, {})",
            kind.literal(rng),
            rng.pick(&["null".to_owned(), kind.literal(&mut rng.clone())])
        ),
        (3, Kind::List(of) | Kind::Set(of) | Kind::Map(_, of)) => {
            format!("{subject} CONTAINS {}", of.literal(rng))
        }
        (4, Kind::Map(key, _)) => format!("{subject} CONTAINS KEY {}", key.literal(rng)),
        _ => {
            let value = kind.literal(rng);
            let operators = if ["[]", "{}"].contains(&value.as_str()) { 3 } else { 5 };
            format!("{subject} {} {value}", rng.pick(&["=", "!=", "!=", "<", ">="][..operators]))
        }
    }
}

fn conditions(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    match rng.u8(..20) {
        _ if timing == Timing::Given && rng.percent(98) => String::new(),
        0 => " IF EXISTS".to_owned(),
        1..4 => {
            let all: Vec<_> =
                some_cells(rng, table).iter().map(|one| condition(rng, one)).collect();
            format!(" IF {}", all.join(" AND "))
        }
        _ => String::new(),
    }
}

/// The `WHERE` clause of a write to `cells`.
fn rows_of(rng: &mut Rng, table: &Table, cells: &[&Column]) -> String {
    let is_static = cells.iter().all(|column| column.role == Role::Static) && rng.percent(90);
    let key = if is_static { table.with(Role::Partition) } else { table.key() };
    key_relations(rng, &key).join(" AND ")
}

fn insert(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let mut columns: Vec<_> = table.columns.iter().collect();
    let is_static = !table.with(Role::Static).is_empty() && rng.percent(10);
    columns.retain(|column| match column.role {
        Role::Partition => rng.percent(99),
        Role::Clustering => !is_static && rng.percent(99),
        Role::Static => is_static || rng.percent(30),
        Role::Regular => !is_static && rng.percent(75),
    });
    let members =
        columns.iter().map(|one| Some(format!("\"{}\": {}", one.name, one.kind.json(rng)?)));
    let body = match members.collect::<Option<Vec<_>>>().filter(|_| rng.percent(15)) {
        Some(members) => {
            format!("JSON '{{{}}}'{}", list(members), rng.pick(&["", " DEFAULT UNSET"]))
        }
        None => format!(
            "({}) VALUES ({})",
            names(&columns),
            list(columns.iter().map(|one| value(rng, one)))
        ),
    };
    let condition =
        if timing == Timing::Present && rng.percent(12) { " IF NOT EXISTS" } else { "" };
    format!("INSERT INTO t {body}{condition}{}", using(rng, timing, 20))
}

fn update(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let (cells, using) =
        (some_cells(rng, table), using(rng, timing, if table.counts() { 1 } else { 20 }));
    let set = list(cells.iter().map(|column| assignment(rng, column)));
    format!(
        "UPDATE t{using} SET {set} WHERE {}{}",
        rows_of(rng, table, &cells),
        conditions(rng, table, timing)
    )
}

fn delete(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let (parts, rows) = if rng.percent(50) {
        let cells = some_cells(rng, table);
        let part = |column: &&Column| {
            element(rng, column)
                .filter(|_| rng.percent(60))
                .map_or(column.name.clone(), |(part, _)| part)
        };
        (list(cells.iter().map(part)) + " ", rows_of(rng, table, &cells))
    } else {
        let (key, partition) = (table.key(), table.with(Role::Partition).len());
        let named = key.len().min(partition + rng.pick(&[0, 1, 1, 2, 3]));
        let mut relations = key_relations(rng, &key[..named]);
        relations.extend(slice(rng, &key[named..]).into_iter().filter(|_| rng.percent(80)));
        (String::new(), relations.join(" AND "))
    };
    format!(
        "DELETE {parts}FROM t{} WHERE {rows}{}",
        using(rng, timing, 0),
        conditions(rng, table, timing)
    )
}

pub(super) fn write(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    match rng.u8(..20) {
        // What a deleted counter counts from is left open by Cassandra.
        1.. if table.counts() => update(rng, table, timing),
        0..9 => insert(rng, table, timing),
        9..17 => update(rng, table, timing),
        _ => delete(rng, table, timing),
    }
}

pub(super) fn batch(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let kind =
        if table.counts() != rng.percent(3) { "COUNTER " } else { rng.pick(&["", "UNLOGGED "]) };
    let mut table = table.clone();
    if rng.percent(70) {
        let partition = table.columns.iter_mut().filter(|column| column.role == Role::Partition);
        partition.for_each(|column| column.favourites.truncate(1));
    }
    let (own, each) =
        if rng.percent(50) { (timing, Timing::Present) } else { (Timing::Present, timing) };
    let mut writes: Vec<_> = (0..rng.u8(1..4)).map(|_| write(rng, &table, each) + ";").collect();
    // Under an IF, Cassandra finds a list empty in any row that is not tested.
    if writes.iter().any(|write| write.contains(" IF ")) {
        let reads_a_list =
            |write: &String| ["[0]", "[1]", "[2]", "-="].iter().any(|sign| write.contains(sign));
        writes.retain(|write| write.contains(" IF ") || !reads_a_list(write));
    }
    format!("BEGIN {kind}BATCH{} {} APPLY BATCH", using(rng, own, 1), writes.join(" "))
}
