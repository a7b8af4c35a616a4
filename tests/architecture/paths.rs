//! Finding the paths that a Rust file names, such as `crate::model::Call`.
//!
//! This works on tokens and not on a syntax tree, so it also sees into macros and attributes, and into code
//! that `cfg` leaves out. Comments and ordinary strings do not count.

use std::collections::HashMap;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree};

/// One path in the source. An import with braces gives one for each name.
pub(super) struct Reference {
    /// The path's segments, with `self`, `super` and the file's own imports resolved.
    pub(super) segments: Vec<String>,
    pub(super) usage: Usage,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Usage {
    /// In an expression, a type, a macro or an attribute.
    InCode,
    /// In `use`, `pub use` or `extern crate`.
    Import,
    /// In `pub(crate) use` or the like, which passes on what need not be public API.
    InternalReexport,
}

/// The paths in `code`, which is the source of the module at `module`, such as `["crate", "api"]`.
pub(super) fn references(module: &[String], code: &str) -> Vec<Reference> {
    let mut scanner = Scanner::default();
    scanner.scan(&tokenize(code.parse().unwrap()), module);
    for reference in &mut scanner.references {
        let first = &reference.segments[0];
        if first != "crate"
            && let Some(imported) = scanner.imports.get(first)
        {
            reference.segments.splice(..1, imported.iter().cloned());
        }
    }
    scanner.references
}

/// A token in a form that slice patterns can match.
enum Token {
    Word(String),
    /// `::`
    Separator,
    Punct(char),
    Literal(String),
    Group(Delimiter, Vec<Token>),
}

fn tokenize(stream: TokenStream) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut trees = stream.into_iter().peekable();
    while let Some(tree) = trees.next() {
        let token = match tree {
            TokenTree::Ident(word) => Token::Word(word.to_string().replace("r#", "")),
            TokenTree::Literal(literal) => Token::Literal(literal.to_string()),
            TokenTree::Group(group) => Token::Group(group.delimiter(), tokenize(group.stream())),
            TokenTree::Punct(punct) => {
                let may_start_separator =
                    punct.as_char() == ':' && punct.spacing() == Spacing::Joint;
                if may_start_separator && trees.next_if(|next| next.to_string() == ":").is_some() {
                    Token::Separator
                } else {
                    Token::Punct(punct.as_char())
                }
            }
        };
        tokens.push(token);
    }
    tokens
}

#[derive(Default)]
struct Scanner {
    references: Vec<Reference>,
    /// The path behind each name that the file imports from this crate.
    imports: HashMap<String, Vec<String>>,
}

impl Scanner {
    /// Records the paths in `tokens`, which lie in `module`.
    fn scan(&mut self, mut tokens: &[Token], module: &[String]) {
        use Delimiter::{Brace, Bracket, Parenthesis};
        use Token::{Group, Punct, Word};

        while !tokens.is_empty() {
            tokens = match tokens {
                [Word(first), Word(name), Group(Brace, body), rest @ ..] if first == "mod" => {
                    self.scan(body, &[module, std::slice::from_ref(name)].concat());
                    rest
                }
                [Word(first), Group(Parenthesis, _), Word(next), rest @ ..]
                    if first == "pub" && next == "use" =>
                {
                    self.read_path(rest, &[], module, Usage::InternalReexport)
                }
                // The `crate` of `pub(crate)` uses nothing.
                [Word(first), Group(Parenthesis, _), rest @ ..] if first == "pub" => rest,
                [Word(first), Word(next), rest @ ..] if first == "extern" && next == "crate" => {
                    self.read_path(rest, &[], module, Usage::Import)
                }
                [Word(first), rest @ ..] if first == "use" => {
                    self.read_path(rest, &[], module, Usage::Import)
                }
                [Word(_), Token::Separator, ..] => {
                    self.read_path(tokens, &[], module, Usage::InCode)
                }
                [Punct('#'), Group(Bracket, attribute), rest @ ..] => {
                    self.scan(attribute, module);
                    self.scan_attribute_strings(attribute, module);
                    rest
                }
                [Group(_, inner), rest @ ..] => {
                    self.scan(inner, module);
                    rest
                }
                _ => &tokens[1..],
            };
        }
    }

    /// Derive macros take paths as strings, as in `#[serde(with = "crate::base::json")]`.
    fn scan_attribute_strings(&mut self, attribute: &[Token], module: &[String]) {
        for token in attribute {
            let Token::Group(_, arguments) = token else {
                continue;
            };
            for argument in arguments {
                if let Token::Literal(text) = argument
                    && let Ok(code) = text.trim_matches('"').parse()
                {
                    self.scan(&tokenize(code), module);
                }
            }
            self.scan_attribute_strings(arguments, module);
        }
    }

    /// Records the path or import tree that `tokens` start with, and returns the tokens after it.
    fn read_path<'a>(
        &mut self,
        mut tokens: &'a [Token],
        prefix: &[String],
        module: &[String],
        usage: Usage,
    ) -> &'a [Token] {
        let mut written = prefix.to_vec();
        loop {
            match tokens {
                [Token::Separator | Token::Punct('$'), rest @ ..] => tokens = rest,
                [Token::Word(segment), Token::Separator, rest @ ..] => {
                    written.push(segment.clone());
                    tokens = rest;
                }
                _ => break,
            }
        }

        let mut alias = None;
        match tokens {
            [Token::Group(Delimiter::Brace, branches), rest @ ..] => {
                for branch in branches.split(|token| matches!(token, Token::Punct(','))) {
                    if !branch.is_empty() {
                        self.read_path(branch, &written, module, usage);
                    }
                }
                return rest;
            }
            [Token::Word(last), rest @ ..] => {
                written.push(last.clone());
                tokens = rest;
                if let [Token::Word(keyword), Token::Word(name), ..] = rest
                    && keyword == "as"
                {
                    alias = Some(name);
                }
            }
            // A glob or a turbofish follows the path.
            _ => {}
        }

        let segments = resolve(&written, module);
        if let Some(last) = segments.last() {
            if usage != Usage::InCode && segments[0] == "crate" {
                self.imports
                    .insert(alias.unwrap_or(last).clone(), segments.clone());
            }
            self.references.push(Reference { segments, usage });
        }
        tokens
    }
}

/// Replaces `self` and `super` in a path that was written in `module`.
fn resolve(written: &[String], module: &[String]) -> Vec<String> {
    let mut segments = match written.first().map(String::as_str) {
        Some("self" | "super") => module.to_vec(),
        _ => Vec::new(),
    };
    for segment in written {
        match segment.as_str() {
            "self" => {}
            "super" => _ = segments.pop(),
            _ => segments.push(segment.clone()),
        }
    }
    segments
}
