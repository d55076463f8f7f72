//! Random writes and queries, compared with a list of rows that is filtered and sorted plainly.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;

use super::Session;

/// The partition key, and two clustering columns.
const COLUMNS: [&str; 3] = ["k", "a", "b"];
const VALUES: Range<i32> = -2..3;

type Key = [i32; 3];

/// A `WHERE` clause, and the values that it allows in each column.
struct Clause {
    text: String,
    allowed: [BTreeSet<i32>; 3],
}

impl Clause {
    /// `IN` on the first `listed` columns, and up to two bounds on the column `bounded`.
    fn random(random: &mut Rng, listed: usize, bounded: usize) -> Self {
        let mut allowed = COLUMNS.map(|_| VALUES.collect::<BTreeSet<_>>());
        let mut relations = Vec::new();
        for (name, allowed) in COLUMNS.iter().zip(&mut allowed).take(listed) {
            let values: Vec<_> = (0..random.usize(1..5)).map(|_| random.i32(VALUES)).collect();
            let list = values.iter().map(i32::to_string).collect::<Vec<_>>().join(", ");
            relations.push(format!("{name} IN ({list})"));
            *allowed = values.into_iter().collect();
        }
        for (operator, sign) in [(">", 1), ("<", -1)] {
            if bounded < COLUMNS.len() && random.bool() {
                let (bound, inclusive) = (random.i32(VALUES), random.bool());
                let or_equal = if inclusive { "=" } else { "" };
                relations.push(format!("{} {operator}{or_equal} {bound}", COLUMNS[bounded]));
                allowed[bounded].retain(|value| (value - bound) * sign >= i32::from(!inclusive));
            }
        }
        Self { text: relations.join(" AND "), allowed }
    }

    fn allows(&self, key: &Key) -> bool {
        self.allowed.iter().zip(key).all(|(allowed, value)| allowed.contains(value))
    }
}

/// Each sign is 1 for an ascending column, and -1 for a descending one.
fn order_by(signs: [i32; 2]) -> String {
    let [a, b] = signs.map(|sign| if sign > 0 { "ASC" } else { "DESC" });
    format!("a {a}, b {b}")
}

fn write(session: &Session, model: &mut BTreeSet<Key>, random: &mut Rng) {
    if random.u8(..4) == 0 {
        let listed = random.usize(1..=3);
        let clause = Clause::random(random, listed, listed);
        session.run(&format!("DELETE FROM t WHERE {}", clause.text));
        model.retain(|key| !clause.allows(key));
    } else {
        let clause = Clause::random(random, 3, 3);
        session.run(&format!("UPDATE t SET v = 0 WHERE {}", clause.text));
        let all = VALUES.flat_map(|k| VALUES.flat_map(move |a| VALUES.map(move |b| [k, a, b])));
        model.extend(all.filter(|key| clause.allows(key)));
    }
}

/// Returns how many rows it compared.
fn query(session: &Session, model: &BTreeSet<Key>, stored: [i32; 2], random: &mut Rng) -> usize {
    let listed = random.usize(1..=3);
    let bounded = random.usize(listed..=3);
    let clause = Clause::random(random, listed, bounded);
    let mut keys: Vec<_> = model.iter().filter(|key| clause.allows(key)).collect();
    let mut order = String::new();
    if random.bool() {
        keys.sort_by_key(|[k, a, b]| (*k, a * stored[0], b * stored[1]));
    } else {
        let signs = if random.bool() { stored } else { stored.map(|sign| -sign) };
        keys.sort_by_key(|[k, a, b]| (a * signs[0], b * signs[1], *k));
        order = format!("ORDER BY {}", order_by(signs));
    }
    let limit = random.usize(1..40);
    let rest = format!("FROM t WHERE {} {order} LIMIT {limit} ALLOW FILTERING", clause.text);
    let rows: Vec<_> = keys.iter().take(limit).map(|[k, a, b]| format!("{k},{a},{b}")).collect();
    assert_eq!(session.rows(&format!("SELECT k, a, b {rest}")), rows.join(" "), "{rest}");
    assert_eq!(session.rows(&format!("SELECT count(*) {rest}")), keys.len().to_string(), "{rest}");
    rows.len()
}

#[test]
fn random_statements_answer_as_a_plain_model_does() {
    let mut random = Rng::with_seed(11);
    for stored in [[1, 1], [1, -1], [-1, 1], [-1, -1]] {
        let mut session = Session::after(&format!(
            "CREATE TABLE t (k int, a int, b int, v int, PRIMARY KEY (k, a, b))
             WITH CLUSTERING ORDER BY ({})",
            order_by(stored)
        ));
        let (mut model, mut compared) = (BTreeSet::new(), 0);
        for step in 0..600 {
            write(&session, &mut model, &mut random);
            match step % 200 {
                40 | 80 => session.db.flush().unwrap(),
                120 => session = session.reopened(),
                160 => session.db.compact().unwrap(),
                _ => {}
            }
            compared += query(&session, &model, stored, &mut random);
        }
        assert!(compared > 2000, "only {compared} rows were compared");
    }
}
