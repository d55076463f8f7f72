//! `count`, `min`, `max`, `sum` and `avg`, in constant memory.

use std::cmp::Ordering;

use num_bigint::BigInt;

use super::cast::{fit, is_number, to_f64, to_float};
use super::decimal::Tie;
use super::{Expr, Typed, failure};
use crate::error::{Error, Result};
use crate::schema::projection::{ColumnBatch, ColumnValues};
use crate::value::{Decimal, Type, Value, compare_floats};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Count,
    Min,
    Max,
    Sum,
    Avg,
}

impl Kind {
    /// How a value compares with the extreme that it replaces.
    #[inline(always)]
    fn better(self) -> Ordering {
        if self == Self::Min { Ordering::Less } else { Ordering::Greater }
    }

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "count" => Self::Count,
            "min" => Self::Min,
            "max" => Self::Max,
            "sum" => Self::Sum,
            "avg" => Self::Avg,
            _ => return None,
        })
    }

    pub fn result_type(self, of: &Type) -> Result<Type> {
        match self {
            Self::Count => Ok(Type::BigInt),
            Self::Sum | Self::Avg if !is_number(of) && *of != Type::Any => Err(Error::mismatch(
                format_args!("only numbers have a sum or an average, not {of}"),
            )),
            Self::Sum | Self::Avg if *of == Type::Any => Ok(Type::Double),
            _ => Ok(of.clone()),
        }
    }
}

pub(crate) struct Aggregate {
    pub kind: Kind,
    pub argument: Typed,
}

impl Aggregate {
    /// Whether [`Accumulator::add_all`] can take it: it is of a column as that stands, or counts rows.
    pub fn takes_batches(&self) -> bool {
        matches!(
            (self.kind, &self.argument.expr),
            (_, Expr::Input(_)) | (Kind::Count, Expr::Constant(Some(_)))
        )
    }

    pub fn of_rows() -> Self {
        let expr = Expr::Constant(Some(Value::Boolean(true)));
        Self { kind: Kind::Count, argument: Typed { expr, of: Type::Boolean } }
    }
}

/// The state of one aggregate over the values so far.
#[derive(Default)]
pub(crate) struct Accumulator {
    count: i64,
    extreme: Option<Value>,
    /// Wraps only after 2⁶⁴ values.
    small: i128,
    /// The sum of varints and decimals.
    exact: Decimal,
    /// Kahan's sum and its compensation, and the plain sum, which alone keeps an infinity.
    floats: [f64; 3],
}

#[inline(always)]
fn add_float([sum, compensation, plain]: [f64; 3], number: f64) -> [f64; 3] {
    let corrected = number - compensation;
    [sum + corrected, (sum + corrected) - sum - corrected, plain + number]
}

/// The first of `rows` that has the lowest number, or the highest.
#[inline(always)]
fn extreme<T: Copy>(
    kind: Kind,
    rows: impl Iterator<Item = usize>,
    number: impl Fn(usize) -> T,
    compare: impl Fn(T, T) -> Ordering,
) -> Option<usize> {
    let better = kind.better();
    let pick =
        |best: (_, T), own: (_, T)| if compare(own.1, best.1) == better { own } else { best };
    rows.map(|row| (row, number(row))).reduce(pick).map(|(row, _)| row)
}

impl Accumulator {
    #[inline]
    pub fn add(&mut self, kind: Kind, of: &Type, value: &Value) -> Result<()> {
        self.count += 1;
        match (kind, of) {
            (Kind::Count, _) => {}
            (Kind::Min | Kind::Max, _) => {
                let beats = |best| of.compare(value, best) == kind.better();
                if self.extreme.as_ref().is_none_or(beats) {
                    self.extreme = Some(value.clone());
                }
            }
            (_, Type::Any) if !value.is_number() => {
                return Err(failure("only numbers have a sum or an average, and a cell is none"));
            }
            (_, Type::Float | Type::Double | Type::Any) => {
                self.floats = add_float(self.floats, to_f64(value));
            }
            (_, Type::Decimal | Type::Varint) => {
                self.exact = self.exact.apply('+', &Decimal::of(value)?)?
            }
            _ => self.small = self.small.wrapping_add(value.as_ref().as_integer().unwrap_or(0)),
        }
        Ok(())
    }

