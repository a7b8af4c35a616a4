//! Tokens, permissions, and the names by which the server may be reached.

use serde_json::json;
use toolbay::HttpOptions;

use super::client::each;
use super::server::{PERMISSIONS, Server, solo, team};
use crate::support::wait_until;

/// Every route with what it needs: nothing, a principal, or a permission.
const ROUTES: &str = "
    POST /mcp principal
    GET /mcp principal
    DELETE /mcp principal
    POST /v1/calls principal
    DELETE /v1/calls/{id} principal
    GET /v1/tools principal
    GET /v1/tools/{name} principal
    GET /v1/definitions principal
    GET /v1/me principal
    GET /v1/revision principal
    POST /v1/tools/{name}/enable enable
    POST /v1/tools/{name}/disable disable
    GET /v1/plugins/{name}/config configure
    PUT /v1/plugins/{name}/config configure
    PATCH /v1/plugins/{name}/config configure
    GET /v1/approvals approve
    POST /v1/approvals/{id} approve
    GET /v1/plugins/{name} audit
    GET /v1/plugins audit
    GET /v1/activity audit
    GET /v1/stats audit
    GET /v1/calls audit
    GET /v1/problems audit
    GET /metrics audit
    GET /healthz nothing
    GET /readyz nothing
    GET /.well-known/oauth-protected-resource nothing
    GET /.well-known/oauth-protected-resource/mcp nothing
    GET /v1/sign-in nothing
    GET /v1/sign-in/page nothing
    POST /v1/sign-in/token nothing
    GET /openapi.json nothing
    GET / nothing
    GET /console/{file} nothing";

fn routes() -> impl Iterator<Item = [&'static str; 3]> {
    ROUTES.trim().lines().map(|line| {
        line.split_whitespace()
            .collect::<Vec<_>>()
            .try_into()
            .unwrap()
    })
}

#[test]
fn each_route_needs_exactly_its_permission() {
    let bay = team("");
    let (server, open) = (
        Server::start(&bay, &[]),
        Server::start(&bay, &["--no-auth"]),
    );
    for [method, path, needs] in routes() {
        let path = path
            .replace("{name}", "add")
            .replace("{id}", "1")
            .replace("{file}", "main.js");
        let holders = PERMISSIONS.map(|name| (name, server.principal(name)));
        for (name, client) in holders.into_iter().chain([("anonymous", open.stranger())]) {
            let reply = client.send(method, &path, "{}");
            if ["nothing", "principal", name].contains(&needs) {
                assert!(
                    ![401, 403, 405, 500].contains(&reply.status),
                    "{name}: {method} {path}: {reply:?}"
                );
            } else {
                assert!(
                    reply
                        .fails(403, "PERMISSION_DENIED")
                        .contains(&format!("tool:{needs}"))
                );
            }
        }
        for client in [
            server.stranger(),
            server.principal("nobody"),
            open.principal("nobody"),
        ] {
            let reply = client.send(method, &path, "{}");
            if needs == "nothing" {
                // This server has no provider, and the request has no code.
                let expected = match path.as_str() {
                    "/v1/sign-in/token" => 400,
                    "/v1/sign-in/page" => 404,
                    path if path.contains("oauth") => 404,
                    _ => 200,
                };
                assert_eq!(reply.status, expected, "{path}");
            } else {
                reply.fails(401, "UNAUTHENTICATED");
                assert!(
                    reply
                        .header("www-authenticate")
                        .unwrap()
                        .starts_with("Bearer")
                );
            }
        }
    }
}

#[test]
fn the_openapi_document_has_those_routes_and_no_other() {
    let bay = solo();
    let document = Server::start(&bay, &[])
        .stranger()
        .get("/openapi.json")
        .ok();
    for [method, path, needs] in routes() {
        let security = match needs {
            "nothing" => json!([]),
            "principal" => json!([{ "token": [] }]),
            permission => json!([{ "token": [format!("tool:{permission}")] }]),
        };
        assert_eq!(
            document["paths"][path][method.to_lowercase()]["security"],
            security,
            "{method} {path}"
        );
    }
    let operations = document["paths"]
        .as_object()
        .unwrap()
        .values()
        .map(|path| path.as_object().unwrap().len());
    assert_eq!(operations.sum::<usize>(), routes().count());
}

