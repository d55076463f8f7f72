//! Makes random calls to a view and to its model, alone and in transactions, on a disk that crashes.

use std::time::Duration;

use fastrand::Rng;
use widerow::sim::{Crash, Machine};
use widerow::{Db, Durability, Options, Result, Transaction};

const STEPS: usize = 150;

pub trait Model: Clone + Default {
    type View;

    fn open(db: &Db) -> Result<Self::View>;

    /// Makes a call to both and asserts equal answers. The model goes first, since the view may crash.
    fn step(
        &mut self,
        view: &Self::View,
        scope: Option<&Transaction<'_>>,
        dice: Dice<'_>,
    ) -> Result<()>;

    /// Whether all that the view holds is what the model does.
    fn agrees(&self, view: &Self::View, db: &Db) -> bool;
}

pub struct Dice<'a> {
    pub rng: &'a mut Rng,
    /// In milliseconds.
    pub now: i64,
}

/// [`Model::step`], by a method `call` that is generic over the view's scope.
macro_rules! step_by_call {
    () => {
        fn step(
            &mut self,
            view: &Self::View,
            scope: Option<&widerow::Transaction<'_>>,
            dice: Dice<'_>,
        ) -> Result<()> {
            match scope {
                Some(transaction) => self.call(&view.within(transaction), dice),
                None => self.call(view, dice),
            }
        }
    };
}
pub(super) use step_by_call;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn run<M: Model>(seeds: u64) {
    let crashes: u64 = (0..seeds).map(run_seed::<M>).sum();
    assert!(crashes >= seeds, "only {crashes} crashes");
}

fn run_seed<M: Model>(seed: u64) -> u64 {
    println!("seed {seed}");
    let (machine, rng, mut model) = (Machine::new(seed), &mut Rng::with_seed(seed), M::default());
    let open = |rng: &mut Rng| {
        let db = machine.open(Options::new().durability(Durability::Sync)).unwrap();
        let view = M::open(&db).unwrap();
        machine.crash_after(rng.u32(..300), pick(rng, &[Crash::Kill, Crash::PowerCut]));
        (view, db, machine.crashes())
    };
    let (mut view, mut db, mut life) = open(rng);
    for _ in 0..STEPS {
        machine.advance_clock(Duration::from_millis(pick(rng, &[0, 0, 1, 30, 200])));
        let mut next = model.clone();
        match commit_or_drop(&db, &view, (&model, &mut next), rng) {
            Ok(()) => model = next.clone(),
            Err(error) => assert!(machine.crashes() > life, "{error:?}"),
        }
        machine.run_background(&db);
        if machine.crashes() > life {
            (view, db, life) = open(rng);
            // The commit that the crash struck is whole or absent.
            model = [next, model].into_iter().find(|model| model.agrees(&view, &db)).unwrap();
        } else if rng.u8(..10) == 0 {
            assert!(model.agrees(&view, &db));
        }
    }
    life
}

fn commit_or_drop<M: Model>(
    db: &Db,
    view: &M::View,
    (model, next): (&M, &mut M),
    rng: &mut Rng,
) -> Result<()> {
    let now = db.now().0;
    if rng.bool() {
        return next.step(view, None, Dice { rng, now });
    }
    let transaction = db.transaction()?;
    for _ in 0..rng.u8(..6) {
        next.step(view, Some(&transaction), Dice { rng, now })?;
    }
    if rng.u8(..5) == 0 {
        next.clone_from(model);
        return Ok(());
    }
    transaction.commit()
}
