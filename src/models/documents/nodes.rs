//! A document as a partition, with one row for each of its values.
//!
//! ```text
//! key:   step*            the document itself has none
//! step:  '.' name 0xFF    a field; UTF-8 has no such byte
//!        '#' position     an element; four bytes, highest first
//! row:   the value as JSON, where an object or an array is empty
//! ```
//!
//! So a value's row is followed by those of all that lies within it, in order.

use std::iter::Peekable;

use super::{Json, invalid};
use crate::{Error, ErrorKind, Reader, Result};

/// Of objects and arrays within each other. serde_json parses no deeper text.
pub(super) const MAX_DEPTH: usize = 128;
const FIELD: u8 = b'.';
const END_OF_NAME: u8 = 0xFF;
const ELEMENT: u8 = b'#';

pub(super) type Node = (Vec<u8>, String);
pub(super) type Nodes = Reader<String, Vec<u8>, String>;

/// In the order of their keys.
pub(super) fn take_apart(document: &Json) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    add_nodes(document, Vec::new(), 0, &mut nodes)?;
    nodes.sort_unstable();
    Ok(nodes)
}

fn add_nodes(value: &Json, key: Vec<u8>, depth: usize, nodes: &mut Vec<Node>) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(invalid(format_args!("a document is nested more than {MAX_DEPTH} deep")));
    }
    let text = match value {
        Json::Object(fields) => {
            for (name, field) in fields {
                add_nodes(field, field_key(&key, name), depth + 1, nodes)?;
            }
            "{}".to_owned()
        }
        Json::Array(elements) => {
            for (position, element) in (0..=u32::MAX).zip(elements) {
                let key = [&key[..], &[ELEMENT], &position.to_be_bytes()].concat();
                add_nodes(element, key, depth + 1, nodes)?;
            }
            "[]".to_owned()
        }
        _ => value.to_string(),
    };
    nodes.push((key, text));
    Ok(())
}

fn field_key(parent: &[u8], name: &str) -> Vec<u8> {
    [parent, &[FIELD], name.as_bytes(), &[END_OF_NAME]].concat()
}

/// `None` without any nodes.
pub(super) fn put_together(id: &str, nodes: &[Node]) -> Result<Option<Json>> {
    let mut rest = nodes.iter().peekable();
    let Some(root) = rest.next() else { return Ok(None) };
    let document = value_of(root, &mut rest, 0).filter(|_| root.0.is_empty());
    let message =
        || format!("the rows of document {id:?} do not fit together; put it again, or delete it");
    document.map(Some).ok_or_else(|| Error::new(ErrorKind::Corruption, message()))
}

fn value_of<'a>(
    (key, text): &Node,
    rest: &mut Peekable<impl Iterator<Item = &'a Node>>,
    depth: usize,
) -> Option<Json> {
    let mut value = serde_json::from_str(text).ok().filter(|_| depth <= MAX_DEPTH)?;
    while let Some(node) = rest.next_if(|(inner, _)| inner.starts_with(key)) {
        let inner = value_of(node, rest, depth + 1)?;
        match (&mut value, &node.0[key.len()..]) {
            (Json::Object(fields), [FIELD, name @ .., END_OF_NAME]) => {
                fields.insert(str::from_utf8(name).ok()?.to_owned(), inner);
            }
            (Json::Array(elements), &[ELEMENT, a, b, c, d])
                if u32::from_be_bytes([a, b, c, d]) as usize == elements.len() =>
            {
                elements.push(inner);
            }
            _ => return None,
        }
    }
    Some(value)
}

pub(super) fn read(nodes: &Nodes, id: &str) -> Result<Vec<Node>> {
    nodes.partition(id).collect()
}

/// The nodes of the document as if it had only these fields. `nodes` must not change meanwhile.
pub(super) fn read_fields<'a>(
    nodes: &Nodes,
    id: &str,
    fields: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Node>> {
    let Some(root) = nodes.get(id, Vec::new())? else { return Ok(Vec::new()) };
    let mut starts = Vec::from_iter(fields.into_iter().map(|name| field_key(&[], name)));
    starts.sort_unstable();
    starts.dedup();
    let inside = starts.into_iter().flat_map(|start| {
        // Past every step that can follow.
        let end = [&start[..], &[FIELD.max(ELEMENT) + 1]].concat();
        nodes.partition(id).range(start..end)
    });
    std::iter::once(Ok((Vec::new(), root))).chain(inside).collect()
}

/// The documents from this id on, in the order of their ids.
pub(super) fn documents_from(
    nodes: &Nodes,
    id: &str,
) -> impl Iterator<Item = Result<(String, Json)>> + use<> {
    let mut rows = nodes.partitions(id..).peekable();
    std::iter::from_fn(move || {
        let document = rows.next()?.and_then(|(id, key, text)| {
            let mut nodes = vec![(key, text)];
            // An error may hide the rest of this document, so it must fail this one.
            while let Some(row) = rows.next_if(|row| row.as_ref().map_or(true, |row| row.0 == id)) {
                nodes.push(row.map(|(_, key, text)| (key, text))?);
            }
            let document = put_together(&id, &nodes)?.unwrap_or_default();
            Ok((id, document))
        });
        Some(document)
    })
}
