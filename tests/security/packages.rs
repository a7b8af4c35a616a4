//! An npm package has only what it was granted, and its requests look like Node's.

use serde_json::{Value, json};
use toolbay::{Call, CallError, ErrorCode, GrantOptions, Host};

use super::server::Server;
use super::{assert_fails, folder};
use crate::servers::{package, returned};
use crate::support::Bay;

/// Its one tool runs the body of an async function.
const EVALUATOR: &str = r#"
import fs from "node:fs";
import http from "node:http";
import { text } from "node:stream/consumers";
Object.assign(globalThis, { fs, http, text });
serve({ run: ({ body }) => (async () => {}).constructor(body)() });"#;

async fn granted(bay: &Bay, capabilities: Value, options: GrantOptions) -> Host {
    package(bay, "p", EVALUATOR, json!({ "capabilities": capabilities }));
    let host = bay.host().await;
    host.grant("p", &options).unwrap();
    host.loaded().await;
    host
}

async fn run(host: &Host, body: &str) -> Result<Value, CallError> {
    returned(host, Call::new("run", json!({ "body": body }))).await
}

#[tokio::test]
async fn it_reads_its_package_and_its_folder_and_changes_neither_without_leave() {
    let bay = Bay::new();
    bay.write("work/note", "inside");
    let outside = bay.write("beside", "outside");
    let options = GrantOptions::new()
        .folder("work", folder(&bay, "work"))
        .read_only();
    let host = granted(&bay, json!({ "folders": { "work": "write" } }), options).await;

    assert_eq!(
        run(&host, "return fs.readFileSync('note', 'utf8')").await,
        Ok(json!("inside"))
    );
    for path in [
        "/work/../beside",
        "/toolbay/package/../p.yaml",
        outside.to_str().unwrap(),
    ] {
        let read = run(&host, &format!("return fs.readFileSync({path:?}, 'utf8')")).await;
        assert!(read.is_err(), "{path}: {read:?}");
    }
    for (path, cause) in [
        ("/work/note", "read-only folder"),
        ("/toolbay/package/main.mjs", "read-only"),
    ] {
        let written = run(&host, &format!("fs.writeFileSync({path:?}, '')")).await;
        assert_fails(written, ErrorCode::ToolExecutionFailed, cause);
    }
    assert_eq!(
        run(&host, "return Object.keys(process.env)").await,
        Ok(json!(["HOME"]))
    );
}

#[tokio::test]
async fn its_token_reaches_one_origin_and_is_never_in_its_hands() {
    let (bay, api, other) = (Bay::new(), Server::http().await, Server::http().await);
    let secret = json!({ "origin": api.origin, "header": "Authorization", "prefix": "Bearer ", "env": "TOKEN" });
    let asks = json!({ "http": [api.origin], "secrets": { "token": secret } });
    let source = format!("file:{}", bay.write("token", "the-real-token").display());
    let host = granted(&bay, asks, GrantOptions::new().secret("token", source)).await;

    let fetch = |url: String| {
        let init = "{ headers: { Authorization: `Bearer ${process.env.TOKEN}` } }";
        format!("return btoa(process.env.TOKEN + await (await fetch({url:?}, {init})).text())")
    };
    let seen = run(&host, &fetch(api.url("/echo"))).await.unwrap();
    let seen = data_encoding::BASE64
        .decode(seen.as_str().unwrap().as_bytes())
        .unwrap();
    assert!(!String::from_utf8(seen).unwrap().contains("the-real-token"));
    assert!(api.heads()[0].contains("authorization: Bearer the-real-token\r\n"));

    for url in [
        other.url("/"),
        api.url(&format!("/redirect?{}", other.url("/"))),
    ] {
        assert_fails(
            run(&host, &fetch(url)).await,
            ErrorCode::ToolExecutionFailed,
            &other.origin,
        );
    }
    assert_eq!(other.connections(), 0);
}

#[tokio::test]
async fn its_requests_have_a_length_and_fetch_follows_redirects_and_decompresses() {
    let (bay, api) = (Bay::new(), Server::http().await);
    let host = granted(&bay, json!({ "http": [api.origin] }), GrantOptions::new()).await;
    let origin = format!("const origin = {:?};", api.origin);
    let evaluate = async |body: &str| run(&host, &format!("{origin}{body}")).await.unwrap();

    for (body, length) in [
        ("await fetch(origin, { method: 'POST', body: 'Ü' })", 2),
        ("await fetch(origin, { method: 'POST' })", 0),
        (
            "await new Promise((done) => { const r = http.request(origin, { method: 'PUT' }, done); r.write('a'); r.end('bc'); })",
            3,
        ),
    ] {
        evaluate(body).await;
        let head = api.heads().pop().unwrap();
        assert!(
            head.contains(&format!("content-length: {length}\r\n")),
            "{body}: {head}"
        );
    }
    assert!(api.heads()[0].contains("user-agent: node\r\n"));

    let followed =
        "const r = await fetch(`${origin}/redirect?/gzip`); return [r.redirected, await r.text()]";
    assert_eq!(evaluate(followed).await, json!([true, "unpacked"]));
    let manual = "return (await fetch(`${origin}/redirect?/`, { redirect: 'manual' })).status";
    assert_eq!(evaluate(manual).await, 302);
    let aborted =
        "return fetch(`${origin}/stall`, { signal: AbortSignal.timeout(5) }).catch((e) => e.name)";
    assert_eq!(evaluate(aborted).await, "TimeoutError");
}
