//! `widerow verify`: checks every checksum and invariant, and fails if anything is damaged.

use std::ops::Bound;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Map, Value as Json, json};
use widerow::admin::{self, Damage, Keys, Loss, Prefix, Report};
use widerow::{Timestamp, Value};

use crate::exit::Finding;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The database's directory
    dir: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let report = admin::verify(&arguments.dir, progress("Checking"))?;
    if arguments.json {
        terminal::print(report_json(&report))?;
    } else {
        terminal::print(&report)?;
    }
    let otherwise = match report.beyond_repair {
        true => "print what is left of each file with `widerow inspect`",
        false => "salvage what is left with `widerow repair`",
    };
    let dir = arguments.dir.display();
    ensure!(
        report.damage.is_empty(),
        Finding::Damage(format!("{dir} is damaged. Restore a backup, or {otherwise}"))
    );
    Ok(())
}

/// Draws a bar, until it is dropped.
pub fn progress(activity: &'static str) -> impl FnMut(admin::Progress) {
    let bar = terminal::progress_bar(activity, 0);
    move |progress| {
        bar.set_length(progress.total_bytes);
        bar.set_position(progress.done_bytes);
    }
}

fn report_json(report: &Report) -> Json {
    let Report { damage, notes, files, bytes, rows, lost_rows, commits, .. } = report;
    let damage: Vec<_> = damage.iter().map(damage_json).collect();
    json!({
        "damage": damage, "notes": notes, "files": files, "bytes": bytes,
        "rows": rows, "lost_rows": lost_rows, "commits": commits,
        "stranded_commits": report.stranded_commits, "beyond_repair": report.beyond_repair,
    })
}

fn damage_json(Damage { file, offset, problem, table, losses, .. }: &Damage) -> Json {
    let losses: Vec<_> = losses.iter().map(loss_json).collect();
    json!({ "file": file, "offset": offset, "problem": problem, "table": table, "losses": losses })
}

fn loss_json(loss: &Loss) -> Json {
    let time = |time: Option<Timestamp>| time.map(|time| Value::Timestamp(time).to_string());
    match *loss {
        Loss::Rows { ref keys, uncovers, .. } => keys_json("rows", keys, uncovers),
        Loss::RangeDeletes { ref keys, uncovers, .. } => keys_json("range_deletes", keys, uncovers),
        Loss::Commits { first, last, after, before, .. } => json!({
            "kind": "commits", "first": first, "last": last,
            "after": time(after), "before": time(before),
        }),
        _ => json!({ "kind": loss.to_string() }),
    }
}

fn keys_json(kind: &str, Keys { start, end, .. }: &Keys, uncovers: bool) -> Json {
    let (start, end) = (bound_json(start), bound_json(end));
    json!({ "kind": kind, "start": start, "end": end, "uncovers": uncovers })
}

fn bound_json(bound: &Bound<Prefix>) -> Json {
    let (Bound::Included(prefix) | Bound::Excluded(prefix)) = bound else { return Json::Null };
    let key: Map<_, _> =
        prefix.iter().map(|(name, value)| (name.clone(), value_json(value))).collect();
    json!({ "key": key, "inclusive": matches!(bound, Bound::Included(_)) })
}

/// What JSON has no type for is spelled as in a query's result.
fn value_json(value: &Value) -> Json {
    let integer = value.as_ref().as_integer().and_then(|number| i64::try_from(number).ok());
    match (value, integer) {
        (Value::Boolean(value), _) => json!(value),
        (Value::Float(value), _) if value.is_finite() => json!(value),
        (Value::Double(value), _) if value.is_finite() => json!(value),
        (_, Some(number)) => json!(number),
        _ => json!(value.to_string()),
    }
}
