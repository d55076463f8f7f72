//! `abs`, `exp`, `log`, `log10` and `round`. Each gives the type that it takes.

use num_bigint::{BigInt, Sign};

use super::arithmetic::negate;
use super::cast::{convert_number, to_f64, to_float};
use super::decimal::Tie;
use crate::error::Result;
use crate::value::{Decimal, Type, Value};

pub(super) fn apply(name: &str, number: &Value, of: &Type) -> Result<Value> {
    let in_doubles = |function: fn(f64) -> f64| match of {
        Type::Float => Ok(to_float(function(to_f64(number)), of)),
        _ => convert_number(&function(to_f64(number)).into(), of),
    };
    match (name, number) {
        ("exp", _) => in_doubles(f64::exp),
        ("log", _) => in_doubles(f64::ln),
        ("log10", _) => in_doubles(f64::log10),
        ("abs", Value::Float(_) | Value::Double(_)) => in_doubles(f64::abs),
        ("abs", _) if Decimal::of(number)?.unscaled.sign() == Sign::Minus => negate(number, of),
        // As in Java, a half goes up, and the result is never -0.
        ("round", Value::Float(_) | Value::Double(_)) => in_doubles(|number| {
            let whole = number.floor();
            whole + if number - whole >= 0.5 { 1.0 } else { 0.0 }
        }),
        ("round", Value::Decimal(number)) => {
            Ok(number.divide(&BigInt::from(1).into(), 0, Tie::AwayFromZero)?.into())
        }
        _ => Ok(number.clone()),
    }
}
