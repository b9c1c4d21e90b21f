//! Builds nodes from the YAML parser's events, within limits on nesting and on aliases.

use std::{borrow::Cow, collections::HashMap, ops::Range};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_saphyr::granit_parser::{self as yaml, ErrorKind, Event, Parser, ScalarStyle, StrInput};

use super::{Content, DEEPEST, Entry, Node, Position, SyntaxError, scalar, too_deep};
use crate::text::excerpt;

/// Anchors and aliases may copy this many bytes, and this many more for each byte of the file.
const COPY_ALLOWANCE: usize = 64 << 20;
const COPY_FACTOR: usize = 50;
/// A small file gets less, or a folder of them could add up to anything.
const MOST_COPIED_PER_BYTE: usize = 500;

/// Hands over each document that is a map. A `List` is handed over item by item, as it is read, so that a large
/// export is never held whole.
pub fn for_each_object<'t>(text: &'t str, each: &mut dyn FnMut(Node<'t>)) -> Result<(), SyntaxError> {
    read(text, true, each)
}

/// Hands over each document that is not empty, as it is written.
pub fn for_each_document<'t>(text: &'t str, each: &mut dyn FnMut(Node<'t>)) -> Result<(), SyntaxError> {
    read(text, false, each)
}

fn read<'t>(text: &'t str, unpacks: bool, each: &mut dyn FnMut(Node<'t>)) -> Result<(), SyntaxError> {
    let options = yaml::options! { emit_comments: false };
    let mut reader = Reader {
        events: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        allowance: (COPY_ALLOWANCE + COPY_FACTOR * text.len()).min(MOST_COPIED_PER_BYTE * text.len()),
        unpacks,
        each,
    };
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(()),
            (Event::StreamStart | Event::DocumentStart(..) | Event::DocumentEnd, _) => reader.anchors.clear(),
            start => match reader.node(start, 0, false)? {
                document if unpacks => document.unpack(reader.each),
                Node { content: Content::Null, .. } => {}
                document => (reader.each)(document),
            },
        }
    }
}

fn refusal(place: &yaml::Marker, problem: impl Into<String>) -> SyntaxError {
    SyntaxError { position: Position { line: place.line(), column: place.col() + 1 }, problem: problem.into() }
}

fn explain(error: &yaml::ScanError) -> SyntaxError {
    let problem = match error.kind() {
        // The parser would repeat it, and it may be part of a password.
        ErrorKind::UnexpectedCharacter { .. } => "this character cannot stand here; quote the value".into(),
        ErrorKind::RecursionLimitExceeded => too_deep(),
        kind => excerpt(&kind.to_string()),
    };
    refusal(error.marker(), problem)
}

type Located<'t> = (Event<'t>, yaml::Span);

struct Reader<'t, 'e> {
    events: Parser<'t, StrInput<'t>>,
    anchors: HashMap<usize, Node<'t>>,
    allowance: usize,
    /// Whether a `List` stands for its items.
    unpacks: bool,
    each: &'e mut dyn FnMut(Node<'t>),
}

impl<'t> Reader<'t, '_> {
    /// Events are large, and an export has millions, so they should not be copied out of a call.
    #[inline(always)]
    fn next(&mut self) -> Result<Located<'t>, SyntaxError> {
        match self.events.next_event() {
            Some(outcome) => outcome.map_err(|error| explain(&error)),
            None => Ok((Event::StreamEnd, yaml::Span::default())),
        }
    }

    fn node(&mut self, (event, span): Located<'t>, depth: usize, holds_objects: bool) -> Result<Node<'t>, SyntaxError> {
        let refuse = |problem: &str| refusal(&span.start, problem);
        let (anchor, content, end) = match event {
            _ if depth > DEEPEST => return Err(refuse(&too_deep())),
            Event::Scalar(text, style, anchor, tag) => {
                let content = match tag.as_deref().map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
                    None if style == ScalarStyle::Plain => scalar::resolve(text),
                    Some(Some(name)) if matches!(&*name, "int" | "float" | "bool" | "null") => scalar::resolve(text),
                    Some(Some(name)) if name == "binary" => binary(&text),
                    _ => Ok(Content::Text(text)),
                };
                (anchor, content.map_err(refuse)?, span)
            }
            Event::SequenceStart(_, anchor, _) => {
                let (items, end) = self.items(depth, holds_objects && anchor == 0)?;
                (anchor, Content::List(items), end)
            }
            Event::MappingStart(_, anchor, _) => {
                let (entries, end) = self.entries(depth)?;
                (anchor, Content::map(entries), end)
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

    fn items(&mut self, depth: usize, holds_objects: bool) -> Result<(Vec<Node<'t>>, yaml::Span), SyntaxError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, end) => return Ok((items, end)),
                start => match self.node(start, depth + 1, false)? {
                    object if holds_objects && object.entry("kind").is_some() => object.unpack(self.each),
                    item => items.push(item),
                },
            }
        }
    }

    fn entries(&mut self, depth: usize) -> Result<(Vec<Entry<'t>>, yaml::Span), SyntaxError> {
        let mut entries = Vec::new();
        loop {
            let (start, span) = match self.next()? {
                (Event::MappingEnd, end) => return Ok((entries, end)),
                located => located,
            };
            let is_merge = matches!(&start, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key: Cow<str> = match self.node((start, span), depth + 1, false)?.content {
                Content::Text(text) => text,
                Content::Boolean(value) => value.to_string().into(),
                Content::Number(number) => number.to_string().into(),
                _ => return Err(refusal(&span.start, "a key must be a word or a number; is this a template?")),
            };
            let start = self.next()?;
            let value = self.node(start, depth + 1, self.unpacks && depth == 0 && key == "items")?;
            if is_merge {
                merge(value, &mut entries).ok_or_else(|| refusal(&span.start, "<< takes a map or a list of maps"))?;
            } else {
                entries.push(Entry::new(key, bytes(&span), value));
            }
        }
    }
}

fn bytes(span: &yaml::Span) -> Range<usize> {
    span.byte_range().unwrap_or_default()
}

fn binary(text: &str) -> Result<Content<'static>, &'static str> {
    let decoded = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).map_err(|_| "!!binary takes base64")?;
    Ok(Content::Text(String::from_utf8_lossy(&decoded).into_owned().into()))
}

/// Of several maps the first wins, so it goes in last.
fn merge<'t>(value: Node<'t>, entries: &mut Vec<Entry<'t>>) -> Option<()> {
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

fn copy<'t>(node: &Node<'t>, depth: usize, allowance: &mut usize) -> Result<Node<'t>, &'static str> {
    charge(node, depth, allowance).map(|()| node.clone())
}

fn charge(node: &Node, depth: usize, allowance: &mut usize) -> Result<(), &'static str> {
    let own_text = match &node.content {
        Content::Text(text) => text.len(),
        Content::Map(entries) => entries.iter().map(|entry| entry.key.len()).sum(),
        _ => 0,
    };
    *allowance = allowance.checked_sub(size_of::<Entry>() + own_text).ok_or("aliases expand to too much data")?;
    match &node.content {
        _ if depth > DEEPEST => Err("aliases nest too deeply"),
        Content::List(items) => items.iter().try_for_each(|item| charge(item, depth + 1, allowance)),
        Content::Map(entries) => entries.iter().try_for_each(|entry| charge(&entry.value, depth + 1, allowance)),
        _ => Ok(()),
    }
}
