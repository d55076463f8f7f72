//! Tables, their indexes and views, and changes to them.

use fastrand::Rng;

use super::kinds::{COUNTER, Kind};
use super::{Column, Draw, History, Role, Table, Timing, list, names};

pub(super) fn table(rng: &mut Rng) -> Table {
    let (counts, clustering) = (rng.percent(8), rng.pick(&[0, 1, 1, 2, 2, 3]));
    let statics = if clustering > 0 { rng.pick(&[0, 0, 1, 2]) } else { 0 };
    let groups = [
        ("p", Role::Partition, rng.pick(&[1, 1, 2])),
        ("c", Role::Clustering, clustering),
        ("s", Role::Static, statics),
        ("r", Role::Regular, rng.u8(1..6)),
    ];
    let mut columns = Vec::new();
    for (letter, role, count) in groups {
        for number in 0..count {
            let is_key = matches!(role, Role::Partition | Role::Clustering);
            let kind = match (is_key, counts) {
                (true, _) => Kind::ordered(rng),
                (_, true) => COUNTER,
                _ => Kind::any(rng),
            };
            let favourites = (0..if is_key { 4 } else { 0 }).map(|_| kind.literal(rng)).collect();
            columns.push(Column {
                name: format!("{letter}{number}"),
                kind,
                role,
                is_descending: role == Role::Clustering && rng.bool(),
                favourites,
            });
        }
    }
    Table { name: "t".to_owned(), columns }
}

fn key_and_order(table: &Table) -> (String, String) {
    let (partition, clustering) = (table.with(Role::Partition), table.with(Role::Clustering));
    let key = [format!("({})", names(&partition))]
        .into_iter()
        .chain(clustering.iter().map(|one| one.name.clone()));
    let order = list(
        clustering
            .iter()
            .map(|one| format!("{} {}", one.name, if one.is_descending { "DESC" } else { "ASC" })),
    );
    let order = if order.is_empty() {
        "comment = ''".to_owned()
    } else {
        format!("CLUSTERING ORDER BY ({order})")
    };
    (format!("PRIMARY KEY ({})", list(key)), order)
}

pub(super) fn create(rng: &mut Rng, table: &Table, timing: Timing) -> String {
    let columns = list(table.columns.iter().map(|Column { name, kind, role, .. }| {
        format!("{name} {kind}{}", if *role == Role::Static { " STATIC" } else { "" })
    }));
    let (key, order) = key_and_order(table);
    let option = rng.pick(&[
        "",
        " AND compaction = {'class': 'LeveledCompactionStrategy'}",
        " AND compaction = {'class': 'SizeTieredCompactionStrategy'}",
        " AND compaction = {'class': 'TimeWindowCompactionStrategy'}",
        " AND compaction = {'class': 'UnifiedCompactionStrategy'} AND compression = {'enabled': false}",
        if table.counts() || timing == Timing::Given { "" } else { " AND default_time_to_live = 300900" },
    ]);
    // Or whether an old write shows would depend on when its delete was compacted away.
    format!(
        "CREATE TABLE t ({columns}, {key}) WITH {order}{option} AND gc_grace_seconds = 600000000"
    )
}

pub(super) fn index(rng: &mut Rng, table: &Table) -> String {
    let Column { name, kind, role, .. } = rng.pick(&Vec::from_iter(&table.columns));
    let part = match kind {
        _ if rng.percent(5) => rng.pick(&["keys", "values", "entries", "full", ""]),
        Kind::Map(..) => rng.pick(&["keys", "values", "entries", ""]),
        Kind::Frozen(inner) if **inner != Kind::Pair => "full",
        _ => "",
    };
    let is_legacy = *role != Role::Static && rng.percent(35);
    let target = if part.is_empty() { name.clone() } else { format!("{part}({name})") };
    format!(
        "CREATE INDEX ON t ({target}){}",
        if is_legacy { " USING 'legacy_local_table'" } else { "" }
    )
}

