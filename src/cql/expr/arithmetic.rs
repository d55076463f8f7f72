//! `+`, `-`, `*`, `/` and `%`. An integer that its type cannot hold is an error.

use num_bigint::Sign;

use super::cast::{NUMBERS, convert_number, fit, is_number, to_f64};
use super::overload::Signature;
use super::{Expr, Scope, Typed, clock, decimal, failure};
use crate::cql::position::Position;
use crate::cql::syntax::ast::Term;
use crate::error::{Error, Result};
use crate::value::{Decimal, Type, Value, is_within_limit};

impl Scope<'_> {
    pub(super) fn arithmetic(
        &mut self,
        symbol: char,
        operands: &[Term],
        wanted: Option<&Type>,
        at: Position,
    ) -> Result<Typed> {
        let signatures = match operands.len() {
            1 => NUMBERS.iter().map(|of| (vec![of.clone()], result_type(of, of))).collect(),
            _ => signatures(symbol),
        };
        let arguments = self.arguments(operands, wanted)?;
        let name = format!("`{symbol}`");
        let ((_, of), operands) = self.pick(&name, at, signatures, arguments, wanted)?;
        let result = of.clone();
        let expr = Expr::strict(operands, move |operands| {
            match *operands {
                [a, Value::Duration(period)] => clock::shift(a, *period, symbol),
                [a, b] => apply(symbol, a, b, &result),
                _ => negate(operands[0], &result),
            }
            .map(Some)
        });
        Ok(Typed { expr, of })
    }
}

pub(crate) fn can_add(of: &Type) -> bool {
    is_number(of) || matches!(of, Type::Text | Type::Ascii)
}

fn signatures(symbol: char) -> Vec<Signature> {
    use Type::{Ascii, Date, Duration, Text, Timestamp};
    let pairs = NUMBERS.iter().flat_map(|a| NUMBERS.iter().map(move |b| (a, b)));
    let mut all: Vec<_> =
        pairs.map(|(a, b)| (vec![a.clone(), b.clone()], result_type(a, b))).collect();
    if matches!(symbol, '+' | '-') {
        all.extend([Timestamp, Date].map(|of| (vec![of.clone(), Duration], of)));
    }
    if symbol == '+' {
        all.extend([[Text, Text], [Text, Ascii], [Ascii, Text]].map(|pair| (pair.to_vec(), Text)));
        all.push((vec![Ascii, Ascii], Ascii));
    }
    all
}

/// As wide as the wider, and a fraction if either is one.
fn result_type(a: &Type, b: &Type) -> Type {
    use Type::*;
    let width = |of: &Type| match of {
        TinyInt => 1,
        SmallInt => 2,
        Int | Float => 4,
        BigInt | Counter | Double => 8,
        _ => usize::MAX,
    };
    let is_fraction = [a, b].iter().any(|of| matches!(of, Float | Double | Decimal));
    match (width(a).max(width(b)), is_fraction) {
        (..=4, true) => Float,
        (8, true) => Double,
        (_, true) => Decimal,
        (1, _) => TinyInt,
        (2, _) => SmallInt,
        (4, _) => Int,
        (8, _) => BigInt,
        _ => Varint,
    }
}

pub(super) fn division_by_zero() -> Error {
    failure("division by zero")
}

/// Two numbers, combined as numbers of the type `of`.
pub(crate) fn apply(symbol: char, a: &Value, b: &Value, of: &Type) -> Result<Value> {
    if let (Value::Text(a), Value::Text(b)) = (a, b) {
        return Ok(Value::Text(format!("{a}{b}")));
    }
    macro_rules! combine {
        ($a:expr, $b:expr) => {
            match symbol {
                '+' => $a + $b,
                '-' => $a - $b,
                '*' => $a * $b,
                '/' => $a / $b,
                _ => $a % $b,
            }
        };
    }
    debug_assert!(is_number(of));
    let divides = matches!(symbol, '/' | '%');
    Ok(match of {
        Type::Double => Value::Double(combine!(to_f64(a), to_f64(b))),
        Type::Float => Value::Float(combine!(to_f64(a) as f32, to_f64(b) as f32)),
        Type::Decimal => widened(a)?.apply(symbol, &widened(b)?)?.into(),
        Type::Varint => {
            let [a, b] = [a, b].map(|number| number.to_integer().unwrap_or_default());
            if divides && b.sign() == Sign::NoSign {
                return Err(division_by_zero());
            }
            Some(combine!(a, b)).filter(is_within_limit).ok_or_else(decimal::too_long)?.into()
        }
        _ => {
            let [a, b] = [a, b].map(|number| number.as_ref().as_integer().unwrap_or(0));
            if divides && b == 0 {
                return Err(division_by_zero());
            }
            fit(combine!(a, b), of)?
        }
    })
}

/// Cassandra takes a number of fixed size through a double, so that 2 is 2.0. That is done here only
/// where it changes no digit of an integer.
fn widened(number: &Value) -> Result<Decimal> {
    let through_double = || Decimal::of(&convert_number(number, &Type::Double)?);
    match number {
        Value::Decimal(number) => Ok(Decimal::clone(number)),
        Value::Varint(_) | Value::BigVarint(_) => Decimal::of(number),
        Value::Float(_) | Value::Double(_) => through_double(),
        _ => {
            let exact = Decimal::of(number)?;
            Ok(Some(through_double()?).filter(|it| it.compare(&exact).is_eq()).unwrap_or(exact))
        }
    }
}

pub(super) fn negate(number: &Value, of: &Type) -> Result<Value> {
    match *number {
        Value::Float(number) => Ok(Value::Float(-number)),
        Value::Double(number) => Ok(Value::Double(-number)),
        _ => apply('*', number, &Value::Varint(-1), of),
    }
}
