//! Builds a value and its layout from YAML, in one pass over the parser's events.
//!
//! The text is untrusted. Nesting is refused as soon as it is too deep, before the parser has read
//! much further, and each value that an alias repeats is paid for by the memory that it takes.

use std::collections::HashMap;

use serde_json::Value;

use super::events::{EventKind, Parser, Scalar, SyntaxError, Tag};
use super::scalar;
use super::tree::{Layout, ListBuilder, MAX_DEPTH, MapBuilder, Node, too_deep};

/// The memory that aliases may add to a document, and how much more for each byte of its text. A short
/// line that names one more tool may well repeat a whole schema.
const BASE_ALIAS_WEIGHT: usize = 2 << 20;
const ALIAS_WEIGHT_PER_BYTE: usize = 512;
const MAX_ALIAS_WEIGHT: usize = 32 << 20;
/// About the memory of one value with its place in a list or a map, apart from its text.
const VALUE_WEIGHT: usize = 128;
/// The characters at which libyaml starts a line.
const LINE_BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

/// Why a text gave no value.
pub(super) enum YamlError {
    /// The text is not YAML.
    Syntax(SyntaxError),
    /// The text is YAML, but breaks one of our rules. The message names the remedy.
    Refused {
        offset: Option<usize>,
        message: String,
    },
}

impl YamlError {
    fn at(offset: usize, message: impl Into<String>) -> Self {
        Self::Refused {
            offset: Some(offset),
            message: message.into(),
        }
    }

    fn in_file(message: &str) -> Self {
        Self::Refused {
            offset: None,
            message: message.to_owned(),
        }
    }

    fn syntax(offset: usize, message: &str) -> Self {
        Self::Syntax(SyntaxError {
            offset,
            message: message.to_owned(),
        })
    }
}

/// The value of a text.
pub(super) struct Composed {
    pub(super) root: Node,
    /// About how many bytes of memory its aliases add.
    pub(super) alias_weight: usize,
}

/// Reads the one document of `text` that is not empty.
pub(super) fn parse(text: &str) -> Result<Composed, YamlError> {
    // The parser copies a `%TAG` line's prefix into each tag that uses it, at a cost that we cannot bound.
    if text.contains("%TAG") && text.split(LINE_BREAKS).any(|line| line.starts_with("%TAG")) {
        return Err(YamlError::in_file(
            "YAML tags have no meaning here: remove the `%TAG` line",
        ));
    }
    let mut composer = Composer {
        parser: Parser::new(text),
        recording: Vec::new(),
        replay_position: None,
        anchors: HashMap::new(),
        alias_weight: 0,
        max_alias_weight: MAX_ALIAS_WEIGHT
            .min(BASE_ALIAS_WEIGHT + text.len() * ALIAS_WEIGHT_PER_BYTE),
    };
    let mut root = Node::default();
    while let Some(document) = composer.next_document()? {
        if document.value.is_null() {
            continue;
        }
        if !root.value.is_null() {
            return Err(YamlError::in_file(
                "the file holds several documents, parted by `---`: give each a file of its own",
            ));
        }
        root = document;
    }
    Ok(Composed {
        root,
        alias_weight: composer.alias_weight,
    })
}

/// An event whose anchor has been noted, and whose alias has been looked up.
#[derive(Clone)]
struct Token {
    kind: TokenKind,
    offset: usize,
}

#[derive(Clone)]
enum TokenKind {
    /// An alias, as the position in the recording at which its anchor's node starts.
    Replay(usize),
    Event(EventKind),
}

/// Turns events into nodes. An alias is expanded by replaying the events of its anchor.
struct Composer<'text> {
    parser: Parser<'text>,
    /// The document's events since its first anchor. Most documents have none, and record nothing.
    recording: Vec<Token>,
    /// The position of the next event in the recording, while an alias is being expanded.
    replay_position: Option<usize>,
    /// Where each anchor's node starts in the recording.
    anchors: HashMap<String, usize>,
    /// The memory that aliases have added so far, in bytes.
    alias_weight: usize,
    max_alias_weight: usize,
}

