//! Builds nodes from the YAML parser's events, within limits on nesting and on aliases.

use std::{collections::HashMap, ops::Range};

use serde_json::Value;
use serde_saphyr::granit_parser::{self as yaml, Event, Parser, ScalarStyle, StrInput};

use super::{Content, Entry, Node, scalar};
use crate::text::excerpt;

/// Leaves room for a review's envelope inside the 128 levels of its JSON.
const DEEPEST: usize = 100;
/// Anchors and aliases may copy this many bytes, and this many more for each byte of the file.
const COPY_ALLOWANCE: usize = 16 << 20;
const COPY_FACTOR: usize = 50;

#[derive(Debug, thiserror::Error)]
#[error("line {line}, column {column}: {problem}")]
pub struct SyntaxError {
    pub line: usize,
    pub column: usize,
    pub problem: String,
}

impl SyntaxError {
    fn at(place: &yaml::Marker, problem: impl Into<String>) -> Self {
        Self { line: place.line(), column: place.col() + 1, problem: problem.into() }
    }
}

/// Hands over each document that is not empty. A list (a map with `items`) is handed over item by item, as it is
/// read, so that a large export is never held whole.
pub fn for_each_object(text: &str, each: &mut dyn FnMut(Node)) -> Result<(), SyntaxError> {
    let options = yaml::options! { block_scalar_eof_without_line_feed: true };
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        allowance: COPY_ALLOWANCE + COPY_FACTOR * text.len(),
        each,
        was_list: false,
    };
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => reader.anchors.clear(),
            start => {
                let document = reader.node(start, 0)?;
                if !std::mem::take(&mut reader.was_list) && document.content != Content::Scalar(Value::Null) {
                    (reader.each)(document);
                }
            }
        }
    }
}

type Located<'t> = (Event<'t>, yaml::Span);

struct Reader<'t, 'e> {
    events: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Node>,
    allowance: usize,
    each: &'e mut dyn FnMut(Node),
    was_list: bool,
}

