//! A table's strategy, its debt, and the backoff after a compaction has failed.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::LsmTree;
use crate::error::{Error, Result};
use crate::storage::context::{Context, Source};
use crate::storage::manifest::{Run, TableMeta};
use crate::storage::strategy::{Fifo, Plan, ReadCosts, Shape, Strategy, Target, built_in};
use crate::threading::{AtomicU64, Mutex, rank};
use crate::vfs::FileNumber;

/// In ticks of the background thread.
const LONGEST_BACKOFF: u32 = 64;

#[derive(Default)]
pub(super) struct CompactionState {
    debt: AtomicU64,
    inner: Mutex<rank::TableCompaction, Inner>,
}

#[derive(Default)]
struct Inner {
    /// `None` if the settings name one that this program has not supplied.
    strategy: Option<Arc<dyn Strategy>>,
    read_costs: ReadCosts,
    /// To try a failed compaction again at once would only fill the disk again.
    backoff: Backoff,
    /// The files to which the job that has just failed owes that, if any.
    blamed: BTreeSet<FileNumber>,
    damage: Option<Damage>,
}

/// Files that cannot be read. The rest of the table is compacted without them.
struct Damage {
    files: BTreeSet<FileNumber>,
    error: Error,
    backoff: Backoff,
}

#[derive(Default, Clone, Copy)]
struct Backoff {
    ticks: u32,
    left: u32,
}

impl Backoff {
    fn doubled(self) -> Self {
        let ticks = (2 * self.ticks).clamp(1, LONGEST_BACKOFF);
        Self { ticks, left: ticks }
    }
}

impl Inner {
    fn backoffs(&mut self) -> impl Iterator<Item = &mut Backoff> {
        self.damage.iter_mut().map(|damage| &mut damage.backoff).chain([&mut self.backoff])
    }
}

impl CompactionState {
    pub fn new(meta: &TableMeta) -> Self {
        let strategy = built_in(&meta.settings.strategy);
        let inner =
            Inner { strategy, read_costs: ReadCosts::since(meta.totals.reads), ..Inner::default() };
        Self { debt: AtomicU64::new(0), inner: Mutex::new(inner) }
    }
}

impl LsmTree {
    pub(in crate::storage) fn strategy(&self) -> Option<Arc<dyn Strategy>> {
        self.compaction.inner.lock().strategy.clone()
    }

    /// Returns whether it is another than before.
    pub(in crate::storage) fn set_strategy(&self, strategy: Option<Arc<dyn Strategy>>) -> bool {
        let previous =
            std::mem::replace(&mut self.compaction.inner.lock().strategy, strategy.clone());
        strategy.as_ref().map(Arc::as_ptr) != previous.as_ref().map(Arc::as_ptr)
    }

    pub(in crate::storage) fn debt(&self) -> u64 {
        self.compaction.debt.load(Relaxed)
    }

    pub(in crate::storage) fn charge_reads(&self, context: &Context, runs: &[Run]) {
        let block_bytes = context.config.sizes.block_bytes;
        self.compaction.inner.lock().read_costs.charge(runs, self.reads(), block_bytes);
    }

