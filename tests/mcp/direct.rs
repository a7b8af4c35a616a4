//! A plain stateless call over HTTP is answered without rmcp. No client may be able to tell.

use serde_json::{Value, json};

use super::client::{Response, http, serve_http_with};
use crate::support::Bay;

const REVISION: &str = "2026-07-28";
const PROBE: &str = "
name: probe
tools:
  - { name: echo }
  - { name: fail }
  - { name: rich }
  - { name: output }
  - name: routed
    export: echo
    input_schema: { type: object, properties: { region: { type: string, x-mcp-header: Region } } }
";

fn request(name: &str, arguments: &Value) -> Value {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": REVISION,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let params = json!({ "name": name, "arguments": arguments, "_meta": meta });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params })
}

fn send(address: &str, names: &[&str], request: &Value) -> (u16, Vec<Value>) {
    let fixed = [
        ("mcp-protocol-version", REVISION),
        ("mcp-method", "tools/call"),
    ];
    let headers = fixed
        .into_iter()
        .chain(names.iter().map(|name| ("mcp-name", *name)));
    let headers = Vec::from_iter(headers.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let response = Response::read(http(address, "POST", &headers, &request.to_string()));
    (response.status(), response.messages().collect())
}

#[test]
fn it_is_answered_and_refused_just_as_rmcp_would() {
    let bay = Bay::new();
    bay.plugin("probe", "probe", PROBE);
    let server = serve_http_with(&bay, &["--no-auth"]);
    let address = &server.address;

    for (name, arguments) in [
        ("echo", json!({ "text": "é", "id": u64::MAX })),
        ("fail", json!({ "message": "no" })),
        ("fail", json!({})),
        (
            "rich",
            json!({ "messages": ["hello"], "mime_type": "image/png", "content": "x" }),
        ),
        ("output", json!({ "bytes": 200_000 })),
    ] {
        let mut request = request(name, &arguments);
        let direct = send(address, &[name], &request);
        assert!(direct.1[0]["result"]["content"].is_array(), "{direct:?}");
        // Only rmcp can send progress, so this takes the request there.
        request["params"]["_meta"]["progressToken"] = json!(1);
        assert_eq!(direct, send(address, &[name], &request), "{name}");
    }

    let echo = request("echo", &json!({}));
    let mut without_capabilities = echo.clone();
    without_capabilities["params"]["_meta"] =
        json!({ "io.modelcontextprotocol/protocolVersion": REVISION });
    for (why, names, request) in [
        ("no name", &[][..], &echo),
        ("another name", &["fail"], &echo),
        ("two names", &["echo", "fail"], &echo),
        ("no capabilities", &["echo"], &without_capabilities),
        (
            "no header for a parameter",
            &["routed"],
            &request("routed", &json!({ "region": "eu" })),
        ),
    ] {
        assert_eq!(send(address, names, request).0, 400, "{why}");
    }
}
