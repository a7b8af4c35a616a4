//! A server over Streamable HTTP. Here it is a second Toolbay, so no other toolchain is needed.

use serde_json::json;
use toolbay::{ErrorCode, GrantOptions, Status};

use super::{assert_broken, tool_names};
use crate::served::{SERVE, Served};
use crate::support::{Bay, call};

#[tokio::test]
async fn a_remote_is_reached_only_with_its_grant_and_its_token_and_says_when_it_is_down() {
    let (bay, inner) = (Bay::new(), Bay::new());
    inner.plugin("probe", "probe", "{name: probe, tools: [{name: echo}]}");
    let mut served = Served::start(inner.command(SERVE)).await;
    let origin = served.api.url.clone();
    let secret = json!({ "origin": origin, "header": "Authorization", "prefix": "Bearer " });
    let manifest = json!({
        "name": "far",
        "mcp": { "url": format!("{origin}/mcp") },
        "capabilities": { "http": [origin], "secrets": { "token": secret } },
    });
    bay.write("manifests/far.yaml", manifest.to_string());
    let host = bay.host().await;
    assert_eq!(host.tool("far").unwrap().status, Status::NeedsGrant);

    let grant_token = async |file: &str, token: &str| {
        let source = format!("file:{}", bay.write(file, token).display());
        host.grant("far", &GrantOptions::new().secret("token", source))
            .unwrap();
        host.loaded().await;
    };
    grant_token("wrong", "not-the-token").await;
    assert_broken(&host, "far", "401 Unauthorized: give it a valid token");
    grant_token("right", &served.api.token).await;
    assert_eq!(tool_names(&host), ["echo"]);
    assert_eq!(
        call(&host, "echo", json!({ "n": 1 })).await,
        Ok(json!({ "n": 1 }))
    );

    served.process.kill().await.unwrap();
    let error = call(&host, "echo", json!({})).await.unwrap_err();
    assert!(
        error.code == ErrorCode::ToolUnavailable && error.message.contains(&origin),
        "{error}"
    );
    assert_eq!(
        bay.run(&["list", "--json"]).exits(0).json()[0]["status"],
        "ready"
    );
}
