//! Fuzzes an application's own recovery on a simulated disk.
//!
//!     cargo run --release --features sim --example crash_test
//!
//! The application is a bank. It promises that no crash makes or loses money, and that a transfer
//! which it has confirmed stays made. Two ways to write it break those promises, and are caught.

use widerow::sim::{Checked, CrashTest, Failure, Step, Survived};
use widerow::{Db, Durability, Table};

const ACCOUNTS: u64 = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    SyncedBatch,
    /// Confirms what a power cut can still take.
    UnsyncedBatch,
    /// A crash can come between the two halves.
    SeparateWrites,
}

fn balances(db: &Db) -> widerow::Result<Table<u64, (), i64>> {
    db.table("balances").partition_key("account").open()
}

fn receipts(db: &Db) -> widerow::Result<Table<u32, (), i64>> {
    db.table("receipts").partition_key("transfer").open()
}

fn transfer(style: Style, step: &Step<'_>, confirmed: &mut Vec<u32>) -> Checked {
    let db = step.db();
    let [from, to] = [step.below(ACCOUNTS), step.below(ACCOUNTS)];
    let sum = 1 + step.below(99).cast_signed();
    step.note(format_args!("move {sum} from account {from} to {to}"));

    let balances = balances(db)?;
    let mut batch = db.batch();
    let debit = balances.update(from, ()).increment("value", -sum);
    match style {
        Style::SeparateWrites => debit.commit()?,
        _ => batch.update(debit)?,
    }
    batch.update(balances.update(to, ()).increment("value", sum))?;
    batch.put(&receipts(db)?, step.number(), (), &sum)?;
    batch.commit_with(if style == Style::UnsyncedBatch {
        Durability::Process
    } else {
        Durability::Sync
    })?;
    confirmed.push(step.number());
    Ok(())
}

fn audit(db: &Db, confirmed: &[u32]) -> Checked {
    let total: i64 = balances(db)?.scan().map(|row| Ok(row?.2)).sum::<widerow::Result<_>>()?;
    if total != 0 {
        return Err(format!("the books are off by {total}").into());
    }
    let receipts = receipts(db)?;
    for &id in confirmed {
        receipts.get(id, ())?.ok_or_else(|| format!("confirmed transfer {id} is gone"))?;
    }
    Ok(())
}

fn crash_test(style: Style, seeds: u64) -> Result<Survived, Failure> {
    CrashTest::new().seeds(0..seeds).every_operation(true).run(
        |step, confirmed| transfer(style, step, confirmed),
        |db, confirmed| audit(db, confirmed),
    )
}

fn main() {
    for style in [Style::SyncedBatch, Style::UnsyncedBatch, Style::SeparateWrites] {
        match crash_test(style, 50) {
            Ok(survived) => println!("{style:?} survives {survived}.\n"),
            Err(failure) => println!("{style:?} fails. {failure}\n"),
        }
    }
}

#[test]
fn only_the_synced_batch_keeps_the_promises() {
    assert!(crash_test(Style::SyncedBatch, 2).unwrap().recoveries > 200);
    for (style, broken) in
        [(Style::UnsyncedBatch, "is gone"), (Style::SeparateWrites, "the books are off")]
    {
        let failure = crash_test(style, 2).unwrap_err().to_string();
        assert!(failure.contains(broken), "{failure}");
        assert_eq!(failure.matches(": move ").count(), 1, "{failure}");
    }
}
