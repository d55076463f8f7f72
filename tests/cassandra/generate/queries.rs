//! `SELECT`, and the relations that writes use too.

use fastrand::Rng;

use super::kinds::{BIGINT, DECIMAL, Kind};
use super::{Column, Draw, Role, Table, Timing, list, names};

const BOUNDS: [[&str; 2]; 2] = [[">", ">="], ["<", "<="]];

fn tuple(rng: &mut Rng, columns: &[&Column]) -> String {
    format!("({})", list(columns.iter().map(|column| column.value(rng))))
}

/// `=` or `IN` on each of `key`, now and then with one left out.
pub(super) fn key_relations(rng: &mut Rng, key: &[&Column]) -> Vec<String> {
    let mut relations = Vec::new();
    for (place, column @ Column { name, role, .. }) in key.iter().enumerate() {
        let rest = &key[place..];
        relations.push(match rng.u8(..100) {
            0 => {
                return key
                    .iter()
                    .filter(|other| other.name != *name)
                    .map(|other| format!("{} = {}", other.name, other.value(rng)))
                    .collect();
            }
            1..12 if !(*role == Role::Partition && column.is_descending) => {
                format!("{name} IN ({})", column.values(rng))
            }
            12..20 if *role == Role::Clustering => {
                relations.push(match rng.bool() {
                    true => format!("({}) = {}", names(rest), tuple(rng, rest)),
                    false => {
                        format!("({}) IN ({}, {})", names(rest), tuple(rng, rest), tuple(rng, rest))
                    }
                });
                break;
            }
            _ => format!("{name} = {}", column.value(rng)),
        });
    }
    relations
}

/// Bounds on the first of `clustering`, or on tuples that start with it.
pub(super) fn slice(rng: &mut Rng, clustering: &[&Column]) -> Vec<String> {
    let Some(first) = clustering.first() else { return Vec::new() };
    let sides = rng.pick(&[&BOUNDS[..1], &BOUNDS[1..], &BOUNDS[..]]);
    let as_tuples = rng.percent(40) && matches!(first.kind, Kind::Native(_));
    let bound = |side: &[&str; 2]| match &clustering[..clustering.len().min(rng.pick(&[1, 2, 3]))] {
        columns if as_tuples => {
            format!("({}) {} {}", names(columns), rng.pick(side), tuple(rng, columns))
        }
        _ => format!("{} {} {}", first.name, rng.pick(side), first.value(rng)),
    };
    sides.iter().map(bound).collect()
}

fn filter(rng: &mut Rng, column: &Column) -> String {
    let name = &column.name;
    match (rng.u8(..12), if column.is_key() { &column.kind } else { column.kind.thawed() }) {
        (0..3, Kind::Map(key, _)) if column.role != Role::Static => {
            format!("{name} CONTAINS KEY {}", key.literal(rng))
        }
        (3..6, Kind::Map(key, of)) => format!("{name}[{}] = {}", key.literal(rng), of.literal(rng)),
        (0..9, Kind::List(of) | Kind::Set(of) | Kind::Map(_, of)) => {
            format!("{name} CONTAINS {}", of.literal(rng))
        }
        (0, _) if !column.is_descending => format!("{name} IN ({})", column.values(rng)),
        (1..5, kind) if *kind != Kind::Native("inet") => {
            format!("{name} {} {}", rng.pick(BOUNDS.as_flattened()), column.value(rng))
        }
        _ => format!("{name} = {}", column.value(rng)),
    }
}

fn token_bounds(rng: &mut Rng, partition: &[&Column]) -> Vec<String> {
    let sides = rng.pick(&[&BOUNDS[..1], &BOUNDS[1..], &BOUNDS[..], &[["=", "="]]]);
    let bound = |side: &[&str; 2]| {
        let token = if rng.bool() && partition.iter().all(|one| matches!(one.kind, Kind::Native(_)))
        {
            format!("token{}", tuple(rng, partition))
        } else {
            rng.i64(..).to_string()
        };
        format!("token({}) {} {token}", names(partition), rng.pick(side))
    };
    sides.iter().map(bound).collect()
}

