//! Input past each limit, given to the real binary under a cap on memory and processor time.
#![cfg(unix)]

use std::fs::File;
use std::io::ErrorKind;
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use crate::support::{Bay, Ran};
use crate::tiny::answering;

/// 1.5 GiB of data and a minute of processor time, which is lavish even for a debug build.
const CAPS: &str = r#"ulimit -d 1572864 && ulimit -t 60 && exec "$@""#;

fn run_capped(bay: &Bay, args: &[&str], stdin: Stdio) -> Ran {
    let plain = bay.command(args);
    let mut capped = Command::new("sh");
    capped
        .args(["-c", CAPS, "sh"])
        .arg(plain.get_program())
        .args(plain.get_args())
        .stdin(stdin);
    for (variable, value) in plain.get_envs() {
        match value {
            Some(value) => capped.env(variable, value),
            None => capped.env_remove(variable),
        };
    }
    capped.output().unwrap().into()
}

/// Checks the folder, in which `bad` must be refused for `cause`.
#[track_caller]
fn assert_refused(bay: &Bay, flags: &[&str], cause: &str) {
    let ran = run_capped(bay, &[&["check"], flags].concat(), Stdio::null());
    let said = format!("{}{}", ran.stdout, ran.stderr);
    assert!(
        ran.code == Some(1) && said.contains(cause) && said.contains("bad."),
        "{cause}: {ran:#?}"
    );
    assert!(
        said.len() < 4096,
        "{cause}: {} bytes of message",
        said.len()
    );
}

fn with_manifest(rest: &str) -> Bay {
    let bay = Bay::new();
    bay.plugin(
        "bad",
        "types",
        &format!("name: bad\nexport: nothing\n{rest}"),
    );
    bay
}

fn list(count: usize, item: impl Fn(usize) -> String) -> String {
    format!("[{}]", (0..count).map(item).collect::<Vec<_>>().join(","))
}

fn named(count: usize, schema: impl Fn(usize) -> Value) -> Map<String, Value> {
    (0..count)
        .map(|at| (format!("d{at}"), schema(at)))
        .collect()
}

fn to(at: usize) -> Value {
    json!({ "$ref": format!("#/$defs/d{at}") })
}

#[test]
fn a_manifest_past_a_limit_is_refused() {
    let long = "a".repeat(400_000);
    let laughs =
        (1..30).map(|at| format!("x-{at}: &a{at} {}\n", list(9, |_| format!("*a{}", at - 1))));
    let aliases = list(100_000, |_| "*a".into());
    let tools = |count| list(count, |at| format!("{{name: t{at}}}"));
    for (rest, cause) in [
        (
            format!("description: {}", long.repeat(3)),
            "raise `host.manifest`",
        ),
        (
            format!("x-a: {}", "[".repeat(1_000_000)),
            "nested more than 64 deep",
        ),
        (
            format!("x-a: {}", "[\"]\",".repeat(200_000)),
            "nested more than 64 deep",
        ),
        (
            format!("x-a:\n{}", "- ".repeat(500_000)),
            "nested more than 64 deep",
        ),
        ("x-a: &a [*a]".to_owned(), "nested more than 64 deep"),
        (
            format!("x-0: &a0 lol\n{}", laughs.collect::<String>()),
            "aliases make the document too large",
        ),
        (
            format!("x-a: &a {long}\nx-b: {aliases}"),
            "aliases make the document too large",
        ),
        (
            format!("x-a: &a 0.{}\nx-b: {aliases}", "1".repeat(400_000)),
            "aliases make the document too large",
        ),
        (
            format!(
                "...\n%TAG !a! {long}\n---\n{}",
                list(80_000, |_| "!a!b c".into())
            ),
            "remove the `%TAG` line",
        ),
        (format!("tools: {}", tools(1001)), "at most 1000 items"),
        (
            format!(
                "capabilities: {{ env: {} }}",
                list(101, |at| format!("V{at}"))
            ),
            "at most 100",
        ),
        (
            format!("description: {long}\ntools: {}", tools(1000)),
            "64MiB of memory",
        ),
        (
            format!("input_schema: {{ title: {long} }}\ntools: {}", tools(1000)),
            "64MiB of memory",
        ),
    ] {
        assert_refused(&with_manifest(&rest), &[], cause);
    }
}

/// A `config` that repeats a list of a thousand small objects `copies` times.
fn repeating_config(copies: usize) -> String {
    let rows = list(1000, |_| "{a: 1}".into());
    let repeats = list(copies, |_| "*rows".into());
    format!("x-rows: &rows {rows}\nconfig: {{ rows: {repeats} }}")
}