impl Composer<'_> {
    fn next_document(&mut self) -> Result<Option<Node>, YamlError> {
        self.anchors = HashMap::new();
        self.recording.clear();
        loop {
            let token = self.next_token()?;
            match token.kind {
                TokenKind::Event(EventKind::DocumentBoundary) => {}
                TokenKind::Event(EventKind::StreamEnd) => return Ok(None),
                _ => return self.node(token, 0).map(Some),
            }
        }
    }

    fn next_token(&mut self) -> Result<Token, YamlError> {
        if let Some(position) = self.replay_position {
            // A node that is still open holds the alias to itself, so its replay reaches that alias
            // again, and ends as too deep before it can pass the end of the recording.
            self.replay_position = Some(position + 1);
            return Ok(self.recording[position].clone());
        }
        let event = self.parser.next_event().map_err(YamlError::Syntax)?;
        let offset = event.offset;
        let kind = match event.kind {
            EventKind::Alias(name) => match self.anchors.get(&name) {
                Some(position) => TokenKind::Replay(*position),
                None => return Err(YamlError::syntax(offset, "unknown anchor")),
            },
            kind => TokenKind::Event(kind),
        };
        if let Some(anchor) = event.anchor {
            self.anchors.insert(anchor, self.recording.len());
        }
        let token = Token { kind, offset };
        if !self.anchors.is_empty() {
            self.recording.push(token.clone());
        }
        Ok(token)
    }

    /// The first token of the next item or key, or `None` at the end of the list or map.
    fn next_in_collection(&mut self) -> Result<Option<Token>, YamlError> {
        let token = self.next_token()?;
        let is_end = matches!(token.kind, TokenKind::Event(EventKind::CollectionEnd));
        Ok((!is_end).then_some(token))
    }

    /// Reads the node that starts with `first`, inside `depth` lists and maps.
    fn node(&mut self, first: Token, depth: usize) -> Result<Node, YamlError> {
        let offset = first.offset;
        let event = match first.kind {
            TokenKind::Replay(position) => return self.replay(position, depth),
            TokenKind::Event(event) => event,
        };
        if self.replay_position.is_some() {
            let contents = match &event {
                EventKind::Scalar(scalar) => scalar.text.len(),
                // A list or a map has spare room, and a map has an index.
                _ => VALUE_WEIGHT,
            };
            self.spend(VALUE_WEIGHT + contents, offset)?;
        }
        match event {
            EventKind::Scalar(Scalar {
                tag: Some(Tag::Local),
                ..
            })
            | EventKind::ListStart(Some(Tag::Local))
            | EventKind::MapStart(Some(Tag::Local)) => Err(YamlError::at(
                offset,
                "a value that starts with `!` is a YAML tag: put it in quotes",
            )),
            EventKind::Scalar(scalar) => self.scalar(scalar, offset),
            _ if depth == MAX_DEPTH => Err(YamlError::at(offset, too_deep())),
            EventKind::ListStart(_) => self.list(offset, depth + 1),
            EventKind::MapStart(_) => self.map(offset, depth + 1),
            _ => Err(YamlError::syntax(offset, "a value is missing")),
        }
    }

    /// Reads again the node that starts at `position` of the recording.
    fn replay(&mut self, position: usize, depth: usize) -> Result<Node, YamlError> {
        let resume_at = self.replay_position.replace(position);
        let first = self.next_token()?;
        let node = self.node(first, depth)?;
        self.replay_position = resume_at;
        Ok(node)
    }

    fn scalar(&self, scalar: Scalar, offset: usize) -> Result<Node, YamlError> {
        let resolved =
            scalar::resolve(&scalar).map_err(|message| YamlError::at(offset, message))?;
        let mut layout = Layout {
            offset,
            ..Layout::default()
        };
        let Some(value) = resolved else {
            let value = Value::String(scalar.text);
            return Ok(Node { value, layout });
        };
        layout.spelling = Some(scalar.text.into());
        Ok(Node { value, layout })
    }

    fn list(&mut self, offset: usize, depth: usize) -> Result<Node, YamlError> {
        let mut list = ListBuilder::default();
        while let Some(first) = self.next_in_collection()? {
            list.push(self.node(first, depth)?);
        }
        Ok(list.finish(offset))
    }

    fn map(&mut self, offset: usize, depth: usize) -> Result<Node, YamlError> {
        let mut map = MapBuilder::default();
        while let Some(key_token) = self.next_in_collection()? {
            let key_offset = key_token.offset;
            let is_repeated =
                self.replay_position.is_some() || matches!(key_token.kind, TokenKind::Replay(_));
            let key = self.key(key_token)?;
            map.check_key(&key)
                .map_err(|message| YamlError::at(key_offset, message))?;
            if is_repeated {
                self.spend(key.len(), key_offset)?;
            }

            let first = self.next_token()?;
            let mut node = self.node(first, depth)?;
            node.layout.offset = key_offset;
            map.insert(key, node);
        }
        map.finish(offset)
            .map_err(|message| YamlError::at(offset, message))
    }

    /// A key is always text, as it was written: `1.10`, `true` and `~` are not given types.
    fn key(&self, token: Token) -> Result<String, YamlError> {
        let kind = match token.kind {
            TokenKind::Replay(position) => self.recording[position].kind.clone(),
            kind => kind,
        };
        match kind {
            TokenKind::Event(EventKind::Scalar(scalar)) => Ok(scalar.text),
            _ => Err(YamlError::syntax(
                token.offset,
                "a list or a map cannot be a key; put text that starts with `[` or `{` in quotes",
            )),
        }
    }

    /// Pays for what an alias repeats.
    fn spend(&mut self, weight: usize, offset: usize) -> Result<(), YamlError> {
        self.alias_weight += weight;
        if self.alias_weight > self.max_alias_weight {
            return Err(YamlError::at(
                offset,
                "aliases make the document too large: write the values out, or repeat fewer",
            ));
        }
        Ok(())
    }
}
