//! The lab's report, and what a real browser makes of it.

use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_says};

const FILE: &str = "<img src=x onerror=document.title=1>&amp;.csv";

/// Writes `report.html` for a file whose name is markup.
fn reported() -> Sandbox {
    let sandbox = Sandbox::new();
    let rows = (0..12_000).map(|n| format!("{},{n:0100}\n", n * 7919 % 9001));
    sandbox.write(FILE, format!("id,note\n{}", rows.collect::<String>()));
    let flags = ["--csv", FILE, "--key", "id", "--memory", "1MiB", "--report", "report.html"];
    sandbox.run(&[&["lab"], &flags[..]].concat()).succeeds();
    sandbox
}

#[test]
fn the_report_has_its_charts_and_keeps_a_name_as_text() {
    let page = std::fs::read_to_string(reported().path("report.html")).unwrap();
    assert_says(&page, &["The trade-off", "Bytes by cause", "Over time", "shape of each tree"]);
    assert_says(&page, &["<h1>&lt;img src=x onerror=document.title=1&gt;&amp;amp;.csv</h1>"]);
    assert_eq!(page.matches("<svg").count(), 5 + 8);
    assert!(!page.contains("<img"));
}

#[test]
fn a_chart_can_be_had_alone_and_a_bad_place_is_refused_before_the_run() {
    let sandbox = Sandbox::new();
    sandbox.run(&["lab", "--rows", "100", "--report", "chart.svg"]).succeeds();
    let chart = std::fs::read_to_string(sandbox.path("chart.svg")).unwrap();
    assert!(chart.starts_with("<svg") && chart.contains("btree"));
    for place in ["missing/report.html", ".", "rows.csv"] {
        sandbox.run(&["lab", "--report", place]).fails_saying(&["cannot write the report to"]);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn in_a_browser_it_asks_for_nothing_and_is_legible_in_light_and_dark() {
    let sandbox = reported();
    sandbox.write("probe.html", include_str!("lab_probe.html"));
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .args(["--allow-file-access-from-files", "--dump-dom"])
        .arg(sandbox.path("probe.html"))
        .output()
        .unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let found = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let found = found.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr))).0;
    let found = found.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
    let views: [Value; 3] = serde_json::from_str(&found).unwrap();

    for view in &views {
        assert_eq!(view["heading"], FILE);
        assert_eq!(view["title"], format!("{FILE} · widerow lab"));
        assert_eq!(view["charts"], 5 + 8);
        assert_eq!(
            view["onTheTradeOff"].as_array().unwrap().iter().filter(|it| *it == "btree").count(),
            2
        );
        assert_eq!(view["scrollsSideways"], false);
        for fault in ["requests", "references", "faint", "clipped", "overlapping"] {
            assert_eq!(view[fault], Value::Array(Vec::new()), "{fault}");
        }
    }
    let [light, dark, _] = views.map(|view| view["brightness"].as_f64().unwrap());
    assert!(light > 0.9 && dark < 0.05, "{light}, {dark}");
}
