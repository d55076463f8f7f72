//! `Lists` and `SortedSets`.

use std::collections::{BTreeMap, VecDeque};
use std::thread;

use widerow::models::{Lists, Scope, SortedSets};
use widerow::{Db, ErrorKind, Result};

use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused};

const KEYS: [&str; 2] = ["a", "ab"];

#[derive(Clone, Default)]
struct Deques([VecDeque<u32>; 2]);

impl Deques {
    fn call(&mut self, view: &Lists<u32, impl Scope>, Dice { rng, .. }: Dice<'_>) -> Result<()> {
        let (which, value) = (rng.usize(..2), rng.u32(..));
        let (key, list) = (KEYS[which], &mut self.0[which]);
        match rng.u8(..30) {
            0..7 => {
                list.push_front(value);
                assert_eq!(view.push_front(key, value)?, list.len() as u64);
            }
            7..14 => {
                list.push_back(value);
                assert_eq!(view.push_back(key, value)?, list.len() as u64);
            }
            14..19 => assert_eq!(list.pop_front(), view.pop_front(key)?),
            19..24 => assert_eq!(list.pop_back(), view.pop_back(key)?),
            24 => {
                list.clear();
                view.clear(key)?;
            }
            _ => {
                let wanted = rng.u64(..5)..=pick(rng, &[0, 3, 6, u64::MAX]);
                let expected = (0..).zip(&*list).filter(|(at, _)| wanted.contains(at));
                assert_eq!(
                    view.range(key, wanted.clone())?,
                    Vec::from_iter(expected.map(|(_, &value)| value))
                );
            }
        }
        Ok(())
    }
}

impl Model for Deques {
    type View = Lists<u32>;

    fn open(db: &Db) -> Result<Self::View> {
        Lists::open(db, "v")
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, _: &Db) -> bool {
        KEYS.iter().zip(&self.0).all(|(key, list)| {
            *list == view.range(key, ..).unwrap()
                && view.len(key).unwrap() == list.len() as u64
                && view.is_empty(key).unwrap() == list.is_empty()
        })
    }
}

#[test]
fn lists_equal_deques() {
    trial::run::<Deques>(20);
}

#[test]
fn a_queue_hands_each_job_to_one_worker_in_the_order_of_its_producer() {
    const JOBS: u32 = 2_000;
    let fixture = Fixture::new();
    let queue = &Lists::<(u8, u32)>::open(&fixture.db, "queue").unwrap();
    let work = || {
        Vec::from_iter(
            std::iter::repeat_with(|| queue.pop_front("q").unwrap()).flatten().take(JOBS as usize),
        )
    };
    let taken = thread::scope(|scope| {
        for producer in 0..2 {
            scope.spawn(move || {
                (0..JOBS).for_each(|job| _ = queue.push_back("q", (producer, job)).unwrap())
            });
        }
        [(); 2].map(|()| scope.spawn(work)).map(|worker| worker.join().unwrap())
    });
    for (jobs, producer) in taken.iter().flat_map(|jobs| [(jobs, 0), (jobs, 1)]) {
        assert!(jobs.iter().filter(|job| job.0 == producer).is_sorted());
    }
    let mut all = taken.concat();
    all.sort_unstable();
    assert!(
        all.into_iter().eq((0..2).flat_map(|producer| (0..JOBS).map(move |job| (producer, job))))
    );
    assert_eq!(queue.len("q").unwrap(), 0);
}

#[derive(Clone, Default)]
struct Scores([BTreeMap<String, f64>; 2]);

fn ranked(scores: &BTreeMap<String, f64>) -> Vec<(String, f64)> {
    let mut ranking = Vec::from_iter(scores.clone());
    ranking.sort_by(|a, b| b.1.partial_cmp(&a.1).unwrap());
    ranking
}

impl Scores {
    fn call(&mut self, view: &SortedSets<impl Scope>, Dice { rng, .. }: Dice<'_>) -> Result<()> {
        const SCORES: [f64; 7] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1.0, 2.5, 1e300];
        let (which, member) = (rng.usize(..2), pick(rng, &["", "a", "a\0", "b", "é"]));
        let (key, scores, score) = (KEYS[which], &mut self.0[which], pick(rng, &SCORES));
        match rng.u8(..20) {
            0..5 => assert_eq!(scores.insert(member.into(), score), view.add(key, member, score)?),
            5..9 => {
                let sum = scores.entry(member.into()).or_default();
                *sum += score;
                assert_eq!(view.increment(key, member, score)?, *sum);
            }
            9..12 => assert_eq!(scores.remove(member), view.remove(key, member)?),
            12 => {
                scores.clear();
                view.clear(key)?;
            }
            13..16 => assert_eq!(view.top(key, 3)?, ranked(scores)[..scores.len().min(3)]),
            _ => {
                let wanted = score..pick(rng, &SCORES);
                let expected =
                    ranked(scores).into_iter().filter(|(_, score)| wanted.contains(score));
                let found: Vec<_> =
                    view.range(key, wanted.clone())?.rev().collect::<Result<_>>()?;
                assert_eq!(found, Vec::from_iter(expected.rev()), "{wanted:?}");
            }
        }
        assert_eq!(view.score(key, member)?, scores.get(member).copied());
        Ok(())
    }
}

impl Model for Scores {
    type View = SortedSets;

    fn open(db: &Db) -> Result<Self::View> {
        SortedSets::open(db, "v")
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, _: &Db) -> bool {
        KEYS.iter()
            .zip(&self.0)
            .all(|(key, scores)| view.top(key, usize::MAX).unwrap() == ranked(scores))
    }
}

#[test]
fn sorted_sets_equal_maps_that_are_sorted_for_each_question() {
    trial::run::<Scores>(20);
}

#[test]
fn a_score_that_would_be_nan_is_refused_and_leaves_the_ranking_whole() {
    let fixture = Fixture::new();
    let sets = SortedSets::open(&fixture.db, "sets").unwrap();
    sets.add("k", "ada", f64::INFINITY).unwrap();
    let transaction = fixture.db.transaction().unwrap();
    let refused = sets.within(&transaction).increment("k", "ada", f64::NEG_INFINITY);
    assert_refused(refused, ErrorKind::InvalidInput, "NaN");
    transaction.commit().unwrap();
    assert_eq!(sets.top("k", 9).unwrap(), [("ada".to_owned(), f64::INFINITY)]);
}
