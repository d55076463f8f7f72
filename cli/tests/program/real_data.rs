//! Public data sets load and read back, value for value, across a flush and a compaction.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::public_data;
use crate::sandbox::{Sandbox, assert_says};

struct DataSet {
    file: &'static str,
    key: &'static str,
    /// The key's columns, of which the first is the partition key.
    key_columns: &'static [&'static str],
    types: &'static [&'static str],
    rows: usize,
    partitions: usize,
}

#[test]
fn cloudwatch_metrics_with_repeated_keys() {
    check(&DataSet {
        file: "nab_cloudwatch.csv",
        key: "(series), timestamp desc",
        key_columns: &["series", "timestamp"],
        types: &["timestamp timestamp", "value double"],
        rows: 67_718,
        partitions: 17,
    });
}

#[test]
fn hourly_weather_with_missing_values_and_exponents() {
    check(&DataSet {
        file: "nyc_weather_hourly.csv",
        key: "(origin), time_hour",
        key_columns: &["origin", "time_hour"],
        types: &["time_hour timestamp", "wind_dir bigint", "wind_gust double", "pressure double"],
        rows: 26_115,
        partitions: 3,
    });
}

#[test]
fn daily_weather() {
    check(&DataSet {
        file: "seattle_ny_weather_daily.csv",
        key: "(location), date",
        key_columns: &["location", "date"],
        types: &["date date", "temp_min double"],
        rows: 2_922,
        partitions: 2,
    });
}

#[test]
fn zip_codes_with_leading_zeros() {
    check(&DataSet {
        file: "zipcodes.csv",
        key: "(state), city, zip_code",
        key_columns: &["state", "city", "zip_code"],
        types: &["zip_code text", "longitude double"],
        rows: 42_049,
        partitions: 59,
    });
}

#[test]
fn flight_routes() {
    check(&DataSet {
        file: "flights-airport.csv",
        key: "(origin), destination",
        key_columns: &["origin", "destination"],
        types: &["count bigint"],
        rows: 5_366,
        partitions: 303,
    });
}

type Row = BTreeMap<String, String>;

fn check(data: &DataSet) {
    let Some(path) = public_data::find(&format!("data/{}", data.file)) else { return };
    let mut expected = BTreeMap::new();
    for row in csv::Reader::from_path(&path).unwrap().deserialize::<Row>() {
        let row = row.unwrap();
        let key: Vec<_> = data.key_columns.iter().map(|&name| as_printed(&row[name])).collect();
        expected.insert(key, row);
    }
    assert_eq!(expected.len(), data.rows);
    assert_eq!(expected.keys().map(|key| &key[0]).collect::<BTreeSet<_>>().len(), data.partitions);

    let sandbox = Sandbox::new();
    let import = ["import", "db", "t", path.to_str().unwrap(), "--key", data.key, "--null", "NA"];
    let imported = sandbox.run(&import).succeeds();
    assert_says(&imported.stdout, &[&format!("Imported {} rows", data.rows)]);
    assert_says(&imported.stderr, data.types);
    assert!(!imported.stderr.contains("warning"), "{}", imported.stderr);
    assert_eq!(sandbox.rows("SELECT count(*) FROM t"), [json!({"count": data.rows})]);

    let loaded = sandbox.print("json", "SELECT * FROM t");
    for line in loaded.lines() {
        let stored: BTreeMap<String, Value> = serde_json::from_str(line).unwrap();
        let key = data.key_columns.iter().map(|&name| stored[name].as_str().unwrap().to_owned());
        let row = expected.remove(&key.collect::<Vec<_>>()).unwrap();
        assert!(stored.keys().eq(row.keys()), "{line} is not {row:?}");
        assert!(
            row.iter().all(|(name, field)| spells(field, &stored[name])),
            "{line} is not {row:?}"
        );
    }
    assert_eq!(expected.len(), 0);

    // Loading again gives the compaction two versions of every row to merge.
    for step in [&import[..], &["flush", "db"], &["compact", "db"]] {
        sandbox.run(step).succeeds();
        assert!(sandbox.print("json", "SELECT * FROM t") == loaded, "{step:?} changed the rows");
    }
}

fn spells(field: &str, stored: &Value) -> bool {
    match stored {
        Value::Null => field == "NA" || field.is_empty(),
        Value::Number(number) => number.as_f64() == field.parse().ok(),
        text => *text == as_printed(field),
    }
}

/// These files' timestamps, all in whole seconds and UTC, as CQL prints them. Other text as it is.
fn as_printed(field: &str) -> String {
    let is_timestamp = field.get(4..5) == Some("-") && field.get(13..14) == Some(":");
    if is_timestamp {
        format!("{} {}.000Z", &field[..10], &field[11..19])
    } else {
        field.to_owned()
    }
}