impl<'t> Reader<'t, '_> {
    fn next(&mut self) -> Result<Located<'t>, SyntaxError> {
        loop {
            match self.events.next_event() {
                Some(Ok((Event::Comment(..), _))) => {}
                Some(Ok(located)) => return Ok(located),
                Some(Err(error)) => return Err(SyntaxError::at(error.marker(), excerpt(&error.kind().to_string()))),
                None => return Ok((Event::StreamEnd, yaml::Span::default())),
            }
        }
    }

    fn node(&mut self, (event, span): Located<'t>, depth: usize) -> Result<Node, SyntaxError> {
        let refuse = |problem: &str| SyntaxError::at(&span.start, problem);
        if depth > DEEPEST {
            return Err(refuse(&format!("nesting is deeper than {DEEPEST} levels")));
        }
        let (anchor, content, end) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let is_typed = match tag.as_deref().and_then(yaml::Tag::core_suffix) {
                    Some(suffix) => suffix != "str",
                    None => tag.is_none() && style == ScalarStyle::Plain,
                };
                let value = if is_typed { scalar::resolve(&text) } else { Some(text.into_owned().into()) };
                (anchor, Content::Scalar(value.ok_or_else(|| refuse("JSON has no such number; quote it"))?), span)
            }
            Event::SequenceStart(_, anchor, _) => {
                let mut items = Vec::new();
                let end = self.items(depth, &mut |_, item| items.push(item))?;
                (anchor, Content::List(items), end)
            }
            Event::MappingStart(_, anchor, _) => {
                let (entries, end) = self.entries(depth)?;
                (anchor, Content::Map(entries), end)
            }
            Event::Alias(anchor) => {
                let target = self.anchors.get(&anchor).ok_or_else(|| refuse("an alias is inside its own anchor"))?;
                return copy(target, depth, &mut self.allowance).map_err(refuse);
            }
            _ => return Err(refuse("expected a value")),
        };
        let node = Node { content, span: bytes(&span).start..bytes(&end).end };
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, depth, &mut self.allowance).map_err(refuse)?);
        }
        Ok(node)
    }

    fn items(&mut self, depth: usize, take: &mut dyn FnMut(&mut Self, Node)) -> Result<yaml::Span, SyntaxError> {
        loop {
            match self.next()? {
                (Event::SequenceEnd, end) => return Ok(end),
                start => {
                    let item = self.node(start, depth + 1)?;
                    take(self, item);
                }
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<(Vec<Entry>, yaml::Span), SyntaxError> {
        let mut entries = Vec::new();
        loop {
            let (start, span) = match self.next()? {
                (Event::MappingEnd, end) => return Ok((entries, end)),
                located => located,
            };
            let is_merge = matches!(&start, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.node((start, span), depth + 1)?.content {
                Content::Scalar(Value::String(text)) => text,
                Content::Scalar(other) if !other.is_null() => other.to_string(),
                _ => return Err(SyntaxError::at(&span.start, "a key must be a word or a number")),
            };
            let start = self.next()?;
            if depth == 0 && key == "items" && matches!(start.0, Event::SequenceStart(..)) {
                self.was_list = true;
                self.items(1, &mut |reader, item| (reader.each)(item))?;
                continue;
            }
            let value = self.node(start, depth + 1)?;
            if is_merge {
                merge(value, &mut entries)
                    .ok_or_else(|| SyntaxError::at(&span.start, "<< takes a map or a list of maps"))?;
            } else {
                entries.push(Entry { key, key_span: bytes(&span), value, is_merged: false });
            }
        }
    }
}

fn bytes(span: &yaml::Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

/// Of several maps the first wins, so it goes in last.
fn merge(value: Node, entries: &mut Vec<Entry>) -> Option<()> {
    let maps = match value.content {
        Content::List(maps) => maps,
        _ => vec![value],
    };
    for map in maps.into_iter().rev() {
        let Content::Map(merged) = map.content else { return None };
        entries.extend(merged.into_iter().map(|entry| Entry { is_merged: true, ..entry }));
    }
    Some(())
}

fn copy(node: &Node, depth: usize, allowance: &mut usize) -> Result<Node, &'static str> {
    charge(node, depth, allowance).map(|()| node.clone())
}

fn charge(node: &Node, depth: usize, allowance: &mut usize) -> Result<(), &'static str> {
    let own_text = match &node.content {
        Content::Scalar(value) => value.as_str().map_or(0, str::len),
        Content::List(_) => 0,
        Content::Map(entries) => entries.iter().map(|entry| entry.key.len()).sum(),
    };
    *allowance = allowance.checked_sub(size_of::<Entry>() + own_text).ok_or("aliases expand to too much data")?;
    match &node.content {
        _ if depth > DEEPEST => Err("aliases nest too deeply"),
        Content::Scalar(_) => Ok(()),
        Content::List(items) => items.iter().try_for_each(|item| charge(item, depth + 1, allowance)),
        Content::Map(entries) => entries.iter().try_for_each(|entry| charge(&entry.value, depth + 1, allowance)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(text: &str) -> Result<Value, String> {
        let mut objects = Vec::new();
        for_each_object(text, &mut |node| objects.push(node.into_json())).map_err(|error| error.to_string())?;
        Ok(objects.into())
    }

    #[test]
    fn reads_documents_lists_and_merges() {
        let text =
            "---\n# nothing\n---\nitems:\n- &a {x: 1, on: 'On'}\n- {<<: *a, x: 2}\nkind: List\n---\nz: !!str 010\n";
        assert_eq!(read(text).unwrap(), json!([{"x": 1, "true": "On"}, {"x": 2, "true": "On"}, {"z": "010"}]));
    }

    #[test]
    fn refuses_alias_bombs_and_absurd_nesting() {
        let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}, *a{m}]\n", m = n - 1)).collect();
        assert!(read(&format!("a0: &a0 x\n{bomb}")).unwrap_err().ends_with("aliases expand to too much data"));
        assert!(read(&"- ".repeat(10_000)).unwrap_err().ends_with("nesting is deeper than 100 levels"));
    }
}
