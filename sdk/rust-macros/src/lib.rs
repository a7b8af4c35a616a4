//! The `#[tool]` attribute. Use it through `toolbay-sdk`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, ItemFn, Lit, Meta, Pat, Result, Token, Type};

/// The keys of a manifest's tool that the attribute can set.
const OPTIONS: [&str; 12] = [
    "concurrency_safe",
    "deferred",
    "destructive",
    "example",
    "limits",
    "name",
    "output_schema",
    "read_only",
    "requires_approval",
    "risk_level",
    "roles",
    "search_hints",
];

/// Offers a function as a tool.
///
/// The doc comment is the tool's description and the parameters are its arguments. A parameter may
/// have a doc comment, and the `#[serde]` and `#[schemars]` attributes of a struct's field.
///
/// Options are the keys of a tool in a manifest:
/// `#[tool(read_only, risk_level = "low", search_hints = ["sum"], limits(timeout = "5s"))]`.
#[proc_macro_attribute]
pub fn tool(
    options: proc_macro::TokenStream,
    function: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(options.into(), function.into())
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

fn expand(options: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let mut function: ItemFn = syn::parse2(function)?;
    if let Some(keyword) = function.sig.asyncness {
        let message = "a tool cannot be async: each call has an instance to itself, so just block";
        return Err(Error::new(keyword.span(), message));
    }
    if !function.sig.generics.params.is_empty() {
        let message = "a tool cannot be generic: its schema is made from its argument types";
        return Err(Error::new_spanned(&function.sig.generics, message));
    }

    let ident = function.sig.ident.clone();
    let mut name = ident.unraw().to_string().into_token_stream();
    let mut keys = Vec::new();
    for option in Punctuated::<Meta, Token![,]>::parse_terminated.parse2(options)? {
        let (key, value) = json_entry(&option)?;
        match key.as_str() {
            "name" => name = value,
            key if OPTIONS.contains(&key) => keys.push(quote!(#key: #value)),
            key => {
                let message = format!("unknown option `{key}`; expected {}", OPTIONS.join(", "));
                return Err(Error::new_spanned(option.path(), message));
            }
        }
    }

    let description = doc_text(&function.attrs);
    let parameters = function.sig.inputs.iter_mut().map(Parameter::take_from);
    let parameters = parameters.collect::<Result<Vec<_>>>()?;
    let fields = parameters.iter().map(|parameter| &parameter.field);
    let values = parameters.iter().map(|parameter| &parameter.value);
    // A misspelt argument is an error, unless a flattened parameter is there to take it.
    let closed = (!parameters.iter().any(|parameter| parameter.flattened))
        .then(|| quote!(#[serde(deny_unknown_fields)]));
    let encode = quote_spanned!(function.sig.output.span()=> __sdk::IntoOutput::into_output);

    Ok(quote! {
        #function

        const _: () = {
            use ::toolbay_sdk::__private as __sdk;

            #[derive(::toolbay_sdk::serde::Deserialize, ::toolbay_sdk::schemars::JsonSchema)]
            #[serde(crate = "::toolbay_sdk::serde")]
            #[schemars(crate = "::toolbay_sdk::schemars")]
            #closed
            struct __Arguments { #(#fields),* }

            __sdk::submit!(__sdk::Tool {
                name: #name,
                description: #description,
                input_schema: __sdk::input_schema::<__Arguments>,
                options: || ::toolbay_sdk::json!({ #(#keys),* }),
                call: |__json| {
                    use __sdk::Infallible as _;
                    let __arguments: __Arguments = __sdk::parse_arguments(__json)?;
                    #encode(__sdk::Returned(#ident(#(#values),*)).into_result()?)
                },
            });
        };
    })
}

/// One parameter of the function, as a field of the struct that arguments are parsed into.
struct Parameter {
    field: TokenStream,
    /// What is passed to the function.
    value: TokenStream,
    flattened: bool,
}

impl Parameter {
    /// Moves the attributes that are legal only on a field out of `input`.
    fn take_from(input: &mut FnArg) -> Result<Self> {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a tool cannot take `self`"));
        };
        let Pat::Ident(pattern) = &*input.pat else {
            let message = "give this parameter a plain name: callers pass it by that name";
            return Err(Error::new_spanned(&input.pat, message));
        };
        let name = &pattern.ident;

        let doc = doc_text(&input.attrs);
        input.attrs.retain(|attr| !attr.path().is_ident("doc"));
        let for_field = |attr: &mut Attribute| {
            attr.path().is_ident("serde") || attr.path().is_ident("schemars")
        };
        let attrs: Vec<_> = input.attrs.extract_if(.., for_field).collect();
        let flattened = attrs.iter().any(|attr| {
            let items = attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated);
            items.is_ok_and(|items| items.iter().any(|item| item.path().is_ident("flatten")))
        });

        let (owned, value) = match &*input.ty {
            Type::Reference(reference) => {
                let borrowed = &reference.elem;
                let owned = quote!(<#borrowed as ::std::borrow::ToOwned>::Owned);
                (owned, quote!(&__arguments.#name))
            }
            other => (quote!(#other), quote!(__arguments.#name)),
        };
        Ok(Self {
            field: quote!(#[doc = #doc] #(#attrs)* #name: #owned),
            value,
            flattened,
        })
    }
}

/// Reads `flag`, `key = value` or `key(nested = value)` as a key and a value for `json!`.
fn json_entry(option: &Meta) -> Result<(String, TokenStream)> {
    let value = match option {
        Meta::Path(_) => quote!(true),
        Meta::NameValue(pair) => pair.value.to_token_stream(),
        Meta::List(list) => {
            let nested = list.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
            let entries = nested.iter().map(json_entry).collect::<Result<Vec<_>>>()?;
            let entries = entries.iter().map(|(key, value)| quote!(#key: #value));
            quote!({ #(#entries),* })
        }
    };
    Ok((option.path().require_ident()?.to_string(), value))
}

/// The doc comment, with the lines of each paragraph joined: where they wrap is the editor's business.
fn doc_text(attrs: &[Attribute]) -> String {
    let lines = attrs.iter().filter_map(|attr| match &attr.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(ExprLit {
                lit: Lit::Str(text),
                ..
            }) => Some(text.value()),
            _ => None,
        },
        _ => None,
    });
    let mut text = String::new();
    let (mut in_paragraph, mut in_code) = (false, false);
    for line in lines {
        let line = line.strip_prefix(' ').unwrap_or(&line).trim_end();
        let is_fence = line.starts_with("```");
        let is_prose = !(line.is_empty() || is_fence || in_code);
        let is_item = line.starts_with(['-', '*', '|', '#', ' '])
            || line.trim_start_matches(char::is_numeric).starts_with(". ");
        let continues = in_paragraph && is_prose && !is_item;
        text.push(if continues { ' ' } else { '\n' });
        text.push_str(line);
        in_code ^= is_fence;
        in_paragraph = is_prose;
    }
    text.trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn misuse_is_explained() {
        for (options, function, expected) in [
            ("readonly", "fn f() {}", "unknown option `readonly`"),
            ("", "async fn f() {}", "cannot be async"),
            ("", "fn f<T>(value: T) {}", "cannot be generic"),
            ("", "fn f(&self) {}", "cannot take `self`"),
            ("", "fn f((a, b): (u8, u8)) {}", "a plain name"),
        ] {
            let error = expand(options.parse().unwrap(), function.parse().unwrap()).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn paragraphs_are_joined_but_lists_and_code_keep_their_lines() {
        let source =
            "/// One\n/// two.\n///\n/// - a\n/// 1. b\n/// ```\n/// x\n/// y\n/// ```\nfn f() {}";
        let function: ItemFn = syn::parse_str(source).unwrap();
        assert_eq!(
            doc_text(&function.attrs),
            "One two.\n\n- a\n1. b\n```\nx\ny\n```"
        );
    }
}
