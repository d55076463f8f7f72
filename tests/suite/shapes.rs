//! A row of any serde shape that an open accepts reads back as it was put.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::net::IpAddr;
use std::num::NonZeroU8;

use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use widerow::ErrorKind::SchemaMismatch;
use widerow::{Row, Table, Type, Uuid};

use crate::fixture::{Fixture, assert_refused};

/// Defines a struct or an enum that serde can write and read.
macro_rules! shapes {
    ($($item:item)*) => {$(#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)] $item)*};
}

/// Puts values over each other in every way, in a table of their own and in a dynamic one, while another
/// program keeps a column of its own in each row. With `is_whole_row`, the type would show that column.
fn assert_reads_back<T>(is_whole_row: bool, draw: impl Fn(&mut Rng) -> T)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug,
{
    for (seed, is_dynamic, is_shared) in [(1, false, false), (2, false, true), (3, true, true)] {
        let (mut fixture, mut rng) = (Fixture::new(), Rng::with_seed(seed));
        if is_dynamic {
            let _: Table<i32, i32> = fixture.builder("t").open().unwrap();
        }
        let t: Table<i32, i32, T> = fixture.builder("t").open().unwrap();
        let is_shared = is_shared && !is_whole_row;
        let other = match is_shared && !t.schema().is_dynamic() {
            true => fixture.db.table("t").column("other", Type::Int),
            false => fixture.db.table("t"),
        };
        let other: Table<i32, i32> = other.open().unwrap();
        let mut model = BTreeMap::new();
        for round in 0..200 {
            let (c, value) = (rng.i32(0..4), draw(&mut rng));
            match rng.u8(0..3) {
                0 => assert!(t.compare_and_set(0, c, model.get(&c), Some(&value)).unwrap()),
                _ => t.put(0, c, &value).unwrap(),
            }
            assert_eq!(t.get(0, c).unwrap().as_ref(), Some(&value), "seed {seed}, round {round}");
            if model.insert(c, value).is_none() && is_shared {
                other.update(0, c).set("other", c).commit().unwrap();
            }
            if rng.u8(0..50) == 0 {
                fixture.db.flush().unwrap();
            }
        }
        fixture.everywhere(|db| {
            let t: Table<i32, i32, T> = db.table("t").open().unwrap();
            assert_eq!(t.partition(0).map(Result::unwrap).collect::<BTreeMap<_, _>>(), model);
            let other: Table<i32, i32> = db.table("t").open().unwrap();
            for (c, row) in other.partition(0).map(Result::unwrap).filter(|_| is_shared) {
                assert_eq!(row.get("other"), Some(&c.into()), "seed {seed}");
            }
        });
    }
}

#[track_caller]
fn assert_not_opened<T: Serialize + DeserializeOwned>(naming: &str) {
    let fixture = Fixture::new();
    assert_refused(fixture.builder("t").open::<i32, i32, T>(), SchemaMismatch, naming);
    assert!(fixture.db.table_names().is_empty());
}

fn maybe<T>(rng: &mut Rng, draw: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| draw(rng))
}

fn number(rng: &mut Rng) -> i32 {
    rng.i32(-1..8)
}

fn text(rng: &mut Rng) -> String {
    ["", "a", "b"][rng.usize(0..3)].to_owned()
}

fn texts(rng: &mut Rng) -> Vec<String> {
    (0..rng.u8(0..3)).map(|_| text(rng)).collect()
}

fn some_five() -> Option<i32> {
    Some(5)
}

fn is_seven(number: &i32) -> bool {
    *number == 7
}

fn seven() -> i32 {
    7
}

/// An optional number that is stored as text.
mod spelled {
    use super::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(number: &Option<i32>, out: S) -> Result<S::Ok, S::Error> {
        number.map(|number| number.to_string()).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i32>, D::Error> {
        let text = Option::<String>::deserialize(input)?;
        text.map(|text| text.parse().map_err(serde::de::Error::custom)).transpose()
    }
}

fn always_some<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<i32>>, D::Error> {
    Option::deserialize(input).map(Some)
}

/// Text that no sample guesses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Code(String);

impl TryFrom<String> for Code {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.starts_with("WR-") { Ok(Self(text)) } else { Err("it is no code") }
    }
}

shapes! {
    struct Options {
        plain: Option<i32>,
        #[serde(default = "some_five")]
        defaulted: Option<i32>,
        #[serde(with = "spelled")]
        with: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        skipped: Option<String>,
        twice: Option<Option<i32>>,
        unit: Option<()>,
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "always_some")]
        patch: Option<Option<i32>>,
    }

    enum Shape { Dot, Circle(u8), Box { sides: Vec<String> } }

    #[serde(tag = "state", content = "with")]
    enum Step { Queued, Running(i32) }

    #[serde(tag = "kind")]
    enum Tagged { Start, Move { by: i32, #[serde(skip_serializing_if = "Option::is_none")] note: Option<String> } }
}

fn options(rng: &mut Rng) -> Options {
    Options {
        plain: maybe(rng, number),
        defaulted: maybe(rng, number),
        with: maybe(rng, number),
        skipped: maybe(rng, text),
        twice: maybe(rng, |rng| maybe(rng, number)),
        unit: maybe(rng, |_| ()),
        patch: maybe(rng, |rng| maybe(rng, number)),
    }
}

fn shape(rng: &mut Rng) -> Shape {
    [Shape::Dot, Shape::Circle(rng.u8(..)), Shape::Box { sides: texts(rng) }][rng.usize(0..3)]
        .clone()
}

fn step(rng: &mut Rng) -> Step {
    maybe(rng, number).map_or(Step::Queued, Step::Running)
}

fn tagged(rng: &mut Rng) -> Tagged {
    if rng.bool() {
        Tagged::Start
    } else {
        Tagged::Move { by: number(rng), note: maybe(rng, text) }
    }
}

#[test]
fn every_kind_of_option_does() {
    assert_reads_back(false, options);
    assert_reads_back(false, |rng| maybe(rng, number));
    assert_reads_back(false, |rng| maybe(rng, |rng| maybe(rng, number)));
    assert_reads_back(true, |rng| {
        texts(rng)
            .into_iter()
            .map(|name| (name + "x", maybe(rng, number)))
            .collect::<BTreeMap<_, _>>()
    });
}

#[test]
fn so_do_the_options_of_a_struct_of_which_no_sample_can_be_made() {
    shapes! {
        struct Coded {
            code: Code,
            plain: Option<i32>,
            #[serde(default = "some_five", alias = "fallback")]
            defaulted: Option<i32>,
            #[serde(with = "spelled")]
            with: Option<i32>,
        }
    }
    assert_reads_back(false, |rng| {
        let [plain, defaulted, with] = [(); 3].map(|()| maybe(rng, number));
        Coded { code: Code("WR-1".into()), plain, defaulted, with }
    });
}

#[test]
fn aliases_skips_and_strict_structs_do() {
    shapes! {
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        struct Many {
            #[serde(alias = "a", alias = "zz")]
            first_name: String,
            #[serde(default, skip_serializing_if = "Vec::is_empty")]
            tags: Vec<String>,
            #[serde(default = "seven", skip_serializing_if = "is_seven")]
            lucky: i32,
            #[serde(skip)]
            cache: u8,
            address: IpAddr,
            count: NonZeroU8,
            id: Uuid,
            shape: Option<Shape>,
            event: Tagged,
        }
    }
    assert_reads_back(false, |rng| Many {
        first_name: text(rng),
        tags: texts(rng),
        lucky: number(rng),
        cache: 0,
        address: [10, 0, 0, rng.u8(..)].into(),
        count: NonZeroU8::MIN,
        id: Uuid::from_u128(rng.u128(..)),
        shape: maybe(rng, shape),
        event: tagged(rng),
    });
}

#[test]
fn enums_do_however_they_are_tagged() {
    shapes! {
        #[serde(tag = "tag", content = "content")]
        enum Adjacent { Empty, Number(i32), Maybe(Option<String>), Pair { a: i32, b: Vec<String> } }

        #[serde(untagged)]
        enum Untagged { Number(i32), Texts(Vec<String>), Nothing(Option<bool>) }
    }
    assert_reads_back(false, shape);
    assert_reads_back(false, tagged);
    assert_reads_back(false, |rng| match rng.u8(0..4) {
        0 => Adjacent::Empty,
        1 => Adjacent::Number(number(rng)),
        2 => Adjacent::Maybe(maybe(rng, text)),
        _ => Adjacent::Pair { a: number(rng), b: texts(rng) },
    });
    assert_reads_back(false, |rng| match rng.u8(0..3) {
        0 => Untagged::Number(number(rng)),
        1 => Untagged::Texts(texts(rng)),
        _ => Untagged::Nothing(None),
    });
}

#[test]
fn flattened_structs_enums_and_maps_do() {
    shapes! {
        struct Place { city: String, #[serde(default = "some_five")] floor: Option<i32> }
        struct Flat { id: i32, #[serde(flatten)] place: Option<Place>, #[serde(flatten)] event: Tagged }
        struct Variants { #[serde(flatten)] shape: Shape, #[serde(flatten)] step: Step }
        struct Open { id: Option<i32>, #[serde(flatten)] rest: HashMap<String, i32> }
    }
    assert_reads_back(false, |rng| Flat {
        id: number(rng),
        place: maybe(rng, |rng| Place { city: text(rng), floor: maybe(rng, number) }),
        event: tagged(rng),
    });
    assert_reads_back(false, |rng| Variants { shape: shape(rng), step: step(rng) });
    assert_reads_back(true, |rng| Open {
        id: maybe(rng, number),
        rest: texts(rng).into_iter().map(|name| (name + "x", number(rng))).collect(),
    });

    let fixture = Fixture::new();
    let t: Table<i32, i32, Open> = fixture.builder("t").open().unwrap();
    let row = Open { id: None, rest: [("a".into(), 1)].into() };
    let load = |t: &Table<i32, i32, Open>| {
        let mut load = t.load()?;
        load.put(0, 0, &row).and_then(|()| load.commit())
    };
    load(&t).unwrap();
    assert_refused(load(&t), widerow::ErrorKind::InvalidInput, "replacing");
    load(&t.replacing()).unwrap();
    assert_refused(t.update(0, 0).set("b", "text").commit(), SchemaMismatch, "i32");
    assert_eq!(t.get(0, 0).unwrap().as_ref(), Some(&row));
}

#[test]
fn a_type_that_contains_itself_does() {
    shapes! {
        enum Sum { Of(Box<Sum>, Box<Sum>), Number(i32) }
        struct Tree { sum: Sum, children: Vec<Tree>, next: Option<Box<Tree>> }
    }
    let leaf =
        |rng: &mut Rng| Tree { sum: Sum::Number(number(rng)), children: Vec::new(), next: None };
    assert_reads_back(false, |rng| Tree {
        children: vec![leaf(rng)],
        next: maybe(rng, leaf).map(Box::new),
        ..leaf(rng)
    });
}

#[test]
fn a_type_whose_values_would_not_is_refused_at_the_open() {
    shapes! {
        struct NeverWritten { a: i32, #[serde(skip_serializing)] secret: String }
        struct NoDefault { #[serde(skip_serializing_if = "Vec::is_empty")] tags: Vec<String> }
        struct Deep { inner: Vec<NoDefault> }
        struct OtherDefault { #[serde(default = "some_five", skip_serializing_if = "Option::is_none")] limit: Option<i32> }
        struct NeverRead { a: i32, #[serde(skip_deserializing)] total: i32 }
        struct TwoNames { #[serde(rename(serialize = "out", deserialize = "in"))] a: Option<i32> }
        #[serde(tag = "type")]
        struct WithTag { a: i32 }
        struct Gaps { readings: Vec<Option<Option<i32>>> }
    }
    assert_not_opened::<NeverWritten>("secret");
    assert_not_opened::<NoDefault>("tags");
    assert_not_opened::<Deep>("tags");
    assert_not_opened::<OtherDefault>("limit");
    assert_not_opened::<NeverRead>("total");
    assert_not_opened::<TwoNames>("out");
    assert_not_opened::<WithTag>("type");
    assert_not_opened::<Gaps>("readings");
    assert_not_opened::<BTreeMap<i32, i32>>("must be text");

    let fixture = Fixture::new();
    let t: Table<i32, i32, WithTag> =
        fixture.builder("t").column("type", Type::Text).column("a", Type::Int).open().unwrap();
    t.put(0, 0, &WithTag { a: 1 }).unwrap();
    assert!(t.compare_and_set(0, 0, Some(&WithTag { a: 1 }), None).unwrap());
}

#[test]
fn a_value_that_no_sample_stood_for_is_refused_at_its_put() {
    shapes! {
        enum State { On, #[serde(skip_deserializing)] Broken }
        struct Lamp { state: State, #[serde(skip_serializing_if = "is_seven")] watts: i32 }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Lamp> = fixture.builder("t").open().unwrap();
    assert_refused(t.put(0, 0, &Lamp { state: State::Broken, watts: 1 }), SchemaMismatch, "Broken");
    assert_refused(t.put(0, 0, &Lamp { state: State::On, watts: 7 }), SchemaMismatch, "watts");
    assert_eq!(t.get(0, 0).unwrap(), None);
}

#[test]
fn a_field_that_is_only_read_keeps_what_updates_give_it() {
    shapes! {
        struct Post { text: String, #[serde(default, skip_serializing)] likes: i64 }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Post> = fixture.builder("t").open().unwrap();
    t.put(0, 0, &Post { text: "a".into(), likes: 0 }).unwrap();
    t.increment(0, 0, "likes", 3).unwrap();
    let (seen, edited) = (t.get(0, 0).unwrap(), Post { text: "b".into(), likes: 3 });
    assert!(t.compare_and_set(0, 0, seen.as_ref(), Some(&edited)).unwrap());
    assert_eq!(t.get(0, 0).unwrap(), Some(edited));
}

#[test]
fn a_default_is_for_rows_that_never_had_the_field() {
    shapes! {
        struct Limited { #[serde(default = "some_five")] limit: Option<i32> }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Limited> = fixture.builder("t").open().unwrap();
    let all: Table<i32, i32> = fixture.builder("t").open().unwrap();
    let limit = || t.get(0, 0).unwrap().unwrap().limit;
    all.put(0, 0, &Row::new()).unwrap();
    assert_eq!(limit(), Some(5));
    t.update(0, 0).set_serialized("limit", &None::<i32>).commit().unwrap();
    assert_eq!((limit(), all.get(0, 0).unwrap()), (None, Some(Row::new())));
    t.update(0, 0).remove("limit").commit().unwrap();
    assert_eq!(limit(), Some(5));
}

#[test]
fn an_edit_that_the_type_could_not_read_is_refused() {
    shapes! {
        enum Plan { Free, Paid }
        struct Account { credits: u32, plan: Plan, tags: Vec<String> }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Account> = fixture.builder("t").open().unwrap();
    let account = Account { credits: 1, plan: Plan::Free, tags: Vec::new() };
    t.put(0, 0, &account).unwrap();
    assert_refused(t.increment(0, 0, "credits", -2), SchemaMismatch, "credits");
    assert_refused(t.update(0, 0).set("credits", 1_i64 << 32).commit(), SchemaMismatch, "u32");
    assert_refused(t.update(0, 0).set("plan", "paid").commit(), SchemaMismatch, "`Paid`");
    assert_refused(t.update(0, 0).set_serialized("tags", &[1, 2]).commit(), SchemaMismatch, "tags");
    assert_refused(t.update(0, 0).remove("credits").commit(), SchemaMismatch, "credits");
    assert_refused(
        t.update(0, 0).set_serialized("credits", &None::<u32>).commit(),
        SchemaMismatch,
        "credits",
    );
    assert_eq!(t.get(0, 0).unwrap(), Some(account));
    t.update(0, 0).set("plan", "Paid").increment("credits", -1).commit().unwrap();

    let bytes: Table<i32, i32, u8> = fixture.builder("single").open().unwrap();
    assert_refused(bytes.increment(0, 0, "value", 256), SchemaMismatch, "u8");
    let maps: Table<i32, i32, BTreeMap<String, u8>> = fixture.builder("maps").open().unwrap();
    assert_refused(maps.update(0, 0).set("a", "text").commit(), SchemaMismatch, "u8");
}

#[test]
fn compare_and_set_takes_a_nan_for_a_nan() {
    shapes! {
        struct Reading { value: f64, parts: HashMap<String, f32> }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Reading> = fixture.builder("t").open().unwrap();
    let reading = |last| Reading {
        value: f64::NAN,
        parts: (0..9_u8).map(|n| (n.to_string(), last * f32::from(n))).collect(),
    };
    t.put(0, 0, &reading(1.0)).unwrap();
    assert!(!t.compare_and_set(0, 0, Some(&reading(2.0)), None).unwrap());
    assert!(t.compare_and_set(0, 0, Some(&reading(1.0)), Some(&reading(f32::NAN))).unwrap());

    let all: Table<i32, i32> = fixture.builder("t").open().unwrap();
    let seen = all.get(0, 0).unwrap();
    assert!(!all.compare_and_set(0, 0, Some(&Row::new().with("value", f64::NAN)), None).unwrap());
    assert!(all.compare_and_set(0, 0, seen.as_ref(), None).unwrap());
}

#[test]
fn a_flattened_put_leaves_nothing_of_a_former_variant_and_follows_an_alias() {
    shapes! {
        struct Older { name: String, #[serde(flatten)] event: Tagged }
        struct Newer { #[serde(alias = "name")] full: String, #[serde(flatten)] event: Tagged }
    }
    let fixture = Fixture::new();
    let old: Table<i32, i32, Older> = fixture.builder("t").open().unwrap();
    let new: Table<i32, i32, Newer> = fixture.builder("t").open().unwrap();
    let all: Table<i32, i32> = fixture.builder("t").open().unwrap();
    old.put(0, 0, &Older { name: "a".into(), event: Tagged::Move { by: 1, note: None } }).unwrap();
    new.put(0, 0, &Newer { full: "b".into(), event: Tagged::Start }).unwrap();
    assert_eq!(all.get(0, 0).unwrap(), Some(Row::new().with("full", "b").with("kind", "Start")));
    old.put(0, 0, &Older { name: "c".into(), event: Tagged::Start }).unwrap();
    assert_eq!(new.get(0, 0).unwrap().unwrap().full, "c");
}

#[test]
fn a_value_that_would_come_back_changed_is_refused_where_no_sample_could_tell() {
    shapes! {
        struct Limit { #[serde(default = "some_five", skip_serializing_if = "Option::is_none")] limit: Option<i32>, twice: Option<Option<i32>> }
        struct Flat { #[serde(flatten)] inner: Limit }
        struct Chain { next: Option<Box<Chain>> }
    }
    let fixture = Fixture::new();
    let t: Table<i32, i32, Flat> = fixture.builder("flat").open().unwrap();
    let flat = |limit, twice| Flat { inner: Limit { limit, twice } };
    t.put(0, 0, &flat(Some(1), None)).unwrap();
    assert_refused(t.put(0, 0, &flat(None, None)), SchemaMismatch, "default");
    assert_refused(t.put(0, 0, &flat(Some(1), Some(None))), SchemaMismatch, "Some(None)");

    let t: Table<i32, i32, Chain> = fixture.builder("chain").open().unwrap();
    let long = (0..1100).fold(Chain { next: None }, |next, _| Chain { next: Some(next.into()) });
    let put = || t.put(0, 0, &long);
    let put = std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, put).unwrap().join()
    });
    assert_refused(put.unwrap(), SchemaMismatch, "depth");
}
