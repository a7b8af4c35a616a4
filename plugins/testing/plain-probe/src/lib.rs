//! The command's probes as the functions of a plain component.
#![cfg(target_os = "wasi")]
#![expect(clippy::too_many_arguments, reason = "callers pass them by name")]

#[path = "../../command/src/probe.rs"]
mod probe;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{Fields, OutgoingRequest, Scheme};

wit_bindgen::generate!({
    inline: "
        package test:plain-probe;
        world plain-probe {
            export probe: func(
                step: string, target: option<string>, path: option<string>, %from: option<string>,
                to: option<string>, content: option<string>, size: option<u64>, ms: option<u64>,
            ) -> result<option<string>, string>;
            export get: func(authority: string) -> result<u16, string>;
            export output: func(size: u32) -> string;
        }",
});

struct PlainProbe;

export!(PlainProbe);

impl Guest for PlainProbe {
    fn probe(
        step: String,
        target: Option<String>,
        path: Option<String>,
        from: Option<String>,
        to: Option<String>,
        content: Option<String>,
        size: Option<u64>,
        ms: Option<u64>,
    ) -> Result<Option<String>, String> {
        let number = size.or(ms).map(|number| number.to_string());
        let given = [Some(step), target, path, from, to, content, number];
        let words: Vec<&str> = given.iter().flatten().map(String::as_str).collect();
        let printed = probe::run(&words).map_err(|error| error.to_string())?;
        Ok(Some(printed).filter(|printed| printed != "null"))
    }

    fn get(authority: String) -> Result<u16, String> {
        let request = OutgoingRequest::new(Fields::new());
        request.set_scheme(Some(&Scheme::Http)).unwrap();
        request.set_authority(Some(&authority)).unwrap();
        request.set_path_with_query(Some("/")).unwrap();
        let pending = outgoing_handler::handle(request, None).map_err(|error| error.to_string())?;
        pending.subscribe().block();
        let response = pending.get().unwrap().unwrap();
        Ok(response.map_err(|error| error.to_string())?.status())
    }

    fn output(size: u32) -> String {
        "x".repeat(size as usize)
    }
}
