//! How alike two vectors are, for the `similarity_` functions and for `ANN OF`.

use super::{Expr, Scope, Typed};
use crate::cql::position::Position;
use crate::cql::syntax::ast::Term;
use crate::error::{Error, Result};
use crate::value::{Type, Value};

#[derive(Clone, Copy, Default)]
pub(crate) enum Measure {
    #[default]
    Cosine,
    DotProduct,
    Euclidean,
}

impl Measure {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "cosine" => Self::Cosine,
            "dot_product" => Self::DotProduct,
            "euclidean" => Self::Euclidean,
            _ => return None,
        })
    }

    /// The higher, the more alike.
    pub fn between(self, a: &Value, b: &Value) -> Result<f32> {
        let (Value::Vector(a), Value::Vector(b)) = (a, b) else { return Ok(0.0) };
        let pairs = a.iter().zip(b).filter_map(|pair| match pair {
            (&Value::Float(a), &Value::Float(b)) => Some((a, b)),
            _ => None,
        });
        let sum =
            |term: fn(f32, f32) -> f32| pairs.clone().fold(0.0, |sum, (a, b)| sum + term(a, b));
        Ok(match self {
            Self::Euclidean => 1.0 / (1.0 + sum(|a, b| (a - b) * (a - b))),
            Self::DotProduct => (1.0 + sum(|a, b| a * b)) / 2.0,
            Self::Cosine => {
                let norms = [sum(|a, _| a * a), sum(|_, b| b * b)];
                let product = norms[0] * norms[1];
                // Floats give Cassandra's digits, but the squares can lie beyond their range.
                let cosine = match product.is_normal() && norms.iter().all(|norm| norm.is_normal())
                {
                    true => f64::from(sum(|a, b| a * b)) / f64::from(product).sqrt(),
                    false => cosine_in_doubles(pairs)?,
                };
                (1.0 + cosine as f32) / 2.0
            }
        })
    }
}

fn cosine_in_doubles(pairs: impl Iterator<Item = (f32, f32)> + Clone) -> Result<f64> {
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        pairs.clone().map(|(a, b)| term(a.into(), b.into())).sum()
    };
    match sum(|a, _| a * a) * sum(|_, b| b * b) {
        0.0 => Err(Error::invalid("a vector of zeros has no direction to compare")),
        norms => Ok(sum(|a, b| a * b) / norms.sqrt()),
    }
}

impl Scope<'_> {
    pub(super) fn similarity(
        &mut self,
        measure: Measure,
        terms: [&Term; 2],
        at: Position,
    ) -> Result<Typed> {
        // A literal takes its type from the other vector.
        let first = usize::from(!terms[0].has_own_type());
        let Typed { expr, of } = self.infer(terms[first], None)?;
        let is_floats = matches!(&of, Type::Vector(item, _) if **item == Type::Float);
        at.require(
            is_floats,
            format_args!("a similarity is that of vectors of floats, not of {of}"),
        )?;
        let other = self.assign(terms[1 - first], &of, "the vector")?;
        let expr = Expr::strict(vec![expr, other], move |vectors| {
            measure.between(vectors[0], vectors[1]).map(|score| Some(Value::Float(score)))
        });
        Ok(Typed { expr, of: Type::Float })
    }
}
