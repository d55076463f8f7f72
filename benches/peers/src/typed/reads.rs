//! The timed reads. Questions are drawn while the clock stands, and every answer is checked.

use std::iter::repeat_with;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::answers::{Answers, Check};
use super::engine::Client;
use super::set::Record;

const NEWEST_ROWS: usize = 50;
const WINDOW_ROWS: usize = 100;
/// The reads that are timed together. A cold cell has just one batch.
const BATCH: usize = 500;

#[derive(Clone, Copy, Debug)]
pub enum Read {
    Get,
    Newest,
    Window,
}

/// Returns the operations done, and the time that they took.
pub fn batch<R: Record>(
    client: &mut impl Client<R>,
    read: Read,
    answers: &Answers,
    rng: &mut Rng,
) -> Result<(usize, Duration)> {
    let draw = || match read {
        Read::Get => answers.window(1, rng),
        Read::Newest => answers.newest(NEWEST_ROWS, rng),
        Read::Window => answers.window(WINDOW_ROWS, rng),
    };
    let questions: Vec<_> = repeat_with(draw).take(BATCH).collect();
    let start = Instant::now();
    for question in &questions {
        let (name, time, mut found) = (question.name, question.time, Check::default());
        let mut visit = |time, record: R| found.add(time, &record);
        match read {
            Read::Get => client.get(name, time)?.into_iter().for_each(|record| visit(time, record)),
            Read::Newest => client.newest(name, NEWEST_ROWS, visit)?,
            Read::Window => client.window(name, time, WINDOW_ROWS, visit)?,
        }
        ensure!(found == question.expected, "{read:?} of {name} at {time} returned the wrong rows");
    }
    Ok((BATCH, start.elapsed()))
}

/// Returns the rows added up, and the time that it took.
pub fn sum(answers: &Answers, add_up: impl FnOnce() -> Result<f64>) -> Result<(usize, Duration)> {
    let start = Instant::now();
    answers.check_sum(add_up()?)?;
    Ok((answers.rows(), start.elapsed()))
}

/// Repeats `step` for an eighth of `span` to warm up, and then for `span`. Returns its rate a second.
pub fn warm_rate(
    span: Duration,
    mut step: impl FnMut() -> Result<(usize, Duration)>,
) -> Result<f64> {
    let mut rate_over = |span| {
        let (mut operations, mut elapsed) = (0, Duration::ZERO);
        while operations == 0 || elapsed < span {
            let (done, took) = step()?;
            (operations, elapsed) = (operations + done, elapsed + took);
        }
        Ok(operations as f64 / elapsed.as_secs_f64())
    };
    rate_over(span / 8).and_then(|_| rate_over(span))
}