fn relations(rng: &mut Rng, table: &Table) -> Vec<String> {
    let (key, partition) = (table.key(), table.with(Role::Partition));
    let mut relations = match rng.u8(..10) {
        0..3 => Vec::new(),
        3 => token_bounds(rng, &partition),
        _ => {
            let named = key.len().min(partition.len() + rng.pick(&[0, 0, 0, 1, 1, 2, 3]));
            let mut relations = key_relations(rng, &key[..named]);
            relations.extend(slice(rng, &key[named..]).into_iter().filter(|_| rng.percent(60)));
            relations
        }
    };
    let filters =
        if relations.is_empty() { rng.pick(&[0, 1, 1, 1, 2]) } else { rng.pick(&[0, 0, 0, 0, 1]) };
    for _ in 0..filters {
        let column = rng.pick(&Vec::from_iter(&table.columns));
        let is_vector = matches!(column.kind, Kind::Native(name) if name.starts_with("vector"));
        if is_vector {
            continue;
        }
        if column.role != Role::Partition || relations.iter().all(|one| !one.starts_with("token")) {
            let is_empty = |filter: &String| filter.ends_with(" ''") || filter.contains("['']");
            relations.extend(Some(filter(rng, column)).filter(|one| !is_empty(one)));
        }
    }
    relations
}

fn selector(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let column @ Column { name, kind, .. } = rng.pick(&Vec::from_iter(&table.columns));
    match (rng.u8(..24), kind.thawed()) {
        (0, _) if timing == Timing::Given && *kind != Kind::Pair => format!("writetime({name})"),
        (1, _) if timing == Timing::Given => format!("maxwritetime({name})"),
        (2, _) if !kind.is_thawed() => format!("ttl({name}) / 1000"),
        (3, _) => format!("token({})", names(&table.with(Role::Partition))),
        (4, _) => format!("to_json({name})"),
        (5, _) => format!("{name} AS other"),
        (6, Kind::Native("timestamp" | "time" | "decimal")) => format!("CAST({name} AS text)"),
        (6, _) if !column.is_descending => format!(
            "CAST({name} AS {})",
            rng.pick(&["text".to_owned(), Kind::number(&mut rng.clone()).to_string()])
        ),
        (7..12, _) if kind.is_number() => {
            let (operator, of) = (rng.pick(&["+", "-", "*", "/", "%"]), Kind::number(rng));
            // Cassandra takes a large bigint to a decimal through a double, and loses digits.
            let loses_digits = [kind, &of].contains(&&BIGINT) && [kind, &of].contains(&&DECIMAL);
            match loses_digits || rng.bool() {
                true => format!("{name} {operator} {}", column.kind.literal(rng)),
                false => format!("{name} {operator} ({of}){}", of.literal(rng)),
            }
        }
        // Cassandra rounds a float to an integer of its own width, and NaN to 0.
        (13, Kind::Native("float" | "double")) => format!("{}({name})", rng.pick(&["abs", "-"])),
        (13, _) if kind.is_number() => format!("{}({name})", rng.pick(&["abs", "round", "-"])),
        (7..9, Kind::Set(key) | Kind::Map(key, _)) => format!("{name}[{}]", key.literal(rng)),
        (9, Kind::Set(key) | Kind::Map(key, _)) => {
            format!("{name}[{}..{}]", key.literal(rng), key.literal(rng))
        }
        (10..12, Kind::List(_) | Kind::Set(_) | Kind::Map(..)) if !column.is_descending => {
            let all = [
                "collection_count",
                "collection_min",
                "collection_max",
                "collection_sum",
                "map_keys",
                "map_values",
            ];
            format!("{}({name})", rng.pick(&all))
        }
        (7..12, Kind::Pair) => format!("{name}.{}", rng.pick(&["a", "b"])),
        (7..10, Kind::Native("timestamp" | "date" | "timeuuid")) => {
            format!("{}({name})", rng.pick(&["to_date", "to_timestamp", "to_unix_timestamp"]))
        }
        (10..12, Kind::Native("timestamp" | "date")) => {
            format!("{name} {} {}", rng.pick(&["+", "-"]), rng.pick(&["1d", "1mo", "2h"]))
        }
        (12, Kind::Native(of)) if !of.contains('<') => format!("{of}_as_blob({name})"),
        _ => name.clone(),
    }
}

