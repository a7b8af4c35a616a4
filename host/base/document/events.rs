//! A safe view of libyaml's event parser, which is the parser inside `yaml_serde`.
//!
//! `yaml_serde` hides the positions of values, and reads a whole file before its depth can be checked.
//! Events have positions and come one at a time.
//!
//! Two crates offer events without `unsafe`, and neither reads the files that people have.
//! `saphyr-parser` 0.4 refuses a closing bracket in column 0, quoted text continued there and `"a"# note`,
//! and it adds a line break to a `|` block that ends the file. `libyaml-safer` 0.3 panics on such a block.

use std::ffi::{CStr, c_char};
use std::fmt::Write as _;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::slice;

use libyaml_rs as sys;

/// One step through a YAML text.
pub(super) struct Event {
    pub(super) kind: EventKind,
    /// The name in `&name`, if the node that starts here has one.
    pub(super) anchor: Option<String>,
    /// Where the event starts, in bytes.
    pub(super) offset: usize,
}

#[derive(Clone)]
pub(super) enum EventKind {
    /// The start of the text, or the start or end of a document in it.
    DocumentBoundary,
    StreamEnd,
    /// `*name`.
    Alias(String),
    Scalar(Scalar),
    ListStart(Option<Tag>),
    MapStart(Option<Tag>),
    /// The end of the innermost list or map.
    CollectionEnd,
}

/// A single value, before it is given a type.
#[derive(Clone)]
pub(super) struct Scalar {
    pub(super) text: String,
    /// Whether it was written with no quotes, and not as a `|` or `>` block.
    pub(super) is_plain: bool,
    pub(super) tag: Option<Tag>,
}

/// A type that the author put before a value, such as `!!int`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tag {
    Null,
    Bool,
    Int,
    Float,
    /// An application's own tag, such as `!include`.
    Local,
    /// `!!str`, or any other global tag.
    Other,
}

impl Tag {
    fn named(name: &str) -> Self {
        match name.strip_prefix("tag:yaml.org,2002:") {
            Some("null") => Self::Null,
            Some("bool") => Self::Bool,
            Some("int") => Self::Int,
            Some("float") => Self::Float,
            _ if name.starts_with('!') => Self::Local,
            _ => Self::Other,
        }
    }
}

/// Why the text is not YAML.
pub(super) struct SyntaxError {
    /// Where the parser stopped, in bytes.
    pub(super) offset: usize,
    pub(super) message: String,
}

/// Reads the events of one text.
pub(super) struct Parser<'text> {
    /// libyaml's state points at itself, so it stays at one address and is never borrowed mutably.
    state: *mut sys::yaml_parser_t,
    text: PhantomData<&'text str>,
}