#[test]
fn a_tool_with_roles_is_hidden_from_those_without() {
    let bay = team("");
    let server = Server::start(&bay, &["--no-auth"]);
    let callers = ["ann", "bob", "execute"].map(|name| (server.principal(name), name != "ann"));
    for (client, may) in callers.into_iter().chain([(server.stranger(), false)]) {
        for listing in [
            "/v1/tools",
            "/v1/tools?q=staff",
            "/v1/definitions?format=markdown",
            "/v1/tools/staff_onl",
        ] {
            assert_eq!(
                client.get(listing).body.contains("staff_only"),
                may,
                "{listing}"
            );
        }
        assert_eq!(
            client.get("/v1/tools/staff_only").status,
            if may { 200 } else { 404 }
        );
        assert_eq!(
            client.call("staff_only", json!({})).status,
            if may { 200 } else { 403 }
        );
    }
    assert_eq!(
        server.stranger().get("/v1/me").ok(),
        json!({ "name": "anonymous", "permissions": [] })
    );
    assert_eq!(
        server.principal("audit").get("/v1/me").ok(),
        json!({ "name": "audit", "permissions": ["tool:audit"] })
    );
}

#[test]
fn only_the_whole_token_counts() {
    let bay = team("");
    let server = Server::start(&bay, &[]);
    for header in [
        "Bearer ann-toke",
        "Bearer ann-tokens",
        "Bearer ANN-TOKEN",
        "Bearer",
        "Basic ann-token",
        "ann-token",
    ] {
        let message = server
            .stranger()
            .with("Authorization", header)
            .get("/v1/me")
            .fails(401, "UNAUTHENTICATED");
        assert!(!message.contains("ann"), "{message}");
    }
    assert_eq!(
        server
            .stranger()
            .with("Authorization", "bearer  ann-token")
            .get("/v1/me")
            .ok()["name"],
        "ann"
    );
}

#[test]
fn the_operator_token_is_private_and_lasts_until_there_are_principals() {
    let bay = solo();
    let (url, token) = Server::start(&bay, &[]).link();
    assert!(url.starts_with("http://127.0.0.1:") && url.ends_with('/') && token.len() >= 32);
    let file = bay.path("state/operator.token");
    assert_eq!(std::fs::read_to_string(&file).unwrap().trim(), token);

    let mut server = Server::start(&bay, &[]);
    assert_eq!(server.link().1, token);
    let operator = server.stranger().token(&token);
    assert_eq!(operator.get("/v1/me").ok()["name"], "operator");

    bay.write("ann.token", "ann-token");
    bay.operator("principals: { ann: { token: 'file:ann.token' } }");
    wait_until("ann is known", || {
        server.principal("ann").get("/v1/me").status == 200
    });
    operator.get("/v1/me").fails(401, "UNAUTHENTICATED");

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt as _;
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::set_permissions(&file, std::fs::Permissions::from_mode(0o644)).unwrap();
        let refused = bay
            .operator("")
            .run(&["serve", "--http", "127.0.0.1:0"])
            .exits(2);
        assert!(
            refused
                .stderr
                .contains("other users can reach it; delete it"),
            "{refused:?}"
        );
    }
}

