//! Cuts a failing history down to the few operations that matter.

use super::history::{Change, Op, Pace, Strike, Write};

/// An operation of a history that can be cut anywhere.
pub(super) trait Shrink: Clone + PartialEq {
    /// What might stand in its place.
    fn simpler(&self) -> Vec<Self>;
    fn strike(&mut self) -> Option<&mut Strike>;
}

/// Returns a history that still `fails`, and from which no single cut or simplification does.
pub(super) fn shrink<O: Shrink>(mut ops: Vec<O>, fails: impl Fn(&[O]) -> bool) -> Vec<O> {
    loop {
        let before = ops.clone();
        remove_stretches(&mut ops, &fails);
        simplify_each(&mut ops, &fails);
        if ops == before {
            return ops;
        }
    }
}

fn remove_stretches<O: Shrink>(ops: &mut Vec<O>, fails: &impl Fn(&[O]) -> bool) {
    let lengths = std::iter::successors(Some(ops.len() / 2), |len| Some(len / 2));
    for len in lengths.take_while(|&len| len > 1).chain([1]) {
        let mut end = ops.len();
        while end > 0 {
            let (start, mut shorter) = (end.saturating_sub(len), ops.clone());
            shorter.drain(start..end);
            if fails(&shorter) || retime(&mut shorter, len, fails) {
                *ops = shorter;
            }
            end = start;
        }
    }
}

/// Removing an operation moves the call that a strike hits. This looks for it again, nearby.
fn retime<O: Shrink>(ops: &mut [O], removed: usize, fails: &impl Fn(&[O]) -> bool) -> bool {
    const SHORT_ENOUGH: usize = 24;
    if removed > 1 || ops.len() > SHORT_ENOUGH {
        return false;
    }
    for position in 0..ops.len() {
        let Some(original) = delay(&mut ops[position]).map(|after| *after) else {
            continue;
        };
        for earlier in (original.saturating_sub(16)..original).chain([original]) {
            delay(&mut ops[position]).into_iter().for_each(|after| *after = earlier);
            if earlier < original && fails(ops) {
                return true;
            }
        }
    }
    false
}

fn delay(op: &mut impl Shrink) -> Option<&mut u32> {
    match op.strike()? {
        Strike::Crash { after, .. } => after.as_mut(),
        Strike::Fail { after, .. } => Some(after),
    }
}

fn simplify_each<O: Shrink>(ops: &mut Vec<O>, fails: &impl Fn(&[O]) -> bool) {
    for position in 0..ops.len() {
        loop {
            let others = ops[position].simpler().into_iter().filter(|op| *op != ops[position]);
            let mut candidates = others.map(|op| {
                let mut candidate = ops.clone();
                candidate[position] = op;
                candidate
            });
            let Some(simpler) = candidates.find(|ops| fails(ops)) else { break };
            *ops = simpler;
        }
    }
}

impl Shrink for Op {
    fn strike(&mut self) -> Option<&mut Strike> {
        match self {
            Op::Strike(strike) | Op::StrikeNextOpen(strike) => Some(strike),
            _ => None,
        }
    }

    fn simpler(&self) -> Vec<Self> {
        match *self {
            Op::Write(ref write, durability) => {
                let writes = simpler_writes(write).map(|write| Op::Write(write, durability));
                writes.chain([Op::Write(write.clone(), None)]).collect()
            }
            Op::Batch(ref writes, durability) => {
                let alone = writes.iter().map(|write| Op::Write(write.clone(), Some(durability)));
                let without =
                    |at| Op::Batch([&writes[..at], &writes[at + 1..]].concat(), durability);
                alone.chain((0..writes.len()).map(without)).collect()
            }
            Op::Transaction(ref writes, durability) => {
                let without =
                    |at| Op::Transaction([&writes[..at], &writes[at + 1..]].concat(), durability);
                (0..writes.len()).map(without).collect()
            }
            Op::Load(table, ref writes, pace) => {
                let without =
                    |at| Op::Load(table, [&writes[..at], &writes[at + 1..]].concat(), pace);
                let at_once = Op::Load(table, writes.clone(), pace.and(Some(Pace::AtOnce)));
                (0..writes.len()).map(without).chain([at_once]).collect()
            }
            Op::Read(read, _) => vec![Op::Read(read, None)],
            Op::Step(task, _) => vec![Op::Step(task, Pace::AtOnce)],
            Op::Merge(table, files, _) => vec![Op::Merge(table, files, Pace::AtOnce)],
            Op::Strike(Strike::Crash { crash, seed, .. }) => {
                vec![Op::Strike(Strike::Crash { crash, after: None, seed })]
            }
            _ => Vec::new(),
        }
    }
}

fn simpler_writes(write: &Write) -> impl Iterator<Item = Write> {
    let change = match write.change {
        Change::Put(_)
        | Change::PutCount(_)
        | Change::Update(_)
        | Change::Increment(_)
        | Change::CompareAndSet(..) => Change::Put(Default::default()),
        _ => Change::Delete,
    };
    let (base, untimed) = (write.clone(), Write { skew: None, ..write.clone() });
    [Write { ttl: None, ..base.clone() }, untimed, Write { change, ..base }].into_iter()
}
