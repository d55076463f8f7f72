//! What finds, projections and pipelines give, with an index and without.

use std::collections::BTreeMap;

use fastrand::Rng;
use widerow::models::{Documents, Json, Match, Pipeline, Total, json};

use super::all_of;
use crate::fixture::Fixture;
use crate::models::real_data;
use crate::models::trial::pick;

fn bodies(pipeline: Pipeline) -> Json {
    pipeline.map(|found| found.unwrap().1).collect()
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
fn a_total_that_json_cannot_hold_is_refused() {
    let fixture = Fixture::new();
    let all = Documents::open(&fixture.db, "all").unwrap();
    all.put("1", &json!({"whole": [u64::MAX, 1], "huge": [1e308, 1e308], "fits": [u64::MAX, -1]}))
        .unwrap();
    let total = |total| {
        let mut groups = all.find(Match::all()).unwrap().group("none", &[("n", total)]);
        groups.next().unwrap().map(|(_, group)| group["n"].clone()).map_err(|error| error.kind())
    };
    assert_eq!(total(Total::Sum("fits")), Ok(json!(u64::MAX - 1)));
    assert_eq!(total(Total::Mean("none")), Ok(json!(null)));
    for overflowing in [Total::Sum("whole"), Total::Sum("huge"), Total::Mean("huge")] {
        assert_eq!(total(overflowing), Err(widerow::ErrorKind::InvalidInput));
    }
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
