//! Sets whose members have scores. Each set is two partitions: one by member, and one by score.

use std::ops::RangeBounds;
use std::sync::Arc;

use super::scope::view;
use super::{Scope, invalid, opening};
use crate::{Db, Result, Table};

/// Sets of text members under text keys, in the order of their scores, highest first. Members with equal
/// scores lie in their own order.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let rankings = widerow::models::SortedSets::open(&db, "rankings")?;
/// rankings.add("chess", "ada", 1500.0)?;
/// rankings.add("chess", "bob", 1490.0)?;
/// rankings.increment("chess", "bob", 16.0)?;
/// assert_eq!(rankings.top("chess", 1)?, [("bob".to_owned(), 1506.0)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SortedSets<S = Db> {
    tables: Arc<Tables>,
    scope: S,
}

struct Tables {
    scores: Table<String, String, f64>,
    ranking: Table<String, (f64, String), ()>,
}

view!(SortedSets, scores);

impl SortedSets {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let (scores, [ranking]) = opening::tables(db, name, ["ranking"])?;
        let scores = scores.partition_key("key").clustering_key("member").open()?;
        let ranking = ranking.partition_key("key");
        let ranking = ranking.clustering_key_desc("score").clustering_key("member").open()?;
        Ok(Self { tables: Arc::new(Tables { scores, ranking }), scope: db.clone() })
    }
}

impl<S: Scope> SortedSets<S> {
    /// Gives a member its score, and returns the one that it had.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for NaN.
    pub fn add(&self, key: &str, member: &str, score: f64) -> Result<Option<f64>> {
        self.rescore(key, member, |_| Some(score))
    }

    /// Adds to a member's score, and returns the sum. An absent member counts as 0. A sum that is NaN is
    /// refused, as by [`add`](Self::add).
    pub fn increment(&self, key: &str, member: &str, by: f64) -> Result<f64> {
        let sum = |old: Option<f64>| old.unwrap_or(0.0) + by;
        self.rescore(key, member, |old| Some(sum(old))).map(sum)
    }

    /// Removes a member, and returns the score that it had.
    pub fn remove(&self, key: &str, member: &str) -> Result<Option<f64>> {
        self.rescore(key, member, |_| None)
    }

    /// Removes all members of a set.
    pub fn clear(&self, key: &str) -> Result<()> {
        self.scope.change(|_, batch| {
            batch.delete_partition(&self.tables.scores, key)?;
            batch.delete_partition(&self.tables.ranking, key)
        })
    }

    /// A member's score.
    pub fn score(&self, key: &str, member: &str) -> Result<Option<f64>> {
        self.scope.read(&self.tables.scores)?.get(key, member)
    }

    /// The `n` members with the highest scores.
    pub fn top(&self, key: &str, n: usize) -> Result<Vec<(String, f64)>> {
        self.range(key, ..)?.take(n).collect()
    }

    /// The members whose scores lie within `scores`, highest first; `rev` reads the other way.
    pub fn range<B: RangeBounds<f64>>(
        &self,
        key: &str,
        scores: B,
    ) -> Result<impl DoubleEndedIterator<Item = Result<(String, f64)>> + use<B, S>> {
        let [low, high] = [scores.start_bound(), scores.end_bound()]
            .map(|bound| bound.map(|&score| (without_negative_zero(score),)));
        let rows = self.scope.read(&self.tables.ranking)?.partition(key).range((low, high));
        Ok(rows.map(|row| row.map(|((score, member), ())| (member, score))))
    }

    /// Returns the old score.
    fn rescore(
        &self,
        key: &str,
        member: &str,
        new: impl Fn(Option<f64>) -> Option<f64>,
    ) -> Result<Option<f64>> {
        let Tables { scores, ranking } = &*self.tables;
        self.scope.change(|transaction, batch| {
            let old = transaction.read(scores)?.get(key, member)?;
            let new = new(old).map(without_negative_zero);
            if new == old {
                return Ok(old);
            }
            if let Some(old) = old {
                batch.delete(ranking, key, (old, member))?;
            }
            match new {
                None => batch.delete(scores, key, member)?,
                Some(new) if new.is_nan() => {
                    return Err(invalid(format_args!("the score of {member:?} would be NaN")));
                }
                Some(new) => {
                    batch.put(scores, key, member, &new)?;
                    batch.put(ranking, key, (new, member), &())?;
                }
            }
            Ok(old)
        })
    }
}

/// As a key, it would lie apart from zero.
fn without_negative_zero(score: f64) -> f64 {
    score + 0.0
}
