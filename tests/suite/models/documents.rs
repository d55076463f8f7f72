use std::collections::BTreeMap;

use fastrand::Rng;
use widerow::models::{Documents, Json, Match, Pipeline, Scope, Total, json};
use widerow::sim::{Crash, Machine};
use widerow::{Db, ErrorKind, Options, Result, Table, Transaction};

use super::real_data;
use super::trial::{self, Dice, Model, pick};
use crate::fixture::{Fixture, assert_refused};

const NAMES: [&str; 4] = ["a", "ab", "", "0"];
const INDEXED: [&str; 3] = ["a", "a.ab", "ab.0.a"];

fn any_plain(rng: &mut Rng) -> Json {
    let long = |end: &str| json!("é".repeat(128) + end);
    let values = [
        json!(null),
        json!(true),
        json!(-1.5),
        json!(2),
        json!(2.0),
        json!(7),
        json!(""),
        long("x"),
        long("y"),
    ];
    values[rng.usize(..values.len())].clone()
}

fn any_value(rng: &mut Rng, depth: u8) -> Json {
    match rng.u8(..if depth < 3 { 4 } else { 1 }) {
        0 => any_plain(rng),
        1 => (0..rng.u8(..4)).map(|_| any_value(rng, depth + 1)).collect(),
        _ => any_object(rng, depth),
    }
}

fn any_object(rng: &mut Rng, depth: u8) -> Json {
    (0..rng.u8(..5)).map(|_| (pick(rng, &NAMES), any_value(rng, depth + 1))).collect()
}

/// Each plain value, with the way to it. A step is a name, or a position with a `#` before it.
fn leaves(value: &Json, way: Vec<String>) -> Vec<(Vec<String>, &Json)> {
    let inside = |step: String, inner| leaves(inner, [way.clone(), vec![step]].concat());
    match value {
        Json::Object(fields) => {
            fields.iter().flat_map(|(name, field)| inside(name.clone(), field)).collect()
        }
        Json::Array(all) => {
            (0..).zip(all).flat_map(|(at, element)| inside(format!("#{at}"), element)).collect()
        }
        _ => vec![(way, value)],
    }
}

/// A way follows a path if it has the path's steps, and else only positions that the path leaves open.
fn follows(way: &[String], path: &str) -> bool {
    let mut steps = path.split('.').peekable();
    let fits = way.iter().all(|step| match step.strip_prefix('#') {
        Some(at) => steps.next_if_eq(&"0").is_none_or(|wanted| wanted == at),
        None => steps.next() == Some(step),
    });
    fits && steps.next().is_none()
}

type Test = Box<dyn Fn(&Json) -> bool>;

/// A condition, and the same as plain code.
fn any_match(rng: &mut Rng, depth: u8) -> (Match, Test) {
    let path = if rng.u8(..4) == 0 { "ab.a" } else { pick(rng, &INDEXED) };
    let on_any = |test: Test| -> Test {
        Box::new(move |document| {
            leaves(document, Vec::new()).iter().any(|(way, leaf)| follows(way, path) && test(leaf))
        })
    };
    let (value, limit) = (any_plain(rng), f64::from(rng.i8(-2..8)));
    let text = "é".repeat(128) + "x";
    match rng.u8(..if depth < 2 { 8 } else { 5 }) {
        0 | 1 => {
            let equal = Match::equal(path, value.clone());
            (
                equal,
                on_any(Box::new(move |leaf| {
                    *leaf == value || leaf.is_number() && leaf.as_f64() == value.as_f64()
                })),
            )
        }
        2 => (
            Match::range(path, ..limit),
            on_any(Box::new(move |leaf| leaf.as_f64().is_some_and(|own| own < limit))),
        ),
        3 => (
            Match::range(path, 2..),
            on_any(Box::new(|leaf| leaf.as_f64().is_some_and(|own| own >= 2.0))),
        ),
        4 => (
            Match::range(path, ..=&*text),
            on_any(Box::new(move |leaf| leaf.as_str().is_some_and(|own| *own <= *text))),
        ),
        join => {
            let ((a, test_a), (b, test_b)) = (any_match(rng, depth + 1), any_match(rng, depth + 1));
            match join {
                5 => (a.and(b), Box::new(move |document| test_a(document) && test_b(document))),
                6 => (a.or(b), Box::new(move |document| test_a(document) || test_b(document))),
                _ => (a.and(!b), Box::new(move |document| test_a(document) && !test_b(document))),
            }
        }
    }
}