#[test]
fn aliases_are_bounded_in_one_manifest_and_in_all_together() {
    let heavy = with_manifest(&repeating_config(100));
    assert_refused(&heavy, &[], "aliases make the document too large");

    // Each of these adds 3.7MiB, so eight fit.
    let bay = Bay::new();
    bay.write("manifests/shared.wasm", answering(1));
    for at in 0..12 {
        let head = format!("name: p{at}\ndescription: Answer.\ncomponent: shared.wasm\n");
        bay.write(
            &format!("manifests/p{at}.yaml"),
            head + &repeating_config(10),
        );
    }
    let ran = run_capped(&bay, &["check"], Stdio::null()).exits(1);
    let said = ran.stdout + &ran.stderr;
    assert_eq!(
        said.matches("to all manifests together").count(),
        4,
        "{said}"
    );
}

#[test]
fn a_thousand_tools_may_share_a_schema_through_an_alias() {
    let properties = named(
        10,
        |_| json!({ "type": "string", "description": "A field." }),
    );
    let schema = json!({ "properties": properties });
    let tools = list(1000, |at| format!("{{name: t{at}, input_schema: *schema}}"));
    let bay = Bay::new();
    let manifest = format!(
        "name: many\ndescription: Repeat.\nexport: echo\nx-schema: &schema {schema}\ntools: {tools}"
    );
    bay.plugin("many", "probe", &manifest);
    run_capped(&bay, &["check"], Stdio::null()).exits(0);
}

#[test]
fn a_schema_past_a_limit_is_refused() {
    let mut doubling = named(30, |at| json!({ "anyOf": [to(at + 1), to(at + 1)] }));
    doubling.insert("d30".into(), json!({}));
    let moved = json!({ "$id": "urn:a", "$defs": { "d0": { "not": to(0) } }, "allOf": [to(0)] });
    let pattern = |pattern: String| json!({ "pattern": pattern });
    for (schema, cause) in [
        (
            json!({ "$defs": named(2, |at| to(1 - at)) }),
            "break the cycle",
        ),
        (
            json!({ "$defs": named(10_000, |at| to((at + 1) % 10_000)) }),
            "break the cycle",
        ),
        (
            json!({ "$defs": doubling }),
            "multiply into more than 10000 checks",
        ),
        (
            json!({ "$defs": { "d0": {}, "moved": moved } }),
            "an inner `$id`",
        ),
        (
            json!({ "$dynamicAnchor": "a", "not": { "$dynamicRef": "#a" } }),
            "does not point into this schema",
        ),
        (
            json!({ "$id": "a".repeat(400_000), "properties": named(30_000, |_| json!({})) }),
            "64MiB of memory",
        ),
        (pattern("((a{1000}){1000}){1000}".into()), "too costly"),
        (pattern(r"\p{L}".repeat(100_000)), "longer than 2KiB"),
        (
            json!({ "properties": named(20_000, |at| pattern(format!("(a|b)+{at}"))) }),
            "64MiB of memory",
        ),
    ] {
        assert_refused(
            &with_manifest(&format!("output_schema: {schema}")),
            &[],
            cause,
        );
    }
}

