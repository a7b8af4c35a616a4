//! Matching a pattern by following all the paths through its NFA at once, and counting the steps.
//!
//! The regex crates build the NFA, but know nothing of look-around. So each look-around becomes a program
//! of its own, and an empty capture group marks the place at which it must hold. A backtracking engine
//! would not do, since its limit counts the times that it goes back, and not the text that it reads.

use std::mem;

use regex_automata::nfa::thompson::{self, NFA, State};
use regex_automata::util::primitives::StateID;
use regex_syntax::ast;
use regex_syntax::hir::translate::Translator;
use regex_syntax::hir::{Capture, Hir, HirKind, Repetition};

use super::MAX_NFA_SIZE;
use crate::schema::meter::{Meter, TooCostly};

/// The steps of entering one state of the NFA.
const STATE_STEPS: usize = 3;
/// The steps of starting a search, which also takes one for every [`STATES_CLEARED_PER_STEP`] states.
const SEARCH_STEPS: usize = 16;
const STATES_CLEARED_PER_STEP: usize = 64;

/// One of the four ways to look around.
#[derive(Clone, Copy)]
struct LookKind {
    opener: &'static str,
    /// The start of the name of the group that stands in for it while the pattern is parsed.
    group_name: &'static str,
    is_behind: bool,
    must_match: bool,
}

const LOOK_KINDS: [LookKind; 4] = [
    LookKind {
        opener: "(?=",
        group_name: "__ahead",
        is_behind: false,
        must_match: true,
    },
    LookKind {
        opener: "(?!",
        group_name: "__not_ahead",
        is_behind: false,
        must_match: false,
    },
    LookKind {
        opener: "(?<=",
        group_name: "__behind",
        is_behind: true,
        must_match: true,
    },
    LookKind {
        opener: "(?<!",
        group_name: "__not_behind",
        is_behind: true,
        must_match: false,
    },
];

/// A pattern, or the body of a look-around.
pub(super) struct Program {
    nfa: NFA,
    /// Capture group `n` of the NFA marks look-around `n - 1`.
    look_arounds: Vec<(LookKind, Program)>,
    /// The length of the longest match, if there is one.
    max_len: Option<usize>,
}

/// Where in the text a match may start, and where it must end.
struct Bounds {
    first_start: usize,
    last_start: usize,
    end: Option<usize>,
}

impl Program {
    /// Compiles a pattern in Rust's syntax, with look-around. `None` if it is malformed or too large.
    pub(super) fn compile(pattern: &str) -> Option<Self> {
        let mut memory_left = MAX_NFA_SIZE;
        Self::from_hir(parse(pattern)?, &mut memory_left)
    }

    fn from_hir(hir: Hir, memory_left: &mut usize) -> Option<Self> {
        let mut bodies = Vec::new();
        let hir = take_look_arounds(hir, &mut bodies);
        let nfa = thompson::Compiler::new()
            .configure(NFA::config().nfa_size_limit(Some(*memory_left)))
            .build_from_hir(&hir)
            .ok()?;
        *memory_left = memory_left.saturating_sub(nfa.memory_usage());

        let mut look_arounds = Vec::new();
        for (kind, body) in bodies {
            look_arounds.push((kind, Self::from_hir(body, memory_left)?));
        }
        Some(Self {
            nfa,
            look_arounds,
            max_len: hir.properties().maximum_len(),
        })
    }

    /// The NFA, if it is the whole pattern, because nothing looks around.
    pub(super) fn plain_nfa(&self) -> Option<&NFA> {
        self.look_arounds.is_empty().then_some(&self.nfa)
    }

    pub(super) fn weight(&self) -> usize {
        let bodies = self.look_arounds.iter().map(|(_, body)| body.weight());
        self.nfa.memory_usage() + bodies.sum::<usize>()
    }

    /// Whether the pattern matches anywhere in `text`.
    pub(super) fn is_match(&self, text: &str, meter: &mut Meter<'_>) -> Result<bool, TooCostly> {
        let is_anchored = self.nfa.is_always_start_anchored();
        let bounds = Bounds {
            first_start: 0,
            last_start: if is_anchored { 0 } else { text.len() },
            end: None,
        };
        self.search(text, &bounds, meter)
    }

    fn search(
        &self,
        text: &str,
        bounds: &Bounds,
        meter: &mut Meter<'_>,
    ) -> Result<bool, TooCostly> {
        let state_count = self.nfa.states().len();
        meter.spend(SEARCH_STEPS + state_count / STATES_CLEARED_PER_STEP)?;
        let mut is_entered = vec![false; state_count];
        // The states that have been entered at this position, and those that are yet to be.
        let mut entered = Vec::new();
        let mut pending = Vec::new();

        for at in bounds.first_start..=bounds.end.unwrap_or(text.len()) {
            if at <= bounds.last_start && text.is_char_boundary(at) {
                pending.push(self.nfa.start_anchored());
            } else if at > bounds.last_start && pending.is_empty() {
                break;
            }
            while let Some(id) = pending.pop() {
                meter.spend(STATE_STEPS)?;
                if mem::replace(&mut is_entered[id], true) {
                    continue;
                }
                let state = self.nfa.state(id);
                if matches!(state, State::Match { .. }) && bounds.end.is_none_or(|end| end == at) {
                    return Ok(true);
                }
                entered.push(id);
                self.follow_empty_edges(state, text, at, &mut pending, meter)?;
            }

            let Some(&byte) = text.as_bytes().get(at) else {
                break;
            };
            for id in entered.drain(..) {
                is_entered[id] = false;
                if let Some(next) = after_byte(self.nfa.state(id), byte) {
                    pending.push(next);
                }
            }
        }
        Ok(false)
    }