fn all_of(pipeline: Pipeline) -> Vec<(String, Json)> {
    pipeline.map(Result::unwrap).collect()
}

fn bodies(pipeline: Pipeline) -> Json {
    pipeline.map(|found| found.unwrap().1).collect()
}

#[derive(Clone, Default)]
struct Collection(BTreeMap<String, Json>);

impl Collection {
    fn call(&mut self, view: &Documents<impl Scope>, Dice { rng, .. }: Dice<'_>) -> Result<()> {
        let id = pick(rng, &["", "1", "10", "2", "3", "4"]);
        let steps = Vec::from_iter((0..rng.u8(1..4)).map(|_| pick(rng, &NAMES)));
        let (path, last) = (steps.join("."), steps[steps.len() - 1]);
        let parent =
            String::from_iter(steps[..steps.len() - 1].iter().map(|step| format!("/{step}")));
        let parent = self.0.get_mut(id).and_then(|document| document.pointer_mut(&parent));
        match (rng.u8(..20), parent) {
            (0..5, _) => {
                let document = any_object(rng, 0);
                self.0.insert(id.into(), document.clone());
                view.put(id, &document)?;
            }
            (5, _) => assert_eq!(self.0.remove(id).is_some(), view.delete(id)?),
            (6..11, Some(Json::Object(fields))) => {
                let value = any_value(rng, 1);
                fields.insert(last.into(), value.clone());
                view.set(id, &path, value.clone())?;
                assert_eq!(view.field(id, &path)?, Some(value));
            }
            (6..11, Some(Json::Array(elements))) if last == "0" => {
                let value = any_value(rng, 1);
                elements.splice(..elements.len().min(1), [value.clone()]);
                view.set(id, &path, value)?;
            }
            (11..14, Some(Json::Object(fields))) => {
                assert_eq!(fields.remove(last), view.unset(id, &path)?)
            }
            (11..14, Some(Json::Array(elements))) => {
                let removed = (last == "0" && !elements.is_empty()).then(|| elements.remove(0));
                assert_eq!(view.unset(id, &path)?, removed);
            }
            _ => {
                let (condition, test) = any_match(rng, 0);
                let expected = self.0.clone().into_iter().filter(|(_, document)| test(document));
                let found: Vec<_> = view.find(condition.clone())?.collect::<Result<_>>()?;
                assert_eq!(found, Vec::from_iter(expected), "{condition:?}");
            }
        }
        assert_eq!(view.get(id)?.as_ref(), self.0.get(id));
        Ok(())
    }
}

impl Model for Collection {
    type View = Documents;

    fn open(db: &Db) -> Result<Self::View> {
        Documents::open(db, "v")
    }

    fn step(
        &mut self,
        view: &Self::View,
        scope: Option<&Transaction<'_>>,
        dice: Dice<'_>,
    ) -> Result<()> {
        match (scope, dice.rng.u8(..25)) {
            (None, 0) => view.drop_index(pick(dice.rng, &INDEXED)),
            (None, 1..5) => view.create_index(pick(dice.rng, &INDEXED)),
            (None, _) => self.call(view, dice),
            (Some(transaction), _) => self.call(&view.within(transaction), dice),
        }
    }

    fn agrees(&self, view: &Self::View, db: &Db) -> bool {
        // A find would not show an entry that was left behind.
        let entries: Table<String, (i8, f64, String, String), ()> =
            db.table("v_entries").open().unwrap();
        let is_needed = |(path, (.., id), ()): (String, (_, _, _, String), _)| {
            self.0.get(&id).is_some_and(|document| {
                leaves(document, Vec::new()).iter().any(|(way, _)| follows(way, &path))
            })
        };
        all_of(view.find(Match::all()).unwrap()) == Vec::from_iter(self.0.clone())
            && entries.scan().map(Result::unwrap).all(is_needed)
    }
}