impl History {
    pub(super) fn create_view(&mut self) -> String {
        let rng = &mut self.rng;
        let mut key: Vec<Column> = self.table.key().into_iter().cloned().collect();
        let mut others: Vec<Column> = self.table.with(Role::Regular).into_iter().cloned().collect();
        if let Some(place) =
            others.iter().position(|one| !one.kind.is_thawed()).filter(|_| rng.percent(80))
        {
            key.push(others.remove(place));
        }
        let mut relations: Vec<_> =
            key.iter().map(|one| format!("{} IS NOT NULL", one.name)).collect();
        if rng.percent(25) {
            let operator = rng.pick(&["=", ">", "<="]);
            let place = self.table.key().len() - 1;
            relations[place] =
                format!("{} {operator} {}", key[place].name, rng.pick(&key[place].favourites));
        }
        key.sort_by_cached_key(|_| rng.u8(..));
        let partition = if key.len() > 1 && rng.percent(25) { 2 } else { 1 };
        let names_order = rng.percent(70);
        for (place, column) in key.iter_mut().enumerate() {
            column.role = if place < partition { Role::Partition } else { Role::Clustering };
            if place >= partition && names_order {
                column.is_descending = rng.bool();
            }
        }
        let has_all = self.table.with(Role::Static).is_empty() && rng.percent(60);
        others.retain(|_| has_all || rng.percent(70));
        let view = Table { name: "v".to_owned(), columns: [key, others].concat() };
        let selected = if has_all { "*".to_owned() } else { names(&Vec::from_iter(&view.columns)) };
        let ((key, order), relations) = (key_and_order(&view), relations.join(" AND "));
        let order = if names_order { format!(" WITH {order}") } else { String::new() };
        self.view.get_or_insert(view);
        format!(
            "CREATE MATERIALIZED VIEW v AS SELECT {selected} FROM t WHERE {relations} {key}{order}"
        )
    }

    pub(super) fn change_schema(&mut self) -> String {
        let Self { rng, table, .. } = self;
        match rng.u8(..10) {
            0 | 1 => index(rng, table),
            2 => self.create_view(),
            3 => format!("DROP INDEX t_{}_idx", rng.pick(&table.columns).name),
            4 => "TRUNCATE t".to_owned(),
            5 => format!("ALTER TYPE pair ADD extra{} int", rng.u8(..2)),
            6 => format!("ALTER TABLE t DROP {}", rng.pick(&table.columns).name),
            _ => self.add_column(Role::Regular),
        }
    }

    fn add_column(&mut self, role: Role) -> String {
        let Self { rng, table, .. } = self;
        let name = format!("n{}", table.columns.len());
        let kind = if table.counts() { COUNTER } else { Kind::any(rng) };
        let suffix = if role == Role::Static { " STATIC" } else { "" };
        let statement = format!("ALTER TABLE t ADD {name} {kind}{suffix}");
        table.columns.push(Column {
            name,
            kind,
            role,
            is_descending: false,
            favourites: Vec::new(),
        });
        statement
    }

    /// Any change of schema, also one that Cassandra would answer in another way.
    pub fn alteration(&mut self) -> String {
        let rng = &mut self.rng;
        match rng.u8(..12) {
            0 | 1 => {
                let inner = ["duration", "list<duration>", "blob", "frozen<part>", "set<int>"];
                let of =
                    if rng.bool() { rng.pick(&inner).into() } else { Kind::any(rng).to_string() };
                format!("ALTER TYPE {} ADD extra{} {of}", rng.pick(&["pair", "part"]), rng.u8(..6))
            }
            2 => "CREATE TYPE part (a int)".to_owned(),
            3 => format!("ALTER TYPE pair RENAME extra{} TO extra{}", rng.u8(..6), rng.u8(..6)),
            4 => {
                let options = [
                    "default_time_to_live = 20000000",
                    "comment = 'it''s -- /* \n;'",
                    "gc_grace_seconds = 700000000 AND bloom_filter_fp_chance = 0.0001",
                    "compaction = {'class': 'leveled', 'fanout_size': 3}",
                    "compression = {'class': 'ZstdCompressor'} AND read_repair = 'NONE'",
                ];
                let subject = rng.pick(&["TABLE t", "MATERIALIZED VIEW v"]);
                format!("ALTER {subject} WITH {}", rng.pick(&options))
            }
            5 => "ALTER KEYSPACE main WITH durable_writes = false".to_owned(),
            6 => format!("ALTER TABLE t ADD n{} counter", rng.u8(90..)),
            7 if !self.table.with(Role::Clustering).is_empty() => self.add_column(Role::Static),
            _ => self.change_schema(),
        }
    }
}
