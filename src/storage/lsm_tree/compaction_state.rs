//! A table's strategy, its debt, and the backoff after a compaction has failed.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::LsmTree;
use crate::error::{Error, Result};
use crate::storage::context::{Context, Source};
use crate::storage::manifest::{Run, TableMeta};
use crate::storage::strategy::{Plan, ReadCosts, Shape, Strategy, built_in};
use crate::threading::{AtomicU64, Mutex, rank};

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
    backoff: u32,
    backoff_left: u32,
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

    /// The strategy's plan, checked. It also sets the table's debt.
    pub(in crate::storage) fn plan(&self, context: &Context, runs: &[Run]) -> Result<Plan> {
        let Some(strategy) = self.strategy() else { return Ok(Plan::default()) };
        let tolls = &self.compaction.inner.lock().read_costs.of(runs);
        let now_millis = context.stamps.clock.now().0;
        let shape =
            Shape { tolls, now_millis, ..Shape::new(runs, context.config.sizes.file_bytes) };
        let plan = rank::outside(|| catch_unwind(AssertUnwindSafe(|| strategy.plan(&shape))))
            .map_err(|_| Error::invalid("it panicked"))
            .and_then(|plan| plan.check(&*strategy, runs).map(|()| plan));
        let debt = plan.as_ref().map_or(0, |plan| plan.debt_bytes);
        context.throttle.set_debt(&self.compaction.debt, debt);
        let culprit = || format!("the strategy {} of table {}", strategy.name(), self.name);
        plan.map_err(|error| error.within(culprit()))
    }

    /// Each failure in a row doubles the backoff, and `None` ends it.
    pub(in crate::storage) fn set_job_error(&self, context: &Context, error: Option<&Error>) {
        let mut inner = self.compaction.inner.lock();
        // Nothing would ever clear the error of a table that has been dropped.
        let error = error.filter(|_| self.check_exists().is_ok());
        inner.backoff = error.map_or(0, |_| (2 * inner.backoff).clamp(1, LONGEST_BACKOFF));
        inner.backoff_left = inner.backoff;
        context.set_background_error(Source::Compaction(self.id), error);
    }

    /// The table has lost all of its files, and with them its debt and whatever made its compactions fail.
    pub(in crate::storage) fn reset_compaction(&self, context: &Context) {
        context.throttle.set_debt(&self.compaction.debt, 0);
        self.set_job_error(context, None);
    }

    pub(in crate::storage) fn is_backing_off(&self) -> bool {
        self.compaction.inner.lock().backoff_left > 0
    }

    pub(in crate::storage) fn shorten_backoff(&self) {
        let mut inner = self.compaction.inner.lock();
        inner.backoff_left = inner.backoff_left.saturating_sub(1);
    }
}
