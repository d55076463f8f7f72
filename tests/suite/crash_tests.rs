//! A `CrashTest` reports the failure that it found, and always ends.

use widerow::sim::{Checked, Crash, CrashTest, Fault, Lasting, Step};
use widerow::{Db, Table};

fn table(db: &Db) -> widerow::Result<Table<u32, (), u32>> {
    db.table("t").partition_key("k").open()
}

fn put(step: &Step<'_>) -> Checked {
    Ok(table(step.db())?.put(step.number(), (), &1)?)
}

#[test]
fn a_panic_counts_even_while_the_disk_fails() {
    let workload = |step: &Step<'_>, _: &mut ()| {
        assert!(put(step).is_ok(), "a write has failed");
        Ok(())
    };
    let failure = CrashTest::new().run(workload, |_, _| Ok(())).unwrap_err();
    assert!(failure.to_string().ends_with("panic: a write has failed"), "{failure}");
}

#[test]
fn a_disk_that_a_step_has_left_failing_is_healed() {
    let workload = |step: &Step<'_>, _: &mut ()| {
        step.machine().crash(Crash::Kill);
        step.machine().fail_after(0, Fault::ALL[0], Lasting::UntilHealed);
        Ok(())
    };
    let survived = CrashTest::new().seeds(0..2).steps(3).run(workload, |_, _| Ok(()));
    assert!(survived.unwrap().recoveries >= 6);
}

#[test]
fn shrinking_keeps_the_step_that_others_depend_on() {
    let workload = |step: &Step<'_>, steps: &mut u32| {
        *steps += 1;
        if step.number() > 1 && *steps == 1 {
            Err("the first step is missing".into())
        } else {
            Ok(())
        }
    };
    let invariant = |_: &Db, steps: &u32| if *steps > 3 { Err("too many".into()) } else { Ok(()) };
    let failure = CrashTest::new().run(workload, invariant).unwrap_err();
    assert!(failure.to_string().ends_with("too many"), "{failure}");
}