    /// The strategy's plan for the runs without damaged files, checked. It also sets the table's debt.
    pub(in crate::storage) fn plan(&self, context: &Context, runs: &[Run]) -> Result<Plan> {
        let Some(strategy) = self.strategy() else { return Ok(Plan::default()) };
        // FIFO must see every file, or it would discard those that hide a damaged one's rows.
        let is_fifo = strategy.name() == Fifo::NAME;
        let damaged = if is_fifo { BTreeSet::new() } else { self.damaged_files() };
        let is_sound = |run: &&Run| run.files.iter().all(|file| !damaged.contains(&file.number));
        let (all, runs) = match damaged.is_empty() {
            true => (runs, &Cow::from(runs)),
            false => (runs, &runs.iter().filter(is_sound).cloned().collect()),
        };
        let tolls = &self.compaction.inner.lock().read_costs.of(runs);
        let now_millis = context.stamps.clock.now().0;
        let shape =
            Shape { tolls, now_millis, ..Shape::new(runs, context.config.sizes.file_bytes) };
        let plan = rank::outside(|| catch_unwind(AssertUnwindSafe(|| strategy.plan(&shape))))
            .map_err(|_| Error::invalid("it panicked"))
            .and_then(|mut plan| {
                plan.check(&*strategy, runs)?;
                if let Some(Target::Run(position)) = plan.job.as_mut().map(|job| &mut job.target)
                    && !damaged.is_empty()
                {
                    *position = all.iter().take_while(|run| **run != runs[*position]).count();
                }
                Ok(plan)
            });
        let debt = plan.as_ref().map_or(0, |plan| plan.debt_bytes);
        context.throttle.set_debt(&self.compaction.debt, debt);
        let culprit = || format!("the strategy {} of table {}", strategy.name(), self.name);
        plan.map_err(|error| error.within(culprit()))
    }

    /// Those that no job may read.
    pub(in crate::storage) fn damaged_files(&self) -> BTreeSet<FileNumber> {
        let inner = self.compaction.inner.lock();
        inner.damage.as_ref().map(|damage| damage.files.clone()).unwrap_or_default()
    }

    /// Whether it is time to see if the damaged files can be read again.
    pub(in crate::storage) fn is_damage_due(&self) -> bool {
        self.compaction.inner.lock().damage.as_ref().is_some_and(|damage| damage.backoff.left == 0)
    }

    pub(in crate::storage) fn forget_damage(&self) {
        self.compaction.inner.lock().damage = None;
    }

    /// Lays the next [error](Self::set_job_error) on these files, unless there are none.
    pub(in crate::storage) fn blame(&self, files: BTreeSet<FileNumber>) {
        self.compaction.inner.lock().blamed = files;
    }

    /// Each failure in a row doubles the backoff, and `None` ends it. Damage is reported until its files are gone.
    pub(in crate::storage) fn set_job_error(&self, context: &Context, error: Option<&Error>) {
        let inner = &mut *self.compaction.inner.lock();
        // Nothing would ever clear the error of a table that has been dropped.
        let error = error.filter(|_| self.check_exists().is_ok());
        let (mut files, version) = (std::mem::take(&mut inner.blamed), self.version.load());
        let is_left =
            |damage: &Damage| version.files().any(|file| damage.files.contains(&file.info.number));
        inner.damage = inner.damage.take().filter(is_left);
        inner.backoff = match error {
            Some(_) if files.is_empty() => inner.backoff.doubled(),
            _ => Backoff::default(),
        };
        if let Some(error) = error.filter(|_| !files.is_empty()).cloned() {
            let earlier = inner.damage.take();
            let backoff = earlier.as_ref().map(|own| own.backoff).unwrap_or_default().doubled();
            files.extend(earlier.into_iter().flat_map(|own| own.files));
            inner.damage = Some(Damage { files, error, backoff });
        }
        let error = error.or(inner.damage.as_ref().map(|damage| &damage.error));
        context.set_background_error(Source::Compaction(self.id), error);
    }

    /// The table has lost all of its files, and with them its debt and whatever made its compactions fail.
    pub(in crate::storage) fn reset_compaction(&self, context: &Context) {
        context.throttle.set_debt(&self.compaction.debt, 0);
        self.set_job_error(context, None);
    }

    pub(in crate::storage) fn is_backing_off(&self) -> bool {
        self.compaction.inner.lock().backoff.left > 0
    }

    pub(in crate::storage) fn shorten_backoff(&self) {
        self.compaction
            .inner
            .lock()
            .backoffs()
            .for_each(|own| own.left = own.left.saturating_sub(1));
    }

    pub(in crate::storage) fn end_backoff(&self) {
        self.compaction.inner.lock().backoffs().for_each(|own| own.left = 0);
    }
}