#[test]
fn removing_every_principal_lets_nobody_in() {
    let bay = team("");
    bay.write("state/operator.token", "left-over");
    let server = Server::start(&bay, &[]);
    bay.operator("{}");
    wait_until("ann is forgotten", || {
        server.principal("ann").get("/v1/me").status == 401
    });
    for client in [server.stranger(), server.stranger().token("left-over")] {
        client.get("/v1/me").fails(401, "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn options_that_cannot_be_served_are_refused() {
    let bay = solo();
    let host = bay.builder().open().await.unwrap();
    let local = || HttpOptions::new("127.0.0.1:0");
    let taken = host.bind_http(HttpOptions::new("0")).await.unwrap();
    for (options, cause) in [
        (HttpOptions::new("0.0.0.0:0").no_auth(), "only on loopback"),
        (
            local().no_auth().public_url("https://tools.example"),
            "only on loopback",
        ),
        (
            local().public_url("tools.example:443"),
            "not an HTTP address",
        ),
        (
            local().public_url("https://me@tools.example"),
            "may hold only",
        ),
        (
            local().public_url("https://tools.example/mcp"),
            "as one of the routes does",
        ),
        (HttpOptions::new("127.0.0.1"), "such as 127.0.0.1:8080"),
        (
            HttpOptions::new(&taken.url()["http://".len()..]),
            "cannot listen",
        ),
    ] {
        let error = host.bind_http(options).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn other_names_and_other_sites_are_refused() {
    let bay = solo();
    let server = Server::start(&bay, &["--no-auth"]);
    let (client, own_origin) = (server.stranger(), format!("http://{}", server.address));
    for path in ["/v1/calls", "/mcp"] {
        for host in [
            "other.example",
            "localhost.other.example:80",
            "127.0.0.1.other.example",
        ] {
            let rebound = client
                .with("Host", host)
                .with("Origin", &format!("http://{host}"));
            assert!(
                rebound
                    .post(path, json!({ "name": "echo" }))
                    .fails(403, "FOREIGN_HOST")
                    .contains("--public-url")
            );
        }
        for origin in [
            "https://other.example",
            "null",
            "http://127.0.0.1:1",
            &format!("{own_origin}.other.example"),
        ] {
            client
                .with("Origin", origin)
                .post(path, json!({ "name": "echo" }))
                .fails(403, "FOREIGN_ORIGIN");
        }
    }
    assert_eq!(client.get("/v1/tools/echo").ok()["stats"]["callCount"], 0);

    client
        .with("Origin", &own_origin)
        .call("echo", json!({}))
        .ok();
    for host in ["localhost", "LOCALHOST:9000", "[::1]:9000"] {
        client
            .with("Host", host)
            .with("Origin", &format!("http://{host}"))
            .call("echo", json!({}))
            .ok();
    }
    client
        .open("GET", "/healthz", "Host: other.example")
        .reply()
        .fails(400, "BAD_REQUEST");
}

#[test]
fn a_public_url_works_whether_or_not_the_proxy_strips_its_path() {
    let bay = solo();
    let mut server = Server::start(&bay, &["--public-url", "https://tools.example/team/bay/"]);
    let (url, token) = server.link();
    assert_eq!(url, "https://tools.example/team/bay/");

    let client = server
        .stranger()
        .token(&token)
        .with("Host", "tools.example")
        .with("Origin", "https://tools.example");
    for prefix in ["", "/team/bay"] {
        assert_eq!(
            each(
                &client.get(&format!("{prefix}/v1/tools?tag=math")).ok(),
                "name"
            ),
            json!(["add"])
        );
        assert!(
            client
                .get(&format!("{prefix}/"))
                .body
                .contains("<title>Toolbay")
        );
    }
    assert_eq!(
        client.get("/team/bay").header("location"),
        Some("/team/bay/")
    );
    client.get("/team/bayou/healthz").fails(404, "NOT_FOUND");
    assert_eq!(
        client.get("/openapi.json").ok()["servers"],
        json!([{ "url": "https://tools.example/team/bay" }])
    );
    // The same name without TLS is another site.
    client
        .with("Origin", "http://tools.example")
        .get("/v1/me")
        .fails(403, "FOREIGN_ORIGIN");
}

#[test]
fn each_of_several_public_urls_is_served() {
    let bay = solo();
    let urls = [
        "https://tools.example/bay",
        "http://inside.example:8080/bay/inner",
    ];
    let mut server = Server::start(&bay, &["--public-url", urls[0], "--public-url", urls[1]]);
    let (link, token) = server.link();
    assert_eq!(link, "https://tools.example/bay/");

    let client = server.stranger().token(&token);
    for (host, origin, prefix) in [
        ("tools.example", "https://tools.example", "/bay"),
        (
            "inside.example:8080",
            "http://inside.example:8080",
            "/bay/inner",
        ),
    ] {
        let client = client.with("Host", host).with("Origin", origin);
        let document = client.get(&format!("{prefix}/openapi.json")).ok();
        assert_eq!(each(&document["servers"], "url"), json!(urls));
    }
    client
        .with("Host", "other.example")
        .get("/v1/me")
        .fails(403, "FOREIGN_HOST");
    client
        .with("Host", "inside.example")
        .with("Origin", "http://inside.example")
        .get("/v1/me")
        .fails(403, "FOREIGN_ORIGIN");
}