#[test]
fn it_equals_a_map_of_json_with_indexes_that_come_and_go() {
    trial::run::<Collection>(15);
}

#[test]
fn an_index_whose_build_a_crash_has_cut_is_kept_up_and_then_finished() {
    for seed in 0..8 {
        let machine = Machine::new(seed);
        let open = || {
            let db = machine.open(Options::new()).unwrap();
            (Documents::open(&db, "numbers").unwrap(), db)
        };
        let (numbers, db) = open();
        (0..600).for_each(|n| numbers.put(&format!("{n:03}"), &json!({"rest": n % 10})).unwrap());
        db.sync().unwrap();
        machine.crash_after(1 + seed as u32, Crash::Kill);
        assert!(numbers.create_index("rest").is_err());

        let (numbers, _) = open();
        ["000", "599"].iter().for_each(|id| numbers.set(id, "rest", 3).unwrap());
        let count = || numbers.find(Match::equal("rest", 3)).unwrap().count();
        assert_eq!(count(), 62);
        numbers.create_index("rest").unwrap();
        assert_eq!(count(), 62);
    }
}

#[test]
fn real_earthquakes_come_back_whole_and_an_index_gives_the_same_finds_from_far_fewer_bytes() {
    let Some(text) = real_data::read("earthquakes.json") else { return };
    let (mut fixture, file) = (Fixture::new(), text.parse::<Json>().unwrap());
    let features = file["features"].as_array().unwrap().iter();
    let model = BTreeMap::from_iter(
        features.map(|quake| (quake["id"].as_str().unwrap().to_owned(), quake.clone())),
    );
    assert_eq!(model.len(), 1_707);
    let quakes = Documents::open(&fixture.db, "quakes").unwrap();
    model.iter().for_each(|(id, quake)| quakes.put(id, quake).unwrap());
    Documents::open(&fixture.db, "files").unwrap().put("week", &file).unwrap();
    fixture.reopen();
    assert_eq!(Documents::open(&fixture.db, "files").unwrap().get("week").unwrap(), Some(file));

    let quakes = Documents::open(&fixture.db, "quakes").unwrap();
    let bytes_read = || fixture.db.stats().total.reads.bytes_returned;
    type Test = fn(&Json) -> bool;
    let cases: [(_, _, Test); 3] = [
        ("properties.net", Match::equal("properties.net", "hv"), |quake| {
            quake["properties"]["net"] == "hv"
        }),
        ("properties.mag", Match::range("properties.mag", 5..), |quake| {
            quake["properties"]["mag"].as_f64() >= Some(5.0)
        }),
        ("geometry.coordinates", Match::range("geometry.coordinates", 170.0..=180.0), |quake| {
            let coordinates = quake["geometry"]["coordinates"].as_array().unwrap();
            coordinates.iter().any(|number| (170.0..=180.0).contains(&number.as_f64().unwrap()))
        }),
    ];
    for (path, condition, test) in cases {
        let expected = Vec::from_iter(model.clone().into_iter().filter(|(_, quake)| test(quake)));
        let cost = || {
            let before = bytes_read();
            assert!(
                !expected.is_empty() && all_of(quakes.find(condition.clone()).unwrap()) == expected
            );
            bytes_read() - before
        };
        let of_scan = cost();
        quakes.create_index(path).unwrap();
        assert!(cost() * 20 < of_scan, "{path}");
    }

    let mut by_net = BTreeMap::<&str, Vec<f64>>::new();
    for properties in model.values().map(|quake| &quake["properties"]) {
        by_net
            .entry(properties["net"].as_str().unwrap())
            .or_default()
            .push(properties["mag"].as_f64().unwrap());
    }
    let totals = [("n", Total::Count), ("worst", Total::Max("properties.mag"))];
    let groups = all_of(quakes.find(Match::all()).unwrap().group("properties.net", &totals));
    let found =
        groups.iter().map(|(net, group)| (&**net, group["n"].as_u64(), group["worst"].as_f64()));
    assert!(found.eq(by_net.iter().map(|(net, all)| (
        *net,
        Some(all.len() as u64),
        all.iter().copied().reduce(f64::max)
    ))));
}