    /// As [`add`](Self::add) for each of `rows` that has a value, in order.
    #[inline]
    pub fn add_all(
        &mut self,
        one: &Aggregate,
        batch: &ColumnBatch,
        rows: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let &Aggregate { kind, argument: Typed { expr: Expr::Input(place), ref of } } = one else {
            self.count += rows.count() as i64;
            return Ok(());
        };
        let values = &batch.columns()[place];
        let nulls = values.nulls();
        let rows = rows.filter(|&row| nulls.is_none_or(|nulls| !nulls[row]));
        match (kind, values.doubles(), values.integers().filter(|_| *of != Type::Varint)) {
            (Kind::Count, ..) => self.count += rows.count() as i64,
            (Kind::Sum | Kind::Avg, Some(doubles), _) => {
                let add =
                    |(floats, count), row: usize| (add_float(floats, doubles[row]), count + 1);
                (self.floats, self.count) = rows.fold((self.floats, self.count), add);
            }
            (Kind::Sum | Kind::Avg, _, Some(integers)) => {
                let add = |(sum, count): (i128, _), row: usize| {
                    (sum.wrapping_add(integers[row].into()), count + 1)
                };
                (self.small, self.count) = rows.fold((self.small, self.count), add);
            }
            (Kind::Sum | Kind::Avg, ..) if let Some(integers) = values.integers() => {
                let (sum, count) = rows
                    .fold((0, 0), |(sum, count), row| (sum + i128::from(integers[row]), count + 1));
                self.add(kind, of, &Value::Varint(sum))?;
                self.count += count - 1;
            }
            (Kind::Min | Kind::Max, Some(doubles), _) => {
                let best = extreme(kind, rows, |row| doubles[row], compare_floats);
                self.add_each(one, values, best)?;
            }
            (Kind::Min | Kind::Max, _, Some(integers)) => {
                let best = extreme(kind, rows, |row| integers[row], |a, b| a.cmp(&b));
                self.add_each(one, values, best)?;
            }
            _ => self.add_each(one, values, rows)?,
        }
        Ok(())
    }

    fn add_each(
        &mut self,
        one: &Aggregate,
        values: &ColumnValues,
        rows: impl IntoIterator<Item = usize>,
    ) -> Result<()> {
        let mut values = rows.into_iter().filter_map(|row| values.get(row));
        values.try_for_each(|value| self.add(one.kind, &one.argument.of, &value.into()))
    }

    pub fn finish(self, kind: Kind, of: &Type) -> Result<Option<Value>> {
        let divisor = if kind == Kind::Avg { self.count.max(1) } else { 1 };
        Ok(Some(match (kind, of) {
            (Kind::Count, _) => Value::BigInt(self.count),
            (Kind::Min | Kind::Max, _) => return Ok(self.extreme),
            (_, Type::Float | Type::Double | Type::Any) => {
                let [sum, compensation, plain] = self.floats;
                let sum =
                    Some(sum + compensation).filter(|sum| !(sum.is_nan() && plain.is_infinite()));
                to_float(sum.unwrap_or(plain) / divisor as f64, of)
            }
            (_, Type::Decimal) => {
                let divisor = BigInt::from(divisor).into();
                self.exact.divide(&divisor, self.exact.scale.into(), Tie::ToEven)?.into()
            }
            (_, Type::Varint) => (self.exact.unscaled / divisor).into(),
            _ => fit(self.small / i128::from(divisor), of)
                .map_err(|error| failure(format_args!("{error}: sum a CAST to a wider one")))?,
        }))
    }
}
