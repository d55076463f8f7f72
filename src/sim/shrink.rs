//! Cuts a failing history down to the few operations that matter.

use super::history::{Change, History, Op, Pace, Strike, Write};

/// Returns a history that still `fails`, and from which no single cut or simplification does.
pub(super) fn shrink(mut history: History, fails: impl Fn(&History) -> bool) -> History {
    loop {
        let before = history.clone();
        remove_stretches(&mut history, &fails);
        simplify_each(&mut history, &fails);
        if history == before {
            return history;
        }
    }
}

fn remove_stretches(history: &mut History, fails: &impl Fn(&History) -> bool) {
    let lengths = std::iter::successors(Some(history.ops.len() / 2), |len| Some(len / 2));
    for len in lengths.take_while(|&len| len > 1).chain([1]) {
        let mut end = history.ops.len();
        while end > 0 {
            let (start, mut shorter) = (end.saturating_sub(len), history.clone());
            shorter.ops.drain(start..end);
            if fails(&shorter) || retime(&mut shorter, len, fails) {
                *history = shorter;
            }
            end = start;
        }
    }
}

/// Removing an operation moves the call that a strike hits. This looks for it again, nearby.
fn retime(history: &mut History, removed: usize, fails: &impl Fn(&History) -> bool) -> bool {
    const SHORT_ENOUGH: usize = 24;
    if removed > 1 || history.ops.len() > SHORT_ENOUGH {
        return false;
    }
    for position in 0..history.ops.len() {
        let Some(original) = delay(&mut history.ops[position]).map(|after| *after) else {
            continue;
        };
        for earlier in (original.saturating_sub(16)..original).chain([original]) {
            delay(&mut history.ops[position]).into_iter().for_each(|after| *after = earlier);
            if earlier < original && fails(history) {
                return true;
            }
        }
    }
    false
}

fn delay(op: &mut Op) -> Option<&mut u32> {
    match op {
        Op::Strike(strike) | Op::StrikeNextOpen(strike) => match strike {
            Strike::Crash { after, .. } => after.as_mut(),
            Strike::Fail { after, .. } => Some(after),
        },
        _ => None,
    }
}

fn simplify_each(history: &mut History, fails: &impl Fn(&History) -> bool) {
    for position in 0..history.ops.len() {
        loop {
            let mut candidates = simpler(&history.ops[position]).into_iter().map(|op| {
                let mut candidate = history.clone();
                candidate.ops[position] = op;
                candidate
            });
            let Some(simpler) = candidates.find(fails) else { break };
            *history = simpler;
        }
    }
}

fn simpler(op: &Op) -> Vec<Op> {
    let mut ops = match *op {
        Op::Write(ref write, durability) => {
            let writes = simpler_writes(write).map(|write| Op::Write(write, durability));
            writes.chain([Op::Write(write.clone(), None)]).collect()
        }
        Op::Batch(ref writes, durability) => {
            let alone = writes.iter().map(|write| Op::Write(write.clone(), Some(durability)));
            let without = |at| Op::Batch([&writes[..at], &writes[at + 1..]].concat(), durability);
            alone.chain((0..writes.len()).map(without)).collect()
        }
        Op::Read(read, _) => vec![Op::Read(read, None)],
        Op::Step(task, _) => vec![Op::Step(task, Pace::AtOnce)],
        Op::Merge(table, files, _) => vec![Op::Merge(table, files, Pace::AtOnce)],
        Op::Strike(Strike::Crash { crash, seed, .. }) => {
            vec![Op::Strike(Strike::Crash { crash, after: None, seed })]
        }
        _ => Vec::new(),
    };
    ops.retain(|other| other != op);
    ops
}

fn simpler_writes(write: &Write) -> impl Iterator<Item = Write> {
    let change = match write.change {
        Change::Put(_) | Change::Update(_) | Change::Increment(_) | Change::CompareAndSet(..) => {
            Change::Put(Default::default())
        }
        _ => Change::Delete,
    };
    let (base, untimed) = (write.clone(), Write { skew: None, ..write.clone() });
    [Write { ttl: None, ..base.clone() }, untimed, Write { change, ..base }].into_iter()
}
