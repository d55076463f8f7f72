//! Dotted paths to the fields of a document.

use std::fmt;

use super::nodes::MAX_DEPTH;
use super::{Json, invalid};
use crate::Result;

/// Names between dots. A backslash makes the next character part of a name. In an array, a number is a
/// position and any other name applies to each element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Path {
    /// Never empty.
    steps: Vec<String>,
}

impl Path {
    pub fn parse(text: &str) -> Self {
        let (mut steps, mut step, mut characters) = (Vec::new(), String::new(), text.chars());
        while let Some(character) = characters.next() {
            match character {
                '.' => steps.push(std::mem::take(&mut step)),
                '\\' => step.push(characters.next().unwrap_or('\\')),
                _ => step.push(character),
            }
        }
        steps.push(step);
        Self { steps }
    }

    /// The field of the document itself in which it lies.
    pub fn top_field(&self) -> &str {
        &self.steps[0]
    }

    /// Every value that it leads to. An array there counts, and so do its elements.
    pub fn reach<'a>(&self, document: &'a Json) -> Vec<&'a Json> {
        let mut found = Vec::new();
        reach(document, &self.steps, &mut found);
        found
    }

    /// The one value that it leads to, or an array of those in the elements of an array on its way.
    pub fn pick(&self, document: &Json) -> Option<Json> {
        pick(document, &self.steps)
    }

    /// The value that it leads to by names and positions alone.
    pub fn get_mut<'a>(&self, document: &'a mut Json) -> Option<&'a mut Json> {
        self.steps.iter().try_fold(document, child_mut)
    }

    /// Makes the objects that are missing on the way. The position after an array's last appends.
    pub fn set(&self, document: &mut Json, value: Json) -> Result<()> {
        if self.steps.len() > MAX_DEPTH {
            return Err(invalid(format_args!("a path has more than {MAX_DEPTH} steps")));
        }
        let mut here = document;
        for step in &self.steps {
            let missing = || Json::Object(Default::default());
            let refusal = |why: &str| invalid(format_args!("cannot set {self}: {step} {why}"));
            here = match here {
                Json::Object(fields) => fields.entry(step).or_insert_with(missing),
                Json::Array(elements) => {
                    let len = elements.len();
                    let at = position(step).filter(|&at| at <= len);
                    let at =
                        at.ok_or_else(|| refusal(&format!("is no position from 0 to {len}")))?;
                    elements.resize_with(len.max(at + 1), missing);
                    &mut elements[at]
                }
                _ => return Err(refusal("would lie in neither an object nor an array")),
            };
        }
        *here = value;
        Ok(())
    }

    pub fn remove(&self, document: &mut Json) -> Option<Json> {
        let (last, way) = self.steps.split_last()?;
        match way.iter().try_fold(document, child_mut)? {
            Json::Object(fields) => fields.remove(last),
            Json::Array(elements) => {
                position(last).filter(|&at| at < elements.len()).map(|at| elements.remove(at))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = self.steps.iter().map(|step| step.replace('\\', r"\\").replace('.', r"\."));
        f.write_str(&escaped.collect::<Vec<_>>().join("."))
    }
}

/// A document without what none of `paths` leads to or through.
pub(super) fn project(document: Json, paths: &[Path]) -> Json {
    let ways: Vec<_> = paths.iter().map(|path| &path.steps[..]).collect();
    keep(document, &ways).unwrap_or_default()
}

fn keep(value: Json, ways: &[&[String]]) -> Option<Json> {
    if ways.iter().any(|way| way.is_empty()) {
        return Some(value);
    }
    let inside =
        |value, inner: Vec<&[String]>| if inner.is_empty() { None } else { keep(value, &inner) };
    match value {
        Json::Object(fields) => {
            Some(Json::from_iter(fields.into_iter().filter_map(|(name, value)| {
                let inner = ways.iter().filter(|way| way[0] == name).map(|way| &way[1..]);
                let kept = inside(value, inner.collect())?;
                Some((name, kept))
            })))
        }
        Json::Array(elements) => {
            Some(Json::from_iter((0..).zip(elements).filter_map(|(at, value)| {
                let inner = ways.iter().filter_map(|&way| match position(&way[0]) {
                    Some(wanted) => (wanted == at).then(|| &way[1..]),
                    None => Some(way),
                });
                inside(value, inner.collect())
            })))
        }
        _ => None,
    }
}

fn position(step: &str) -> Option<usize> {
    step.parse().ok().filter(|_| !step.starts_with('+'))
}

fn child<'a>(value: &'a Json, step: &str) -> Option<&'a Json> {
    if value.is_array() { value.get(position(step)?) } else { value.get(step) }
}

fn child_mut<'a>(value: &'a mut Json, step: &String) -> Option<&'a mut Json> {
    if value.is_array() { value.get_mut(position(step)?) } else { value.get_mut(step) }
}

fn reach<'a>(value: &'a Json, steps: &[String], found: &mut Vec<&'a Json>) {
    found.extend(steps.is_empty().then_some(value));
    match (value, steps) {
        (Json::Array(elements), _) if steps.first().is_none_or(|step| position(step).is_none()) => {
            elements.iter().for_each(|element| reach(element, steps, found));
        }
        (_, [step, rest @ ..]) => {
            child(value, step).into_iter().for_each(|child| reach(child, rest, found))
        }
        (_, []) => {}
    }
}

fn pick(value: &Json, steps: &[String]) -> Option<Json> {
    match (value, steps) {
        (_, []) => Some(value.clone()),
        (Json::Array(elements), [step, ..]) if position(step).is_none() => {
            Some(elements.iter().filter_map(|element| pick(element, steps)).collect())
        }
        (_, [step, rest @ ..]) => pick(child(value, step)?, rest),
    }
}
