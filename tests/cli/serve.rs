use std::net::TcpStream;

use serde_json::json;

use super::*;

fn request(server: &mut Running, method: &str, params: Value) -> String {
    server.send(json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params }));
    line_with(&server.stdout, &format!("\"id\":\"{method}\""))
}

fn initialize(server: &mut Running) {
    let client = json!({ "name": "test", "version": "1" });
    request(
        server,
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
    );
    server.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
}

#[test]
fn stdio_serves_as_a_principal_until_its_input_ends() {
    let bay = bay_with(&["echo"], "roles: [admin]");
    let mut server = bay
        .operator("principals: { ci: {} }")
        .start("serve --as ci --defer all");
    initialize(&mut server);
    let tools = request(&mut server, "tools/list", json!({}));
    assert!(
        tools.contains("search_tools") && !tools.contains("\"name\":\"add\""),
        "{tools}"
    );
    assert!(
        request(&mut server, "tools/call", json!({ "name": "echo" })).contains("PERMISSION_DENIED")
    );
    request(
        &mut server,
        "tools/call",
        json!({ "name": "add", "arguments": { "a": 1, "b": 2 } }),
    );

    drop(server.child.stdin.take());
    assert_eq!(server.exit_code(), Some(0));
    assert_eq!(bay.sh("stats add --json").json()["totalCalls"], 1);
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_stdio_server_whose_input_is_still_open() {
    let bay = bay_with(&["echo"], "");
    let mut server = bay.start("serve");
    initialize(&mut server);
    server.signal(rustix::process::Signal::INT);
    assert_eq!(server.exit_code(), Some(0));
}

#[cfg(unix)]
#[test]
fn http_prints_its_address_logs_json_and_drains() {
    let bay = bay_with(&["sleep"], "");
    let mut server = bay
        .start("serve --http 127.0.0.1:0 --no-auth --log-format json --log-filter toolbay=debug");
    let address = line_with(&server.stdout, "http://127.0.0.1:");
    let address = address.trim_start_matches("http://").trim_end_matches('/');

    let body = json!({ "name": "sleep", "arguments": { "ms": 1500 } }).to_string();
    let mut client = TcpStream::connect(address).unwrap();
    let head = format!(
        "Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}",
        body.len()
    );
    write!(
        client,
        "POST /v1/calls HTTP/1.1\r\n{head}\r\nConnection: close\r\n\r\n{body}"
    )
    .unwrap();
    // The first step of the call is logged while the rest is still to come.
    let logged: Value = serde_json::from_str(&line_with(&server.stderr, "\"sleep\"")).unwrap();
    assert_eq!(logged["level"], "DEBUG");
    server.signal(rustix::process::Signal::TERM);

    assert!(
        std::io::read_to_string(client)
            .unwrap()
            .contains("\"output\":1500")
    );
    assert_eq!(server.exit_code(), Some(0));
    assert!(
        server
            .stderr
            .iter()
            .all(|line| serde_json::from_str::<Value>(&line).is_ok())
    );
    assert_eq!(bay.sh("stats sleep --json").json()["totalCalls"], 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_server_raises_its_limit_on_open_files() {
    let bay = Bay::new();
    let mut shell = Command::new("/bin/sh");
    shell
        .env_clear()
        .env("HOME", bay.path("home"))
        .current_dir(bay.path(""));
    shell.args([
        "-c",
        "ulimit -Sn 64 && exec \"$0\" serve --manifests manifests",
        crate::support::BINARY,
    ]);
    let server = Running::new(shell);
    line_with(&server.stderr, "serving");
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", server.child.id())).unwrap();
    let line = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max open files"))
        .unwrap();
    assert!(
        line.split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            > 64,
        "{line}"
    );
}

#[test]
fn a_server_that_cannot_start_says_why() {
    let bay = Bay::new();
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().to_string();
    bay.sh(&format!("serve --http {taken}"))
        .exits(2)
        .says(&taken);
    bay.sh("serve --no-auth").exits(2).says("--http");
    bay.sh("serve --as nobody").exits(2).says("nobody");
    bay.sh("serve --log-filter toolbay=loud")
        .exits(2)
        .says("not a log filter");
}

#[test]
fn a_server_logs_a_broken_edit() {
    let bay = bay_with(&["echo"], "");
    let server = bay.start("serve");
    line_with(&server.stderr, "2 of 2 tools ready");
    bay.write("manifests/add.yaml", "name: add\n\"\\e[2J\\u202e\": 1");
    let line = line_with(&server.stderr, "add.yaml:2");
    assert!(
        line.contains("WARN") && !line.contains(['\x1b', '\u{202e}']),
        "{line:?}"
    );
}
