//! At the lab's own scale, the engines show the shape that the models predict.

use widerow::lab::{Comparison, Contender, Lab, Script, Workload};

fn at_full_scale(name: &str, engines: &[&str]) -> Comparison {
    let workload = Workload::named(name, None).unwrap();
    let mut among = Contender::all(&workload.outline().unwrap());
    among.retain(|contender| engines.contains(&contender.name()));
    Lab::new().run(&workload, &among).unwrap()
}

#[test]
#[ignore = "takes a quarter of a minute"]
fn tiers_write_least_levels_read_and_waste_least_and_the_btree_trades_writes_for_reads() {
    let names = ["size-tiered", "lazy-leveling", "leveled", "btree"];
    let comparison = at_full_scale("mixed", &names);
    assert_eq!(comparison.caveats.len(), 0);
    let all @ [tiered, lazy, leveled, btree] = names.map(|name| comparison.engine(name).unwrap());
    assert!(leveled.levels >= 3 && btree.levels >= 3);
    assert!(all.is_sorted_by(|a, b| a.write_amplification * 1.1 < b.write_amplification));
    assert!(all.is_sorted_by(|a, b| a.read_amplification > b.read_amplification * 1.1));
    // Lazy leveling's space is about leveling's, as the models say.
    let [least, between, most] = [leveled, lazy, tiered].map(|of| of.mean_space_amplification);
    assert!(least < between * 1.05 && between * 1.1 < most, "{least}, {between}, {most}");
    assert!(all.iter().all(|of| of.peak_space_amplification >= leveled.peak_space_amplification));
    assert!(btree.write_amplification > 2.5 * leveled.write_amplification);
}

#[test]
#[ignore = "takes some seconds"]
fn time_windows_write_a_time_series_about_twice_and_give_its_disk_back() {
    let outcome = at_full_scale("time-series", &["time-window"]).engines.remove(0);
    let times_written = outcome.counters.writes.amplification_per_flushed_byte();
    assert!((1.8..2.2).contains(&times_written), "{times_written}");
    assert!(outcome.peak_space_amplification < 1.5, "{}", outcome.peak_space_amplification);
}