impl<'text> Parser<'text> {
    pub(super) fn new(text: &'text str) -> Self {
        let state = Box::into_raw(Box::<sys::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: `state` has room for a parser, and is initialised before any other use. The parser
        // keeps a pointer to `text`, which `'text` keeps alive.
        unsafe {
            let initialized = sys::yaml_parser_initialize(state);
            assert!(initialized.ok, "libyaml aborts if it cannot allocate");
            sys::yaml_parser_set_encoding(state, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(state, text.as_ptr(), text.len() as u64);
        }
        Self {
            state,
            text: PhantomData,
        }
    }

    /// The next event. After the end of the text or an error, that is always `StreamEnd`.
    pub(super) fn next_event(&mut self) -> Result<Event, SyntaxError> {
        let mut raw = MaybeUninit::<sys::yaml_event_t>::uninit();
        // SAFETY: the parser is initialised. On success libyaml has filled in `raw`, which is copied
        // before it is deleted, and deleted once.
        unsafe {
            if !sys::yaml_parser_parse(self.state, raw.as_mut_ptr()).ok {
                return Err(self.error());
            }
            let event = copy_event(raw.assume_init_ref());
            sys::yaml_event_delete(raw.as_mut_ptr());
            Ok(event)
        }
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: the parser is initialised, and nothing changes it while `self` is borrowed.
        let state = unsafe { &*self.state };
        // SAFETY: each of the two is null or one of libyaml's string constants.
        let (problem, context) = unsafe { (copy_text(state.problem), copy_text(state.context)) };

        let mut message = problem.unwrap_or_default();
        if state.error == sys::YAML_READER_ERROR {
            // A forbidden character is found ahead of the scanner, which counts the lines.
            let offset = state.problem_offset as usize;
            _ = write!(message, " at position {offset}");
            return SyntaxError { offset, message };
        }
        push_position(&mut message, state.problem_mark);
        if let Some(context) = context {
            _ = write!(message, ", {context}");
            if state.context_mark.index != state.problem_mark.index {
                push_position(&mut message, state.context_mark);
            }
        }
        SyntaxError {
            offset: state.problem_mark.index as usize,
            message,
        }
    }
}

impl Drop for Parser<'_> {
    fn drop(&mut self) {
        // SAFETY: `state` is an initialised parser that came from a `Box`, and is not used again.
        unsafe {
            sys::yaml_parser_delete(self.state);
            drop(Box::from_raw(self.state));
        }
    }
}

/// Adds a line and a column to `message`, unless they are the very start of the text.
fn push_position(message: &mut String, mark: sys::yaml_mark_t) {
    if mark.index > 0 {
        _ = write!(
            message,
            " at line {} column {}",
            mark.line + 1,
            mark.column + 1
        );
    }
}

/// # Safety
///
/// `raw` must come from `yaml_parser_parse`, and must not have been deleted.
unsafe fn copy_event(raw: &sys::yaml_event_t) -> Event {
    let mut anchor = None;
    // SAFETY: `type_` says which member of the union is set. Its names are null or end with a zero
    // byte, and a scalar's `value` points at `length` bytes.
    let kind = unsafe {
        let copy_tag = |name: *mut u8| copy_text(name.cast()).as_deref().map(Tag::named);
        match raw.type_ {
            sys::YAML_STREAM_START_EVENT
            | sys::YAML_DOCUMENT_START_EVENT
            | sys::YAML_DOCUMENT_END_EVENT => EventKind::DocumentBoundary,
            sys::YAML_ALIAS_EVENT => {
                EventKind::Alias(copy_text(raw.data.alias.anchor.cast()).unwrap_or_default())
            }
            sys::YAML_SCALAR_EVENT => {
                let scalar = raw.data.scalar;
                anchor = copy_text(scalar.anchor.cast());
                let bytes = slice::from_raw_parts(scalar.value, scalar.length as usize);
                EventKind::Scalar(Scalar {
                    text: String::from_utf8_lossy(bytes).into_owned(),
                    is_plain: scalar.style == sys::YAML_PLAIN_SCALAR_STYLE,
                    tag: copy_tag(scalar.tag),
                })
            }
            sys::YAML_SEQUENCE_START_EVENT => {
                anchor = copy_text(raw.data.sequence_start.anchor.cast());
                EventKind::ListStart(copy_tag(raw.data.sequence_start.tag))
            }
            sys::YAML_MAPPING_START_EVENT => {
                anchor = copy_text(raw.data.mapping_start.anchor.cast());
                EventKind::MapStart(copy_tag(raw.data.mapping_start.tag))
            }
            sys::YAML_SEQUENCE_END_EVENT | sys::YAML_MAPPING_END_EVENT => EventKind::CollectionEnd,
            _ => EventKind::StreamEnd,
        }
    };
    Event {
        kind,
        anchor,
        offset: raw.start_mark.index as usize,
    }
}

/// # Safety
///
/// `text` must be null, or point at bytes that end with a zero.
unsafe fn copy_text(text: *const c_char) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: `text` is not null, so the caller has promised that it is a C string.
    let text = unsafe { CStr::from_ptr(text) };
    Some(text.to_string_lossy().into_owned())
}
