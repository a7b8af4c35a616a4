//! What the host adds to a request, and names that lead to private addresses.
//!
//! The names here lie under `localhost`, so no test asks a name server. The tests that need other
//! addresses, and a real proxy, have a network of their own in tests/external/test_network.py.

use std::process::Command;

use serde_json::{Value, json};

use super::probe;
use super::server::Server;
use crate::support::{Bay, Ran};

/// A host with the plugin `web`, which asks for `capabilities`.
fn bay_with(capabilities: Value) -> Bay {
    let bay = Bay::new();
    let manifest = json!({ "capabilities": capabilities });
    probe(&bay, "web", &["http"], manifest);
    bay
}

/// Runs a command without holding up the servers, which share the test's thread.
async fn run(command: Command) -> Ran {
    let output = tokio::process::Command::from(command).output().await;
    output.unwrap().into()
}

fn request(bay: &Bay, arguments: &Value) -> Command {
    bay.command(&["call", "web_http", &arguments.to_string(), "--verbose"])
}

async fn get(bay: &Bay, url: &str) -> Value {
    run(request(bay, &json!({ "url": url }))).await.json()
}

/// The words after `toolbay` in the command that a failed call suggests, without those for places.
#[track_caller]
fn suggested_words(result: &Value) -> Vec<&str> {
    let message = result["error"]["message"].as_str().unwrap();
    let (_, command) = message.split_once("can run: toolbay ").expect(message);
    let words = command.split(' ').take_while(|word| *word != "--manifests");
    words.map(|word| word.trim_matches('\'')).collect()
}

#[tokio::test]
async fn a_request_has_a_user_agent_unless_the_tool_gives_its_own() {
    let server = Server::http().await;
    let bay = bay_with(json!({ "http": [server.origin] }));
    bay.run(&["grant", "web", "--yes"]).exits(0);

    let default = concat!("toolbay/", env!("CARGO_PKG_VERSION"));
    for (headers, expected) in [
        (json!({}), default),
        (json!({ "User-Agent": "tide/2" }), "tide/2"),
    ] {
        let arguments = json!({ "url": server.url("/"), "headers": headers });
        run(request(&bay, &arguments)).await.exits(0);
        let head = server.heads().pop().unwrap();
        let agents: Vec<&str> = head
            .lines()
            .filter_map(|line| line.strip_prefix("user-agent: "))
            .collect();
        assert_eq!(agents, [expected]);
    }
}

#[tokio::test]
async fn loopback_bypasses_the_proxy() {
    let (server, proxy) = (Server::http().await, Server::http().await);
    let by_name = format!("http://localhost:{}", server.port);
    let bay = bay_with(json!({ "http": [server.origin, by_name] }));
    bay.run(&["grant", "web", "--yes"]).exits(0);

    for url in [&server.origin, &by_name] {
        let mut command = request(&bay, &json!({ "url": url }));
        command.env("http_proxy", &proxy.origin);
        command.env_remove("no_proxy").env_remove("NO_PROXY");
        run(command).await.exits(0);
    }
    assert_eq!((server.connections(), proxy.connections()), (2, 0));
}

#[tokio::test]
async fn the_suggested_command_lets_one_more_name_lead_to_a_private_address() {
    let server = Server::http().await;
    let origin = |name: &str| format!("http://{name}.localhost:{}", server.port);
    let names = ["wiki", "tracker", "payroll"];
    for asked in [json!(["*"]), json!([origin("*")]), json!(names.map(origin))] {
        let bay = bay_with(json!({ "http": asked }));
        bay.run(&["grant", "web", "--yes"]).exits(0);
        for name in ["wiki", "tracker"] {
            let denied = get(&bay, &origin(name)).await;
            bay.run(&[suggested_words(&denied), vec!["--yes"]].concat())
                .exits(0);
        }
        for (name, is_allowed) in names.into_iter().zip([true, true, false]) {
            let result = get(&bay, &origin(name)).await;
            assert_eq!(result["ok"], is_allowed, "{asked}: {result}");
        }
    }
    assert_eq!(server.connections(), 6);
}

#[tokio::test]
async fn allow_private_holds_to_its_names_and_port_and_grants_no_origin() {
    let (server, other) = (Server::http().await, Server::http().await);
    let origin = |name: &str, server: &Server| format!("http://{name}.localhost:{}", server.port);
    let bay = bay_with(json!({ "http": ["*"] }));
    let grant = json!({
        "http": [origin("*.corp", &server), origin("*.corp", &other), origin("shop", &server)],
        "allow_private": [origin("*.corp", &server), origin("ungranted", &server), "10.0.0.0/8"],
    });
    bay.operator(&json!({ "plugins": { "web": { "grant": grant } } }).to_string());

    assert_eq!(get(&bay, &origin("wiki.corp", &server)).await["ok"], true);
    for (url, cause) in [
        (origin("wiki.corp", &other), "private or loopback"),
        (origin("shop", &server), "private or loopback"),
        (origin("ungranted", &server), "which is not granted"),
    ] {
        let denied = get(&bay, &url).await;
        assert!(denied.to_string().contains(cause), "{denied}");
        // The command repeats only those exceptions that `grant` would take.
        bay.run(&[suggested_words(&denied), vec!["--print"]].concat())
            .exits(0);
    }
    assert_eq!((server.connections(), other.connections()), (1, 0));
}

#[test]
fn a_grant_shows_its_private_addresses_and_refuses_a_useless_exception() {
    let bay = bay_with(json!({ "http": ["https://*.corp.example"] }));
    let grant = |exception| bay.run(&["grant", "web", "--allow-private", exception, "--yes"]);

    let shown = grant("100.64.0.0/10").exits(0).stderr;
    assert!(shown.contains("addresses in 100.64.0.0/10"), "{shown}");
    let refusal = grant("https://wiki.other.example").exits(2).stderr;
    assert!(refusal.contains("applies to none"), "{refusal}");
}

#[tokio::test]
async fn a_secret_that_replaces_a_tools_own_value_says_so() {
    let server = Server::http().await;
    let secrets = json!({
        "token": { "origin": server.origin, "header": "Authorization" },
        "key": { "origin": server.origin, "query": "appid" },
    });
    let bay = bay_with(json!({ "http": [server.origin], "secrets": secrets }));
    bay.write("secret", "tide-4f9a1c77e2");
    let sources = ["--secret=token=file:secret", "--secret=key=file:secret"];
    bay.run(&[&["grant", "web", "--yes"], &sources[..]].concat())
        .exits(0);
    let notes = [
        "the tool's own value for the header `authorization`",
        "the tool's own value for the query parameter `appid`",
    ];

    for (value, is_noted) in [("Bearer+added-by-toolbay", false), ("mine", true)] {
        let url = server.url(&format!("/?appid={value}"));
        let arguments = json!({ "url": url, "headers": { "Authorization": value } });
        let ran = run(request(&bay, &arguments)).await.exits(0);
        let log = bay.run(&["log", "--json"]).exits(0).stdout;
        for note in notes {
            assert_eq!(ran.stderr.contains(note), is_noted, "{ran:?}");
            assert_eq!(log.contains(note), is_noted, "{log}");
        }
        assert!(!server.heads().pop().unwrap().contains(value));
    }
}