fn aggregate(rng: &mut Rng, table: &Table) -> String {
    let Column { name, kind, .. } = rng.pick(&Vec::from_iter(&table.columns));
    match rng.u8(..8) {
        0 | 1 => "count(*)".to_owned(),
        2 => name.clone(),
        // Cassandra rounds the mean of decimals after each row.
        3..6 if *kind == DECIMAL => format!("sum({name})"),
        3..6 if kind.is_number() => format!("{}({name})", rng.pick(&["sum", "avg"])),
        _ => format!("{}({name})", rng.pick(&["min", "max", "count"])),
    }
}

/// The start of `key`, now and then with a column left out.
fn prefix<'a>(rng: &mut Rng, key: &[&'a Column], at_least: usize) -> Vec<&'a Column> {
    let len = key.len().min(at_least + rng.pick(&[0, 0, 1, 2]));
    key[..len].iter().copied().filter(|_| rng.percent(92)).collect()
}

pub(super) fn select(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let (partition, mut clauses) = (table.with(Role::Partition), String::new());
    let mut add = |start: &str, rest: String| {
        if !rest.is_empty() {
            clauses += &format!(" {start} {rest}");
        }
    };
    let shape = rng.u8(..20);
    let selectors = match shape {
        0..4 => list((0..rng.u8(1..4)).map(|_| aggregate(rng, table))),
        4 => {
            let shared = [partition.clone(), table.with(Role::Static)].concat();
            let columns = names(&prefix(rng, &shared, partition.len()));
            let among = Table { columns: shared.into_iter().cloned().collect(), ..table.clone() };
            match rng.percent(40) {
                true => format!("DISTINCT {columns}, {}", aggregate(rng, &among)),
                false => format!("DISTINCT {columns}"),
            }
        }
        5..12 => list((0..rng.u8(1..4)).map(|_| selector(rng, table, timing))),
        _ => "*".to_owned(),
    };
    let relations = relations(rng, table);
    let may_filter = relations.iter().all(|relation| !relation.starts_with('('));
    let relations = relations.join(" AND ");
    let is_ordered = rng.percent(if relations.starts_with(&partition[0].name) { 35 } else { 2 });
    add("WHERE", relations);
    if rng.percent(if shape < 4 { 60 } else { 4 }) {
        let mut groups: Vec<_> =
            prefix(rng, &table.key(), partition.len()).into_iter().cloned().collect();
        if let Some(last) = groups.last_mut().filter(|last| last.kind == Kind::Native("timestamp"))
        {
            last.name = format!("floor({}, 1h)", last.name);
        }
        add("GROUP BY", names(&Vec::from_iter(&groups)));
    }
    if is_ordered {
        let columns = prefix(rng, &table.with(Role::Clustering), 1);
        add(
            "ORDER BY",
            list(columns.iter().map(|one| format!("{} {}", one.name, rng.pick(&["ASC", "DESC"])))),
        );
    }
    for (limit, chance) in [("PER PARTITION LIMIT", 12), ("LIMIT", 25)] {
        if rng.percent(chance) {
            add(limit, rng.pick(&[1, 1, 2, 2, 2, 3, 3, 5, 10, 0]).to_string());
        }
    }
    let filtering = if rng.percent(55) && may_filter { " ALLOW FILTERING" } else { "" };
    let json = if rng.percent(8) && !is_ordered && shape >= 4 { "JSON " } else { "" };
    format!("SELECT {json}{selectors} FROM {}{clauses}{filtering}", table.name)
}
