//! `SELECT`: checks the whole query first, and then reads rows only as they are asked for.

use std::iter;
use std::sync::Arc;

use super::columns::{self, KeyColumn, Role};
use super::merge::{Merge, SortColumn};
use super::projection::Projection;
use super::restrictions::{Restriction, Restrictions};
use super::walk::{Heading, Route, Walk};
use super::{keys, literal, open};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{Direction, Ordering, Select};
use crate::cql::{ResultRow, Rows};
use crate::{Db, ErrorKind, Result, Schema};

/// A merge keeps a scan open in each partition.
const MAX_MERGED_PARTITIONS: usize = 1024;

/// Gives the next row of a result.
type Producer = Box<dyn FnMut() -> Result<Option<ResultRow>> + Send>;

pub(super) fn run(db: &Db, select: &Select) -> Result<Rows> {
    let table = open(db, &select.table)?;
    let schema = table.schema();
    let projection = match &select.selection {
        Some(selection) => Projection::of(&schema, selection)?,
        None => Projection::all(&schema),
    };
    let limit = match &select.limit {
        Some(limit) => literal::integer("LIMIT", limit, 1..=i32::MAX.into())? as usize,
        None => usize::MAX,
    };
    let (at, columns) = (select.table.at, projection.columns());

    let mut restrictions = Restrictions::new(&schema, &select.relations)?;
    let mut next = match restrictions.take_partitions(&schema) {
        None => {
            if let Some(Ordering { column, .. }) = select.order_by.first() {
                let key = columns::list(schema.partition_key());
                return Err(column.at.invalid(format_args!("ORDER BY needs = or IN on {key}")));
            }
            let filters = filters(restrictions, select)?;
            read(Walk::through_table(&table, filters), projection)
        }
        Some(partitions) => {
            let (order, heading) = order(&schema, &restrictions, &select.order_by)?;
            let slices = restrictions.take_slices(&schema);
            keys::check_count(&partitions, &slices, at)?;
            let filters = filters(restrictions, select)?;
            let names_rows = slices.fixed_columns() == schema.clustering_key().len();
            let table = table.frozen().map_err(at.blame())?;
            let route = Arc::new(Route { table, partitions, slices, names_rows, heading });
            let count = route.partitions.count();
            if count > 1 && !order.is_empty() && !projection.counts_rows() {
                let mut merge = Merge::new(walk_each(&route, &filters, at)?, order, projection);
                Box::new(move || merge.next_row())
            } else {
                read(Walk::along(route, 0..count, filters), projection)
            }
        }
    };
    let rows = iter::from_fn(move || next().map_err(at.blame()).transpose());
    Ok(Rows::new(columns, rows.take(limit)))
}

/// The rows of one walk, or the one row that counts them.
fn read(mut walk: Walk, projection: Projection) -> Producer {
    if !projection.counts_rows() {
        return Box::new(move || walk.next_with(|found| projection.read(found)));
    }
    let mut uncounted = Some(walk);
    Box::new(move || uncounted.take().map(|walk| count(walk, &projection)).transpose())
}

fn count(mut walk: Walk, projection: &Projection) -> Result<ResultRow> {
    let first = walk.next_with(|found| projection.read(found))?;
    let mut count = i64::from(first.is_some());
    while walk.next_with(|_| Ok(()))?.is_some() {
        count += 1;
    }
    Ok(projection.summary(first, count))
}

/// A walk for each partition.
fn walk_each(route: &Arc<Route>, filters: &Arc<[Restriction]>, at: Position) -> Result<Vec<Walk>> {
    let count = route.partitions.count();
    if count > MAX_MERGED_PARTITIONS {
        let message = format_args!("ORDER BY can merge at most {MAX_MERGED_PARTITIONS} partitions");
        return Err(at.error(ErrorKind::TooLarge, message));
    }
    let walk = |index| Walk::along(route.clone(), index..index + 1, filters.clone());
    Ok((0..count).map(walk).collect())
}

/// The restrictions that are left, if the query allows them to be checked row by row.
fn filters(restrictions: Restrictions, select: &Select) -> Result<Arc<[Restriction]>> {
    let rest = restrictions.into_rest();
    match rest.first() {
        Some(Restriction { name, .. }) if !select.allow_filtering => {
            Err(name.at.invalid(format_args!(
                "the table's order cannot serve this condition on {name}, so rows would be read \
                 only to be skipped; add ALLOW FILTERING to accept that"
            )))
        }
        _ => Ok(rest.into()),
    }
}

/// Checks that `ORDER BY` asks for the stored order or for its reverse, and says which.
fn order(
    schema: &Schema,
    restrictions: &Restrictions,
    order_by: &[Ordering],
) -> Result<(Vec<SortColumn>, Heading)> {
    let (mut order, mut heading, mut next) = (Vec::new(), None, 0);
    for &Ordering { ref column, direction } in order_by {
        let Role::Key(key @ KeyColumn::Clustering(index), of) = columns::role(schema, column)?
        else {
            return Err(column
                .at
                .invalid(format_args!("cannot order by {column}: it is not a clustering column")));
        };
        if index < next || !(next..index).all(|skipped| restrictions.is_constant(skipped)) {
            return Err(column.at.invalid(
                "ORDER BY must name clustering columns in the primary key's order, \
                 and may skip only those that = restricts",
            ));
        }
        let is_descending = direction == Direction::Descending;
        let is_as_stored = is_descending == schema.clustering_key()[index].is_descending();
        let wanted = if is_as_stored { Heading::AsStored } else { Heading::Reversed };
        if *heading.get_or_insert(wanted) != wanted {
            let rule = "ORDER BY must ask for the table's clustering order or its full reverse";
            return Err(column.at.invalid(rule));
        }
        order.push(SortColumn { key, of, direction });
        next = index + 1;
    }
    Ok((order, heading.unwrap_or(Heading::AsStored)))
}
