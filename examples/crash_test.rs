//! Fuzzes an application's own recovery on a simulated disk.
//!
//!     cargo run --release --features sim --example crash_test
//!
//! The application is a bank. It promises that no crash makes or loses money, and that a transfer
//! which it has confirmed stays made. Two ways to write it break those promises, and are caught.

use std::error::Error;

use widerow::sim::{Crash, Fault, Lasting, Machine};
use widerow::{Db, Durability, Options, Table};

const SEEDS: u64 = 200;
const CRASHES_PER_SEED: usize = 5;
const ACCOUNTS: i32 = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    SyncedBatch,
    /// Confirms what a power cut can still take.
    UnsyncedBatch,
    /// A crash can come between the two halves.
    SeparateWrites,
}

struct Bank {
    db: Db,
    balances: Table<i32, (), i64>,
    receipts: Table<i64, (), i64>,
}

impl Bank {
    fn new(db: Db) -> widerow::Result<Self> {
        let balances = db.table("balances").partition_key("account").open()?;
        let receipts = db.table("receipts").partition_key("transfer").open()?;
        Ok(Self { db, balances, receipts })
    }

    fn transfer(
        &self,
        style: Style,
        id: i64,
        [from, to]: [i32; 2],
        sum: i64,
    ) -> widerow::Result<()> {
        let mut batch = self.db.batch();
        let debit = self.balances.update(from, ()).increment("value", -sum);
        match style {
            Style::SeparateWrites => debit.commit()?,
            _ => batch.update(debit)?,
        }
        batch.update(self.balances.update(to, ()).increment("value", sum))?;
        batch.put(&self.receipts, id, (), &sum)?;
        match style {
            Style::UnsyncedBatch => batch.commit(),
            _ => batch.commit_with(Durability::Sync),
        }
    }

    fn audit(&self, confirmed: &[i64]) -> Result<(), Box<dyn Error>> {
        let total: i64 = self.balances.scan().map(|row| Ok(row?.2)).sum::<widerow::Result<_>>()?;
        if total != 0 {
            return Err(format!("the books are off by {total}").into());
        }
        for &id in confirmed {
            self.receipts.get(id, ())?.ok_or_else(|| format!("confirmed transfer {id} is gone"))?;
        }
        Ok(())
    }
}

/// One machine's life: work, crash, reopen, audit, and again. The seed decides all of it.
fn crash_test(style: Style, seed: u64) -> Result<(), Box<dyn Error>> {
    let (machine, mut rng) = (Machine::new(seed), fastrand::Rng::with_seed(seed));
    let (mut ids, mut confirmed) = (0.., Vec::new());
    let mut bank = Bank::new(machine.open(Options::new())?)?;
    for _ in 0..CRASHES_PER_SEED {
        machine.crash_after(rng.u32(..200), if rng.bool() { Crash::PowerCut } else { Crash::Kill });
        machine.fail_after(
            rng.u32(..200),
            Fault::ALL[rng.usize(..Fault::ALL.len())],
            Lasting::Once,
        );

        let crashes = machine.crashes();
        for id in ids.by_ref().take_while(|_| machine.crashes() == crashes) {
            let accounts = [rng.i32(0..ACCOUNTS), rng.i32(0..ACCOUNTS)];
            if bank.transfer(style, id, accounts, rng.i64(1..100)).is_ok() {
                confirmed.push(id);
            }
            machine.run_background(&bank.db);
        }

        machine.heal();
        bank = Bank::new(machine.open(Options::new())?)?;
        bank.audit(&confirmed)?;
    }
    Ok(())
}

fn first_failure(style: Style, seeds: u64) -> Option<String> {
    (0..seeds).find_map(|seed| Some(format!("seed {seed}: {}", crash_test(style, seed).err()?)))
}

fn main() {
    for style in [Style::SyncedBatch, Style::UnsyncedBatch, Style::SeparateWrites] {
        match first_failure(style, SEEDS) {
            None => println!("{style:?} survives {} crashes", SEEDS * CRASHES_PER_SEED as u64),
            Some(failure) => println!("{style:?} fails at {failure}"),
        }
    }
}

#[test]
fn only_the_synced_batch_keeps_the_promises() {
    assert_eq!(first_failure(Style::SyncedBatch, 20), None);
    assert!(first_failure(Style::UnsyncedBatch, 20).unwrap().contains("is gone"));
    assert!(first_failure(Style::SeparateWrites, 20).unwrap().contains("the books are off"));
}