#[test]
fn units_sold_for_each_product_come_from_paid_orders_with_their_lines_embedded() {
    let (fixture, rng, mut sold) =
        (Fixture::new(), &mut Rng::with_seed(1), BTreeMap::<String, Vec<u64>>::new());
    let orders = Documents::open(&fixture.db, "orders").unwrap();
    for id in 0..500 {
        let status = pick(rng, &["paid", "open"]);
        let lines =
            Vec::from_iter((0..rng.u8(..4)).map(|_| (format!("p{}", rng.u8(..30)), rng.u64(1..4))));
        for (product, units) in lines.iter().filter(|_| status == "paid") {
            sold.entry(product.clone()).or_default().push(*units);
        }
        let lines = Json::from_iter(
            lines.iter().map(|(product, units)| json!({"product": product, "units": units})),
        );
        orders.put(&id.to_string(), &json!({"status": status, "lines": lines})).unwrap();
    }
    let mut expected = Vec::from_iter(sold.iter().map(|(product, units)| {
        let (sum, least) = (units.iter().sum::<u64>(), units.iter().min());
        json!({"key": product, "units": sum, "mean": sum as f64 / units.len() as f64, "least": least})
    }));
    expected.sort_by_key(|group| std::cmp::Reverse(group["units"].as_u64()));

    let units = "lines.units";
    let totals =
        [("units", Total::Sum(units)), ("mean", Total::Mean(units)), ("least", Total::Min(units))];
    let lines = orders.find(Match::equal("status", "paid")).unwrap().unwind("lines");
    assert_eq!(bodies(lines.group("lines.product", &totals).sort_desc("units")), json!(expected));
}

#[test]
fn a_nested_field_changes_without_a_rewrite_of_the_rest() {
    let fixture = Fixture::new();
    let people = Documents::open(&fixture.db, "people").unwrap();
    let essay = "word ".repeat(10_000);
    people.put("ada", &json!({"about": {"essay": essay, "home": {"city": "London"}}})).unwrap();
    let before = fixture.db.stats().total.writes.user_bytes;
    people.set("ada", "about.home.city", "Ockham").unwrap();
    people.set("ada", r"about.sites.ada\.example.visits", 1).unwrap();
    assert!(fixture.db.stats().total.writes.user_bytes - before < 200);
    let about = json!({"essay": essay, "home": {"city": "Ockham"}, "sites": {"ada.example": {"visits": 1}}});
    assert_eq!(people.get("ada").unwrap(), Some(json!({"about": about})));
}

#[test]
fn projections_and_fields_reach_through_arrays() {
    let fixture = Fixture::new();
    let orders = Documents::open(&fixture.db, "orders").unwrap();
    let order = json!({"to": {"city": "Oslo", "zip": 1}, "lines": [{"sku": "a", "n": 1}, 5, {"sku": "b", "n": 2}], "x": 0});
    orders.put("1", &order).unwrap();
    let cases = [
        (
            &["to.city", "lines.sku", "nothing"][..],
            json!({"to": {"city": "Oslo"}, "lines": [{"sku": "a"}, {"sku": "b"}]}),
        ),
        (&["lines.2.n", "to", "to.zip", "x.y"], json!({"to": order["to"], "lines": [{"n": 2}]})),
        (&[], json!({})),
    ];
    for (paths, expected) in cases {
        assert_eq!(
            bodies(orders.find(Match::exists("to.zip")).unwrap().project(paths)),
            json!([expected])
        );
        assert_eq!(orders.project("1", paths).unwrap(), Some(expected));
    }
    let fields = ["lines.sku", "lines.1", "lines.3"].map(|path| orders.field("1", path).unwrap());
    assert_eq!(fields, [Some(json!(["a", "b"])), Some(json!(5)), None]);
    assert_eq!(
        orders.find(Match::equal("to", json!({"zip": 1.0, "city": "Oslo"}))).unwrap().count(),
        1
    );
    assert_eq!(orders.project("2", &["x"]).unwrap(), None);
}