    /// Adds to `pending` the states that `state` leads to at position `at`, without reading a byte.
    fn follow_empty_edges(
        &self,
        state: &State,
        text: &str,
        at: usize,
        pending: &mut Vec<StateID>,
        meter: &mut Meter<'_>,
    ) -> Result<(), TooCostly> {
        match state {
            State::Union { alternates } => pending.extend_from_slice(alternates),
            State::BinaryUnion { alt1, alt2 } => pending.extend([alt1, alt2]),
            State::Look { look, next } => {
                if self.nfa.look_matcher().matches(*look, text.as_bytes(), at) {
                    pending.push(*next);
                }
            }
            State::Capture {
                next,
                group_index,
                slot,
                ..
            } => {
                // Group 0 is the whole match, and each group has an even slot for its start.
                let group = group_index.as_usize();
                let is_marker = group > 0 && slot.as_usize().is_multiple_of(2);
                if !is_marker || self.look_around_holds(group - 1, text, at, meter)? {
                    pending.push(*next);
                }
            }
            State::ByteRange { .. }
            | State::Sparse(_)
            | State::Dense(_)
            | State::Fail
            | State::Match { .. } => {}
        }
        Ok(())
    }

    fn look_around_holds(
        &self,
        index: usize,
        text: &str,
        at: usize,
        meter: &mut Meter<'_>,
    ) -> Result<bool, TooCostly> {
        let (kind, body) = &self.look_arounds[index];
        let mut bounds = Bounds {
            first_start: at,
            last_start: at,
            end: None,
        };
        if kind.is_behind {
            bounds.first_start = body.max_len.map_or(0, |len| at.saturating_sub(len));
            bounds.end = Some(at);
        }
        Ok(body.search(text, &bounds, meter)? == kind.must_match)
    }
}

/// The state that `state` leads to by reading `byte`.
fn after_byte(state: &State, byte: u8) -> Option<StateID> {
    match state {
        State::ByteRange { trans } => trans.matches_byte(byte).then_some(trans.next),
        State::Sparse(transitions) => transitions.matches_byte(byte),
        State::Dense(transitions) => transitions.matches_byte(byte),
        _ => None,
    }
}

/// Parses `pattern`, with a named group in place of each look-around, which the parser points out in turn.
fn parse(pattern: &str) -> Option<Hir> {
    let mut pattern = pattern.to_owned();
    loop {
        let error = match ast::parse::Parser::new().parse(&pattern) {
            Ok(tree) => return Translator::new().translate(&pattern, &tree).ok(),
            Err(error) => error,
        };
        if *error.kind() != ast::ErrorKind::UnsupportedLookAround {
            return None;
        }
        let start = error.span().start.offset;
        let span = start..error.span().end.offset;
        let kind = LOOK_KINDS
            .iter()
            .find(|kind| *kind.opener == pattern[span.clone()])?;
        pattern.replace_range(span, &format!("(?P<{}{start}>", kind.group_name));
    }
}

/// Moves the outermost look-arounds of `hir` to `bodies`, and leaves a marker for each. No other group captures.
fn take_look_arounds(hir: Hir, bodies: &mut Vec<(LookKind, Hir)>) -> Hir {
    let mut take_from_each = |parts: Vec<Hir>| {
        let parts = parts.into_iter();
        parts.map(|part| take_look_arounds(part, bodies)).collect()
    };
    match hir.into_kind() {
        HirKind::Empty => Hir::empty(),
        HirKind::Literal(literal) => Hir::literal(literal.0),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Concat(parts) => Hir::concat(take_from_each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(take_from_each(parts)),
        HirKind::Repetition(repetition) => Hir::repetition(Repetition {
            sub: Box::new(take_look_arounds(*repetition.sub, bodies)),
            ..repetition
        }),
        HirKind::Capture(group) => {
            let name = group.name.unwrap_or_default();
            let Some(kind) = LOOK_KINDS
                .iter()
                .find(|kind| name.starts_with(kind.group_name))
            else {
                return take_look_arounds(*group.sub, bodies);
            };
            bodies.push((*kind, *group.sub));
            Hir::capture(Capture {
                index: bodies.len() as u32,
                name: None,
                sub: Box::new(Hir::empty()),
            })
        }
    }
}
