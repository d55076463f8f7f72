//! Cuts a failing history down to the few operations that matter.

use super::history::{Api, Change, InjectedFault, Op, Pace, Update, Write};
use super::layout::Layout;

/// An operation of a history that can be cut anywhere.
pub(super) trait Shrink: Clone + PartialEq {
    /// What might stand in its place.
    fn simpler(&self) -> Vec<Self>;
    fn injected(&mut self) -> Option<&mut InjectedFault>;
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

/// Removing an operation moves the call that an injected fault hits. This looks for it again, nearby.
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
    match op.injected()? {
        InjectedFault::Crash { after, .. } => after.as_mut(),
        InjectedFault::Fail { after, .. } => Some(after),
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
    fn injected(&mut self) -> Option<&mut InjectedFault> {
        match self {
            Op::Inject(injected) | Op::InjectAtNextOpen(injected) => Some(injected),
            _ => None,
        }
    }

    fn simpler(&self) -> Vec<Self> {
        match *self {
            Op::Write(ref write, durability) => {
                let writes =
                    simpler_writes(write).into_iter().map(|write| Op::Write(write, durability));
                writes.chain([Op::Write(write.clone(), None)]).collect()
            }
            Op::Batch(ref writes, durability) => {
                let alone = writes.iter().map(|write| Op::Write(write.clone(), Some(durability)));
                alone
                    .chain(
                        simpler_lists(writes, simpler_writes)
                            .map(|writes| Op::Batch(writes, durability)),
                    )
                    .collect()
            }
            Op::CqlBatch(ref writes) => {
                simpler_lists(writes, simpler_writes).map(Op::CqlBatch).collect()
            }
            Op::Transaction(ref ops, durability) => {
                let shorter =
                    simpler_lists(ops, Self::simpler).map(|ops| Op::Transaction(ops, durability));
                ops.iter().cloned().chain(shorter).collect()
            }
            Op::Optimistic(ref ops, durability) => simpler_lists(ops, Self::simpler)
                .map(|ops| Op::Optimistic(ops, durability))
                .collect(),
            Op::Staged(ref write, stage, ref between) => simpler_lists(between, Self::simpler)
                .map(|ops| Op::Staged(write.clone(), stage, ops))
                .collect(),
            Op::Overlap(ref write, points, ref other) => {
                let writes = simpler_writes(write)
                    .into_iter()
                    .map(|write| Op::Overlap(write, points, other.clone()));
                let others = other
                    .simpler()
                    .into_iter()
                    .map(|other| Op::Overlap(write.clone(), points, other.into()));
                [Op::Write(write.clone(), None), Op::clone(other)]
                    .into_iter()
                    .chain(writes)
                    .chain(others)
                    .collect()
            }
            Op::Load(table, ref writes, pace) => {
                let at_once = Op::Load(table, writes.clone(), pace.and(Some(Pace::AtOnce)));
                simpler_lists(writes, simpler_writes)
                    .map(|writes| Op::Load(table, writes, pace))
                    .chain([at_once])
                    .collect()
            }
            Op::Create(table, ref layout, tuning) => {
                let without = |column| {
                    let columns =
                        layout.columns.iter().filter(|own| *own != column).copied().collect();
                    Op::Create(table, Layout { columns, ..layout.clone() }, tuning)
                };
                layout.columns.iter().map(without).collect()
            }
            Op::Derive(table, derived, _) => vec![Op::Derive(table, derived, Pace::AtOnce)],
            Op::Read(read, _) => vec![Op::Read(read, None)],
            Op::Step(task, _) => vec![Op::Step(task, Pace::AtOnce)],
            Op::Merge(table, files, _) => vec![Op::Merge(table, files, Pace::AtOnce)],
            Op::Inject(InjectedFault::Crash { crash, seed, .. }) => {
                vec![Op::Inject(InjectedFault::Crash { crash, after: None, seed })]
            }
            _ => Vec::new(),
        }
    }
}

/// Each list that lacks one item, and then each in which one is simpler.
fn simpler_lists<T: Clone>(items: &[T], simpler: fn(&T) -> Vec<T>) -> impl Iterator<Item = Vec<T>> {
    let with = move |at: usize, item: Option<T>| {
        [&items[..at], item.as_slice(), &items[at + 1..]].concat()
    };
    let changed = (0..items.len())
        .flat_map(move |at| simpler(&items[at]).into_iter().map(move |item| with(at, Some(item))));
    (0..items.len()).map(move |at| with(at, None)).chain(changed)
}

fn simpler_writes(write: &Write) -> Vec<Write> {
    let changes = match &write.change {
        Change::Put(cells) => simpler_lists(cells, |_| Vec::new()).map(Change::Put).collect(),
        Change::Update(update) => {
            let edits = simpler_lists(&update.edits, |_| Vec::new())
                .map(|edits| Update { edits, ..update.clone() });
            let plainer = [
                Update { condition: None, ..update.clone() },
                Update { increment: None, ..update.clone() },
            ];
            edits.chain(plainer).map(Change::Update).chain([Change::Put(Vec::new())]).collect()
        }
        Change::CompareAndSet(_, Some(cells)) => vec![Change::Put(cells.clone())],
        Change::PutCount(_) | Change::Increment(_) | Change::CompareAndSet(..) => {
            vec![Change::Put(Vec::new())]
        }
        Change::Delete | Change::DeleteRange(_) | Change::DeletePartition => vec![Change::Delete],
    };
    let own = || write.clone();
    let plainer = [
        Write { ttl: None, ..own() },
        Write { skew: None, ..own() },
        Write { api: Api::Rust, ..own() },
    ];
    plainer.into_iter().chain(changes.into_iter().map(|change| Write { change, ..own() })).collect()
}
