//! The social network of the examples, under crashes and failing calls.

#[path = "../../../examples/social.rs"]
mod example;

use std::time::Duration;

use example::{Network, Post, SESSION};
use fastrand::Rng;
use widerow::models::{Expiry, KeyValue, Lists};
use widerow::sim::{Crash, Fault, Lasting, Machine};
use widerow::{Durability, Options};

use super::trial::pick;
use crate::fixture::Fixture;

const USERS: [&str; 5] = ["ada", "bob", "cyd", "dee", "eli"];
const CRASHES_PER_SEED: u64 = 5;

/// A user's token is their name. Returns a post that was confirmed.
fn act(network: &Network, rng: &mut Rng) -> Option<Post> {
    let (user, other) = (pick(rng, &USERS), pick(rng, &USERS));
    // Any call may fail, for the disk or for a session that has expired.
    match rng.u8(..10) {
        0 | 1 => network.log_in(user, user).ok().and(None),
        2 | 3 => network.follow(user, other).ok().and(None),
        4 => network.unfollow(user, other).ok().and(None),
        5 => network.read_wall(user).ok().and(None),
        _ => network.post(user, &rng.u64(..).to_string()).ok(),
    }
}

/// Returns how many posts there were in the end.
fn crash_test(seed: u64) -> usize {
    let (machine, rng, mut kept) = (Machine::new(seed), &mut Rng::with_seed(seed), Vec::new());
    let durability = pick(rng, &[Durability::Sync, Durability::Process]);
    let mut db = machine.open(Options::new().durability(durability)).unwrap();
    let mut network = Network::open(&db).unwrap();
    for life in 0..CRASHES_PER_SEED {
        let crash = pick(rng, &[Crash::Kill, Crash::PowerCut]);
        machine.crash_after(rng.u32(..400), crash);
        machine.fail_after(rng.u32(..400), pick(rng, Fault::ALL), Lasting::Once);
        while machine.crashes() == life {
            kept.extend(act(&network, rng).filter(|_| durability == Durability::Sync));
            machine.advance_clock(pick(rng, &[Duration::ZERO, SESSION / 20]));
            machine.run_background(&db);
        }
        machine.heal();
        db = machine.open(Options::new().durability(durability)).unwrap();
        network = Network::open(&db).unwrap();
        let found = network.audit().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(kept.iter().all(|post| found.contains(post)), "seed {seed} has lost a post");
        // What one open has shown is never lost.
        kept = found;
    }
    kept.len()
}

#[test]
fn no_crash_puts_its_views_out_of_step_or_loses_a_confirmed_post() {
    let seeds = std::env::var("WIDEROW_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    let posts: usize = (0..seeds).map(crash_test).sum();
    println!("{posts} posts through {} crashes", seeds * CRASHES_PER_SEED);
    assert!(posts as u64 > 10 * seeds);
}

#[test]
fn its_audit_notices_a_part_of_a_post() {
    for takes_the_notification in [false, true] {
        let fixture = Fixture::new();
        let network = Network::open(&fixture.db).unwrap();
        ["ada", "bob"].iter().for_each(|user| network.log_in(user, user).unwrap());
        network.follow("bob", "ada").unwrap();
        network.post("ada", "hello").unwrap();
        Lists::<Post>::open(&fixture.db, "walls").unwrap().pop_front("bob").unwrap();
        if takes_the_notification {
            KeyValue::<i64>::open(&fixture.db, "notifications")
                .unwrap()
                .set("bob", 0, Expiry::Never)
                .unwrap();
        }
        assert!(network.audit().is_err());
    }
}

#[test]
fn it_runs_and_a_session_ends_half_an_hour_after_its_last_use() {
    example::main().unwrap();
    let fixture = Fixture::new();
    let network = Network::open(&fixture.db).unwrap();
    network.log_in("ada", "token").unwrap();
    for (pause, lives) in [(SESSION * 3 / 4, true), (SESSION * 3 / 4, true), (SESSION, false)] {
        fixture.clock.advance(pause);
        assert_eq!(network.post("token", "hello").is_ok(), lives);
    }
}