#[test]
fn values_of_all_kinds_have_one_order_in_which_large_integers_stay_apart() {
    let fixture = Fixture::new();
    let values = Documents::open(&fixture.db, "values").unwrap();
    let big = 1_u64 << 60;
    let sorted =
        json!([null, false, true, -0.5, 0.1, big, big + 1, u64::MAX, 1e300, "", "a", [], [1], {}]);
    for (id, value) in (10..).zip(sorted.as_array().unwrap().iter().rev()) {
        values.put(&id.to_string(), &json!({"v": value})).unwrap();
    }
    values.create_index("v").unwrap();
    let of =
        |pipeline: Pipeline| Json::from_iter(pipeline.map(|found| found.unwrap().1["v"].clone()));
    assert_eq!(of(values.find(Match::all()).unwrap().sort("v")), sorted);
    assert_eq!(of(values.find(Match::equal("v", big + 1)).unwrap()), json!([big + 1]));
}

#[test]
fn what_is_no_document_or_no_place_in_one_is_refused_and_changes_nothing() {
    let fixture = Fixture::new();
    let (documents, whole) =
        (Documents::open(&fixture.db, "d").unwrap(), json!({"n": 1, "list": [1]}));
    documents.put("1", &whole).unwrap();
    let deep = (0..200).fold(json!(1), |inner, _| json!({"in": inner}));
    assert_refused(documents.put("1", &json!([1])), ErrorKind::InvalidInput, "not a JSON object");
    assert_refused(documents.put("1", &deep), ErrorKind::InvalidInput, "128 deep");
    assert_refused(
        documents.set("1", &".".repeat(100_000), 1),
        ErrorKind::InvalidInput,
        "128 steps",
    );
    assert_refused(documents.set("1", "n.m", 1), ErrorKind::InvalidInput, "n.m");
    assert_refused(documents.set("1", "list.2", 1), ErrorKind::InvalidInput, "from 0 to 1");
    assert_refused(documents.set("2", "n", 1), ErrorKind::NotFound, "\"2\"");
    assert_eq!(documents.get("1").unwrap(), Some(whole));
}

#[test]
fn a_document_that_has_lost_a_row_says_so_and_can_be_put_again() {
    let fixture = Fixture::new();
    let (documents, whole) =
        (Documents::open(&fixture.db, "d").unwrap(), json!({"list": [{"a": 1}, 2]}));
    documents.put("1", &whole).unwrap();
    let rows: Table<String, Vec<u8>, String> = fixture.db.table("d").open().unwrap();
    for (key, _) in rows.partition("1").map(Result::unwrap).take(3) {
        rows.delete("1", key).unwrap();
        assert_refused(documents.get("1"), ErrorKind::Corruption, "do not fit together");
        documents.put("1", &whole).unwrap();
        assert_eq!(documents.get("1").unwrap().as_ref(), Some(&whole));
    }
}

#[test]
fn an_infinite_bound_leaves_its_side_open_to_numbers() {
    let fixture = Fixture::new();
    let documents = Documents::open(&fixture.db, "v").unwrap();
    for (id, x) in [("five", json!(5)), ("null", Json::Null), ("text", json!("5"))] {
        documents.put(id, &json!({"x": x})).unwrap();
    }
    for _ in 0..2 {
        for range in [0.0..f64::INFINITY, f64::NEG_INFINITY..9.0, f64::NEG_INFINITY..f64::INFINITY]
        {
            let found = documents.find(Match::range("x", range)).unwrap();
            assert_eq!(Vec::from_iter(found.map(|found| found.unwrap().0)), ["five"]);
        }
        documents.create_index("x").unwrap();
    }
}
