//! The names of the columns of a result.

use crate::cql::syntax::ast::{Form, Literal, Spelling, Term, TypeForm, TypeName};

/// What Cassandra calls the column of a selector that has no alias.
pub(crate) fn name_of(term: &Term) -> String {
    let list = |terms: &[Term]| terms.iter().map(name_of).collect::<Vec<_>>().join(", ");
    let bound = |bound: &Option<Box<Term>>| bound.as_deref().map(name_of).unwrap_or_default();
    match &term.form {
        Form::Column(name) => name.text.clone(),
        Form::CountRows => "count".to_owned(),
        Form::Literal(Literal { spelling: Spelling::String, text }) => format!("'{text}'"),
        Form::Literal(literal) => literal.text.clone(),
        Form::Null => "NULL".to_owned(),
        Form::Marker(..) => "?".to_owned(),
        Form::List(items) => format!("[{}]", list(items)),
        Form::Set(items) => format!("{{{}}}", list(items)),
        Form::Tuple(items) => format!("({})", list(items)),
        Form::Map(entries) => braced(entries.iter().map(|(key, value)| (name_of(key), value))),
        Form::Fields(fields) => {
            braced(fields.iter().map(|(name, value)| (name.text.clone(), value)))
        }
        Form::Hinted(of, inner) => format!("({}){}", type_name(of), name_of(inner)),
        Form::Cast(inner, to) => format!("cast({} as {})", name_of(inner), type_name(to)),
        Form::Call(name, terms) if matches!(&**name, "writetime" | "maxwritetime" | "ttl") => {
            format!("{name}({})", list(terms))
        }
        Form::Call(name, terms) => format!("system.{name}({})", list(terms)),
        Form::Arithmetic(symbol, terms) => match &terms[..] {
            [left, right] => format!("{} {symbol} {}", name_of(left), name_of(right)),
            operand => format!("{symbol}{}", list(operand)),
        },
        Form::Field(whole, name) => format!("{}.{}", name_of(whole), name.text),
        Form::Element(whole, key) => format!("{}[{}]", name_of(whole), name_of(key)),
        Form::Slice(whole, [from, to]) => {
            format!("{}[{}..{}]", name_of(whole), bound(from), bound(to))
        }
    }
}

fn braced<'a>(entries: impl Iterator<Item = (String, &'a Term)>) -> String {
    let entries: Vec<_> =
        entries.map(|(key, value)| format!("{key}: {}", name_of(value))).collect();
    format!("{{{}}}", entries.join(", "))
}

fn type_name(of: &TypeName) -> String {
    match &of.form {
        TypeForm::Named(name) if name.name.text == "varchar" => "text".to_owned(),
        TypeForm::Named(name) => name.name.text.clone(),
        TypeForm::Quoted(name) => name.name.text.clone(),
        TypeForm::Frozen(of) => format!("frozen<{}>", type_name(of)),
        TypeForm::List(of) => format!("list<{}>", type_name(of)),
        TypeForm::Set(of) => format!("set<{}>", type_name(of)),
        TypeForm::Map(key, value) => format!("map<{}, {}>", type_name(key), type_name(value)),
        TypeForm::Tuple(all) => {
            format!("tuple<{}>", all.iter().map(type_name).collect::<Vec<_>>().join(", "))
        }
        TypeForm::Vector(of, len) => format!("vector<{}, {len}>", type_name(of)),
    }
}
