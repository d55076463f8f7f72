//! Random documents, changes and conditions, held against a map of JSON.

use std::collections::BTreeMap;

use fastrand::Rng;
use widerow::models::{Documents, Json, Match, Scope, json};
use widerow::{Db, Result, Table, Transaction};

use super::all_of;
use crate::models::trial::{self, Dice, Model, pick};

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