#[test]
fn a_schema_fetches_nothing() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/schema.json", server.local_addr().unwrap());
    let elsewhere = Bay::new();
    let file = format!("file://{}", elsewhere.write("schema.json", "{}").display());
    for schema in [
        json!({ "$ref": url }),
        json!({ "$ref": file }),
        json!({ "$id": url, "properties": { "a": { "$ref": "other.json" } } }),
        json!({ "$schema": url }),
    ] {
        assert_refused(
            &with_manifest(&format!("input_schema: {schema}")),
            &[],
            "nothing is fetched",
        );
    }
    // A connection would be waiting by now.
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn no_schema_and_argument_together_exhaust_the_host() {
    let deep = |depth| (0..depth).fold(json!(1), |inner, _| json!({ "a": inner }));
    let wide = json!({ "a": vec![1; 500_000] });
    let under = |schema: Value| json!({ "properties": { "a": schema } });
    let again = under(json!({ "$ref": "#" }));
    let mut chain = named(25, |at| json!({ "allOf": [to(at + 1)] }));
    chain.insert("d25".into(), again.clone());
    for (schema, arguments, cause) in [
        (
            json!({ "anyOf": [again, again, again] }),
            deep(90),
            "too large to say where",
        ),
        (
            json!({ "$ref": "#/$defs/d0", "$defs": chain }),
            deep(90),
            "nest too deep",
        ),
        (
            json!({ "allOf": [under(json!({ "default": {} })), again] }),
            json!({}),
            "the schema's defaults",
        ),
        (
            under(json!({ "items": { "allOf": vec![json!({ "minimum": 0 }); 5000] } })),
            wide.clone(),
            "too long",
        ),
        (
            under(json!({ "items": { "enum": ["a".repeat(5000)] } })),
            wide,
            "/a/0: ",
        ),
        (
            under(json!({ "pattern": "(a|b)*a(a|b){900}c" })),
            json!({ "a": "ab".repeat(1 << 20) }),
            "too long",
        ),
    ] {
        // The limit on steps must end each check, however slow the machine is.
        let bay = with_manifest(&format!(
            "limits: {{ timeout: 5min }}\ninput_schema: {schema}"
        ));
        let input = File::open(bay.write("arguments.json", arguments.to_string())).unwrap();
        let error = run_capped(&bay, &["call", "bad", "-"], input.into())
            .exits(1)
            .json()["error"]
            .take();
        assert_eq!(error["code"], "INVALID_ARGUMENTS", "{error}");
        assert!(
            error["message"].as_str().unwrap().contains(cause),
            "{cause}: {error}"
        );
    }
}

#[test]
fn a_component_past_a_limit_is_refused() {
    let bay = with_manifest("");
    File::create(bay.path("manifests/bad.wasm"))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
    assert_refused(&bay, &[], "raise `host.component`");

    let lifted = |types: &str, exports: &str| {
        format!(
            r#"(component
                (core module $m (func (export "f") (param i32 i32)) (memory (export "m") 1)
                    (func (export "r") (param i32 i32 i32 i32) (result i32) unreachable))
                (core instance $i (instantiate $m))
                (type $t0 string) {types}
                (func $f (param "a" (list $last))
                    (canon lift (core func $i "f") (memory (core memory $i "m")) (realloc (core func $i "r"))))
                {exports})"#
        )
    };
    let doubling = (1..=17)
        .map(|at| format!("(type $t{at} (tuple $t{0} $t{0}))", at - 1))
        .collect::<String>();
    let exports = |count| {
        (0..count)
            .map(|at| format!(r#"(export "f{at}" (func $f))"#))
            .collect::<String>()
    };
    let (big, import) = (
        doubling.replace("$t17", "$last"),
        r#"(import "f" (func $f (param "a" $last)))"#,
    );
    let compared = format!(
        "(component (type $t0 string) {big} {import} (component $inner (type $t0 string) {big} {import}) {})",
        r#"(instance (instantiate $inner (with "f" (func $f))))"#.repeat(1000),
    );
    for (text, cause) in [
        (
            format!("(component {})", compared.repeat(50)),
            "of a processor",
        ),
        (
            lifted("(type $last u8)", &exports(20_000)),
            "more than 1000 functions",
        ),
        (lifted(&big, &exports(1)), "types are too large"),
    ] {
        bay.write("manifests/bad.wasm", wat::parse_str(text).unwrap());
        assert_refused(&bay, &[], cause);
    }
}

#[test]
fn the_compiler_is_stopped_at_its_time_and_its_memory() {
    // One function with very many values alive at once.
    let locals = "i64 ".repeat(20_000);
    let each = |code: &dyn Fn(usize) -> String| (0..20_000).map(code).collect::<String>();
    let set = each(&|at| {
        format!("(if (i32.load (i32.const 0)) (then (local.set {at} (i64.load (i32.const 8)))))")
    });
    let get = each(&|at| format!("(i64.store (i32.const 8) (local.get {at}))"));
    let text = format!(
        r#"(module (memory (export "memory") 1) (func (export "_start") (local {locals}) {set} {get}))"#
    );
    let slow = wat::parse_str(text).unwrap();

    for (limit, cause) in [
        ("compile_timeout: 300ms", "raise `host.compile_timeout`"),
        ("compile_memory: 96MiB", "raise `host.compile_memory`"),
    ] {
        let bay = Bay::new();
        bay.operator(&format!("host: {{ {limit} }}"))
            .write("manifests/bad.yaml", "name: bad");
        bay.write("manifests/bad.wasm", &slow);
        assert_refused(&bay, &["--compile"], cause);
    }
}
