//! Importing the files of other clients. `external/` does it at a terminal, and calls the result with a real client.

use serde_json::{Value, json};

use super::contents;
use super::registry::Registry;
use crate::support::Bay;

const TOOLS: &str = "{ env: () => [process.env.MODE, process.env.TOKEN, process.env.OTHER ?? null],
    read: () => require('fs').readFileSync(`${process.argv[2]}/a`, 'utf8'), get: async ({ url }) => (await fetch(url)).status }";

#[test]
fn no_value_is_printed_or_written_out_until_it_is_called_plain() {
    let bay = Bay::new();
    let (npm, api) = (Registry::npm_for(&bay), Registry::start());
    npm.server("demo@1.0.0", TOOLS, json!({}));
    bay.write("project/notes/a", "note");
    let config = r#"// Saved by an editor.
        { "servers": {
            "My Demo": { "command": "npx", "args": ["-y", "demo@latest", "${workspaceFolder}/notes"],
                "env": { "MODE": 3, "TOKEN": "hidden-token", "OTHER": "hidden-other", }, },
            "far": { "type": "http", "url": "http://API/mcp", "headers": { "Authorization": "Bearer hidden-bearer", "X-Key": "${env:KEY}" } },
            "db": { "command": "uvx", "args": ["db-server"], "env": { "URL": "hidden-url", "MODE": "strict" } },
            /* These are left out. */
            "off": { "command": "npx", "args": ["demo"], "disabled": true },
            "older": { "type": "sse", "url": "http://API/sse" },
            "twice": { "command": "npx", "args": ["demo", "--key=hidden-twice"], "env": { "KEY": "hidden-twice" } },
        } }"#;
    let config = format!(
        "\u{feff}{}",
        config.replace("API", &api.host).replace('\n', "\r\n")
    );
    bay.write("project/.vscode/mcp.json", &config);

    let import = format!(
        "import project/.vscode/mcp.json --plain MODE --secret My_Demo.TOKEN=http://{}",
        api.host
    );
    bay.refuses(&import, "add `--yes`");
    let ran = bay.sh(&format!("{import} --yes")).exits(1);
    let ran = ran
        .says("`off` is left out")
        .says("HTTP+SSE")
        .says("`twice` is left out")
        .says("does not get `OTHER`");
    let ran = ran
        .says("toolbay grant far --secret X-Key=env:KEY --manifests")
        .prints("replaces `My Demo`, `far`, `db`:");
    let files = contents(&bay)
        .into_keys()
        .map(|path| std::fs::read(bay.path("manifests").join(path)).unwrap_or_default());
    let written = String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned();
    assert!(!format!("{ran:?}{written}").contains("hidden-"), "{ran:#?}");
    assert_eq!(bay.text("project/.vscode/mcp.json"), config);

    let [_, operator, client] = ran
        .stdout
        .split("\n# ")
        .map(|part| part.split_once('\n').unwrap().1)
        .collect::<Vec<_>>()[..]
    else {
        panic!("{ran:#?}");
    };
    let local = serde_yaml::from_str::<Value>(operator).unwrap()["servers"]["db"].take();
    assert_eq!(
        (&local["command"], &local["env"]["MODE"]),
        (&json!(["uvx", "db-server"]), &json!("strict"))
    );
    assert_eq!(
        bay.text(&local["env"]["URL"].as_str().unwrap()["file:".len()..]),
        "hidden-url"
    );
    assert_eq!(
        serde_json::from_str::<Value>(client).unwrap()["servers"]["toolbay"]["args"][0],
        "serve"
    );

    // The suggested command works as it is, and finds the token.
    let grant = ran
        .stderr
        .lines()
        .find_map(|line| line.strip_prefix("It waits for a grant: toolbay "))
        .unwrap();
    bay.sh(&format!("{grant} --yes")).exits(0);
    assert_eq!(
        bay.sh("call env").gives()["value"],
        json!(["3", "added-by-toolbay", null])
    );
    assert_eq!(bay.sh("call read").gives()["value"], "note");
    bay.sh(&format!("call get url=http://{}/a", api.host))
        .exits(0);
    assert_eq!(api.contents().requests, ["GET /a Bearer hidden-token "]);

    bay.sh("uninstall My_Demo").exits(0);
    bay.sh("uninstall far").exits(0);
    assert_eq!(
        std::fs::read_dir(bay.path("state/secrets"))
            .unwrap()
            .count(),
        1
    );
}

#[test]
fn each_clients_layout_is_read_and_a_bad_file_is_not_quoted() {
    let entry = json!({ "db": { "command": "uvx db-server" } });
    for config in [
        json!({ "mcpServers": entry }),
        json!({ "projects": { "/a": { "mcpServers": entry }, "/b": { "mcpServers": entry } } }),
        json!({ "mcp": { "servers": entry } }),
    ] {
        let bay = Bay::new();
        let utf16: Vec<u8> = format!("\u{feff}{config}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        bay.write("client.json", utf16);
        bay.sh("import client.json --yes")
            .exits(0)
            .prints("- uvx\n    - db-server")
            .prints("replaces `db`:");
    }

    let bay = Bay::new();
    for (text, cause) in [
        ("", "lists no server"),
        ("[1]", "lists no server"),
        ("{\n\"a\": \"hidden", "client.json:2: this is not JSON"),
    ] {
        bay.write("client.json", text);
        assert!(
            !bay.refuses("import client.json --yes", cause)
                .stderr
                .contains("hidden")
        );
    }
}
