//! Malformed and oversized requests. The limits that need small figures are tested in `host/frontend/http/tests.rs`.

use serde_json::json;

use super::client::Pending;
use super::server::{Server, team};

const MIB: usize = 1 << 20;

#[test]
fn a_malformed_request_gets_a_clear_error_and_the_server_goes_on() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let ann = server.principal("ann");
    let deep = "[".repeat(100_000);
    for (body, cause) in [
        (&b""[..], "EOF"),
        (b"{\"name\": }", "line 1 column 10"),
        (b"name=add", "expected"),
        (b"{\"name\": \"\xff\"}", "invalid unicode"),
        (deep.as_bytes(), "recursion limit"),
    ] {
        let message = ann
            .send("POST", "/v1/calls", body)
            .fails(400, "BAD_REQUEST");
        assert!(message.contains(cause), "{message}");
    }
    ann.open("POST", "/v1/calls", "Transfer-Encoding: chunked")
        .write("zz\r\n")
        .reply()
        .fails(400, "BAD_REQUEST");
    ann.get("/v1/tools/%ff").fails(400, "BAD_REQUEST");
    assert!(
        ann.get("/v2/tools")
            .fails(404, "NOT_FOUND")
            .contains("/openapi.json")
    );
    let wrong_method = ann.send("PUT", "/v1/calls", "");
    wrong_method.fails(405, "METHOD_NOT_ALLOWED");
    assert!(wrong_method.header("allow").unwrap().contains("POST"));

    // What is not HTTP gets only a status.
    assert_eq!(
        Pending(ann.connect()).write("hello\r\n\r\n").reply().status,
        400
    );
    assert_eq!(
        ann.with("Cookie", &"x".repeat(40_000))
            .get("/healthz")
            .status,
        431
    );

    assert_eq!(
        ann.send("POST", "/v1/calls", "\u{feff}{\"name\": \"echo\"}")
            .ok()["output"],
        json!({})
    );
}

#[test]
fn an_oversized_request_is_refused_in_words_that_arrive() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    let (ann, huge) = (server.principal("ann"), " ".repeat(24 * MIB));
    for path in ["/v1/calls", "/mcp"] {
        assert!(
            ann.send("POST", path, &huge)
                .fails(413, "TOO_LARGE")
                .contains("8MiB")
        );
        ann.open("POST", path, "Content-Length: 99999999999")
            .reply()
            .fails(413, "TOO_LARGE");
        let chunked = ann.open("POST", path, "Transfer-Encoding: chunked");
        chunked
            .write(format!("{:x}\r\n{huge}\r\n0\r\n\r\n", huge.len()))
            .reply()
            .fails(413, "TOO_LARGE");
        server
            .stranger()
            .send("POST", path, &huge)
            .fails(401, "UNAUTHENTICATED");
    }
    let many = vec![json!({ "name": "echo" }); 1001];
    assert!(
        ann.post("/v1/calls", many.into())
            .fails(413, "TOO_LARGE")
            .contains("at most 1000")
    );

    let large = json!({ "text": "x".repeat(MIB) });
    assert_eq!(ann.call("echo", large.clone()).ok()["output"], large);
}

#[test]
fn the_limit_on_bodies_follows_the_limit_on_arguments() {
    let bay = team("limits: { arguments: 5MiB }");
    let server = Server::start(&bay, &[]);
    let padded = |size: usize| format!("{}{}", json!({ "name": "echo" }), " ".repeat(size));
    server
        .principal("ann")
        .send("POST", "/v1/calls", padded(9 * MIB))
        .ok();
    assert!(
        server
            .principal("ann")
            .send("POST", "/v1/calls", padded(10 * MIB))
            .fails(413, "TOO_LARGE")
            .contains("10MiB")
    );
}
