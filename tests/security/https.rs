//! HTTPS and secrets, through the binary, which is told by `SSL_CERT_FILE` whom to trust.

use serde_json::{Value, json};

use super::probe;
use super::server::Server;
use crate::support::{Bay, Ran};

const SECRET: &str = "tide-4f9a1c77e2";

async fn run(bay: &Bay, args: &[&str]) -> Ran {
    let mut command = bay.command(args);
    command
        .env("SSL_CERT_FILE", bay.path("trusted.pem"))
        .env_remove("SSL_CERT_DIR")
        .env("TIDE_TOKEN", SECRET);
    tokio::process::Command::from(command)
        .output()
        .await
        .unwrap()
        .into()
}

async fn call(bay: &Bay, tool: &str, arguments: Value) -> Value {
    let ran = run(bay, &["call", tool, &arguments.to_string(), "--verbose"]).await;
    assert!(!format!("{ran:?}").contains(SECRET), "{ran:?}");
    ran.json()
}

#[tokio::test]
async fn fetch_reads_a_page_only_from_a_server_that_proves_its_name() {
    let ((trusted, certificate), (stranger, _)) = (Server::https().await, Server::https().await);
    let misnamed = format!("https://127.0.0.1:{}", trusted.port);
    let bay = Bay::new();
    bay.bundled("fetch").write("trusted.pem", certificate);
    let grant = json!({ "http": [trusted.origin, stranger.origin, misnamed] });
    bay.operator(&json!({ "plugins": { "fetch": { "grant": grant } } }).to_string());

    let page = call(&bay, "fetch", json!({ "url": trusted.url("/page") })).await;
    assert!(
        page["output"]
            .to_string()
            .contains(r"# Harbour\n\nHigh tide is at **noon**."),
        "{page}"
    );

    for url in [stranger.url("/page"), format!("{misnamed}/page")] {
        let refused = call(&bay, "fetch", json!({ "url": url })).await;
        assert!(
            refused["error"]["message"]
                .as_str()
                .unwrap()
                .to_lowercase()
                .contains("certificate"),
            "{refused}"
        );
    }
    assert_eq!((trusted.heads().len(), stranger.heads().len()), (1, 0));
}

#[tokio::test]
async fn a_secret_reaches_its_origin_and_no_other() {
    let ((own, own_pem), (other, other_pem)) = (Server::https().await, Server::https().await);
    let bay = Bay::new();
    bay.write("trusted.pem", own_pem + &other_pem);
    let secrets = json!({
        "token": { "origin": own.origin, "header": "Authorization", "prefix": "Bearer " },
        "key": { "origin": own.origin, "query": "appid", "config": "API_KEY" },
    });
    let capabilities = json!({ "http": [own.origin, other.origin], "secrets": secrets });
    bay.plugin(
        "fetch",
        "fetch",
        &json!({ "name": "fetch", "capabilities": capabilities }).to_string(),
    );
    probe(
        &bay,
        "api",
        &["http", "context", "env"],
        json!({ "capabilities": capabilities }),
    );
    probe(
        &bay,
        "plain",
        &["http"],
        json!({ "capabilities": { "http": [own.origin] } }),
    );
    for plugin in ["api", "fetch"] {
        let sources = [
            "--secret",
            "token=env:TIDE_TOKEN",
            "--secret",
            "key=env:TIDE_TOKEN",
        ];
        run(&bay, &[&["grant", plugin, "--yes"], &sources[..]].concat())
            .await
            .exits(0);
    }
    run(&bay, &["grant", "plain", "--yes"]).await.exits(0);

    let forged =
        json!({ "url": own.url("/echo?appid=mine&q=1"), "headers": { "authorization": "mine" } });
    assert_eq!(
        call(&bay, "api_http", forged).await["output"]["status"],
        200
    );
    let head = own.heads().remove(0);
    assert!(
        head.contains(&format!("authorization: Bearer {SECRET}\r\n")),
        "{head}"
    );
    assert!(
        head.contains(&format!("appid={SECRET}")) && head.contains("q=1") && !head.contains("mine"),
        "{head}"
    );

    // Another origin, directly and by a redirect that `fetch` follows; and another plugin.
    call(&bay, "api_http", json!({ "url": other.url("/echo") })).await;
    call(
        &bay,
        "fetch",
        json!({ "url": own.url(&format!("/redirect?{}", other.url("/echo"))) }),
    )
    .await;
    call(&bay, "plain_http", json!({ "url": own.url("/echo") })).await;
    let carried = |server: &Server| {
        server
            .heads()
            .iter()
            .map(|head| head.contains(SECRET))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (carried(&own), carried(&other)),
        (vec![true, true, false], vec![false, false])
    );

    assert_eq!(
        call(&bay, "api_context", json!({})).await["output"]["config"]["API_KEY"],
        "added-by-toolbay"
    );
    assert_eq!(call(&bay, "api_env", json!({})).await["output"], json!({}));
    assert!(
        !run(&bay, &["log", "--json"])
            .await
            .exits(0)
            .stdout
            .contains(SECRET)
    );
}
