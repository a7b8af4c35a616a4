//! Signing in with an issuer's tokens. `external/test_sign_in.py` has a real issuer and a real client.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Uri};
use data_encoding::BASE64URL_NOPAD;
use ring::signature::{Ed25519KeyPair, KeyPair as _};
use serde_json::{Value, json};

use super::client::{Client, each};
use super::server::{Server, team};
use crate::support::{Bay, wait_until};

const AUDIENCE: &str = "https://tools.example.com/mcp";

/// Publishes one key. At any other path, it plays an API that tells its callers apart.
struct Issuer {
    url: String,
    published: Arc<Mutex<u8>>,
    _runtime: tokio::runtime::Runtime,
}

fn key(number: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[number; 32]).unwrap()
}

fn encode(value: &Value) -> String {
    BASE64URL_NOPAD.encode(value.to_string().as_bytes())
}

fn sign(header: &Value, claims: &Value, number: u8) -> String {
    let signed = format!("{}.{}", encode(header), encode(claims));
    let signature = key(number).sign(signed.as_bytes());
    format!("{signed}.{}", BASE64URL_NOPAD.encode(signature.as_ref()))
}

impl Issuer {
    fn start() -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let published = Arc::new(Mutex::new(1));
        let (issuer, current) = (url.clone(), published.clone());
        let answer = async move |uri: Uri, headers: HeaderMap| {
            let number = *current.lock().unwrap();
            let x = BASE64URL_NOPAD.encode(key(number).public_key().as_ref());
            axum::Json(match uri.path() {
                "/.well-known/openid-configuration" => {
                    json!({ "issuer": issuer, "jwks_uri": format!("{issuer}/keys") })
                }
                "/keys" => {
                    json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": number.to_string(), "x": x }] })
                }
                _ => json!(headers["x-key"].to_str().unwrap().split('-').next()),
            })
        };
        runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });
        Self {
            url,
            published,
            _runtime: runtime,
        }
    }

    fn bay(&self, more_settings: &str) -> Bay {
        let oidc = json!({
            "issuer": self.url,
            "audience": AUDIENCE,
            "scopes": ["tools"],
            "roles_claim": "groups",
            "permissions": { "leads": ["tool:approve"] },
        });
        team(&format!("oidc: {oidc}\n{more_settings}"))
    }

    fn claims(&self, changes: Value) -> Value {
        let expiry = jiff::Timestamp::now().as_second() + 3600;
        let mut claims = json!({ "iss": self.url, "aud": AUDIENCE, "sub": "7", "exp": expiry });
        claims
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        claims
    }

    fn token(&self, number: u8, changes: Value) -> String {
        let header = json!({ "alg": "EdDSA", "kid": number.to_string() });
        sign(&header, &self.claims(changes), number)
    }

    fn person(&self, server: &Server, claims: Value) -> Client {
        server.stranger().token(&self.token(1, claims))
    }
}

#[test]
fn only_a_current_token_that_the_issuer_signed_for_this_server_signs_in() {
    let issuer = Issuer::start();
    let bay = issuer.bay("");
    let server = Server::start(&bay, &[]);
    issuer
        .person(&server, json!({ "aud": ["other", AUDIENCE] }))
        .get("/v1/me")
        .ok();

    let (now, claims) = (jiff::Timestamp::now().as_second(), issuer.claims(json!({})));
    let refusals = [
        (issuer.token(1, json!({ "exp": now - 1 })), "expired"),
        (issuer.token(1, json!({ "exp": null })), "never does"),
        (
            issuer.token(1, json!({ "nbf": now + 600 })),
            "not valid yet",
        ),
        (
            issuer.token(1, json!({ "aud": "https://other.example.com" })),
            "another audience",
        ),
        (
            issuer.token(1, json!({ "iss": "https://other.example.com" })),
            "another issuer",
        ),
        (issuer.token(1, json!({ "sub": "" })), "names nobody"),
        (
            sign(&json!({ "alg": "EdDSA", "kid": "1" }), &claims, 2),
            "signature",
        ),
        (
            sign(&json!({ "alg": "HS256", "kid": "1" }), &claims, 1),
            "not signed with",
        ),
        (
            format!("{}.{}.", encode(&json!({ "alg": "none" })), encode(&claims)),
            "not signed with",
        ),
        ("a.b.c".to_owned(), "neither known nor"),
    ];
    for (token, cause) in refusals {
        let reply = server.stranger().token(&token).get("/v1/me");
        let message = reply.fails(401, "UNAUTHENTICATED");
        assert!(message.contains(cause), "{cause}: {message}");
        assert!(
            reply
                .header("www-authenticate")
                .unwrap()
                .ends_with(r#"error="invalid_token""#)
        );
    }
}

#[test]
fn a_client_with_no_token_is_told_where_to_sign_in() {
    let issuer = Issuer::start();
    let bay = issuer.bay("");
    let server = Server::start(&bay, &["--public-url", "https://tools.example.com"]);
    let path = "/.well-known/oauth-protected-resource/mcp";
    assert_eq!(
        server
            .stranger()
            .post("/mcp", json!({}))
            .header("www-authenticate")
            .unwrap(),
        format!(
            r#"Bearer realm="toolbay", resource_metadata="https://tools.example.com{path}", scope="tools""#
        )
    );
    let metadata = server.stranger().get(path).ok();
    assert_eq!(metadata["resource"], AUDIENCE);
    assert_eq!(metadata["authorization_servers"], json!([issuer.url]));
}

#[test]
fn a_subject_has_only_the_roles_of_its_claim_and_is_named_in_the_log() {
    let issuer = Issuer::start();
    let bay = issuer.bay("");
    let server = Server::start(&bay, &[]);
    for name in ["bob", "admin", "operator"] {
        let namesake = issuer.person(&server, json!({ "sub": name }));
        namesake
            .call("staff_only", json!({}))
            .fails(403, "PERMISSION_DENIED");
        namesake.get("/v1/stats").fails(403, "PERMISSION_DENIED");
    }
    for groups in [json!(["other", "staff"]), json!("other staff")] {
        let person = issuer.person(
            &server,
            json!({ "groups": groups, "email": "ada@example.com" }),
        );
        person.call("staff_only", json!({})).ok();
    }
    server.principal("bob").call("staff_only", json!({})).ok();

    let log = || {
        server
            .principal("audit")
            .get("/v1/calls?principal=oidc:7")
            .ok()
    };
    wait_until("the calls are logged", || {
        log().to_string().matches("ada@example.com").count() == 2
    });
}

#[test]
fn a_new_key_is_picked_up_and_the_one_that_it_replaced_stops() {
    let issuer = Issuer::start();
    let bay = issuer.bay("");
    let server = Server::start(&bay, &[]);
    let status = |number| {
        server
            .stranger()
            .token(&issuer.token(number, json!({})))
            .get("/v1/me")
            .status
    };
    assert_eq!(status(1), 200);
    *issuer.published.lock().unwrap() = 2;
    assert_eq!((status(2), status(1)), (200, 401));
}

#[test]
fn approving_ones_own_call_can_be_forbidden() {
    let issuer = Issuer::start();
    let bay = issuer.bay("self_approval: false");
    let server = Server::start(&bay, &[]);
    let lead = |subject: &str| issuer.person(&server, json!({ "sub": subject, "groups": "leads" }));
    let (caller, other) = (lead("1"), lead("2"));
    caller
        .call("guarded", json!({}))
        .fails(403, "APPROVAL_REQUIRED");
    let waiting = other.get("/v1/approvals").ok();
    let path = format!(
        "/v1/approvals/{}",
        each(&waiting, "id")[0].as_str().unwrap()
    );

    let refusal = caller
        .post(&path, json!({ "approve": true }))
        .fails(403, "PERMISSION_DENIED");
    assert!(refusal.contains("their own call"), "{refusal}");
    caller
        .call("guarded", json!({}))
        .fails(403, "APPROVAL_REQUIRED");
    other.post(&path, json!({ "approve": true })).ok();
    caller.call("guarded", json!({})).ok();
}

#[test]
fn a_tool_acts_with_its_callers_own_secret_and_keeps_their_keys_apart() {
    let issuer = Issuer::start();
    let bay = issuer.bay("");
    let script = format!(
        "import {{ buildTool, keyValue }} from 'toolbay';
        buildTool({{ name: 'whose', description: 'A test.', execute: async () =>
          [await (await fetch('{}/api')).json(), keyValue.increment('calls')] }});",
        issuer.url
    );
    bay.write("manifests/whose.js", script);
    let manifest = json!({ "name": "whose", "script": "whose.js", "capabilities": {
        "http": [issuer.url],
        "secrets": { "key": { "origin": issuer.url, "header": "x-key" } },
        "key_value": "1MiB",
    } });
    bay.write("manifests/whose.yaml", manifest.to_string());
    for owner in ["ann", "ada", "staff"] {
        bay.write(&format!("{owner}.key"), format!("{owner}-s3cret"));
    }
    bay.sh("grant whose --yes --secret key@ann=file:ann.key --secret key@oidc:7=file:ada.key --secret key@role:staff=file:staff.key")
        .exits(0);

    let server = Server::start(&bay, &[]);
    let output = |client: Client| client.call("whose", json!({})).ok()["output"].take();
    let staff =
        |subject: &str| issuer.person(&server, json!({ "sub": subject, "groups": "staff" }));
    assert_eq!(output(server.principal("ann")), json!(["ann", 1]));
    assert_eq!(output(staff("7")), json!(["ada", 1]));
    assert_eq!(output(staff("8")), json!(["staff", 1]));
    assert_eq!(output(server.principal("bob")), json!(["staff", 1]));
    assert_eq!(output(server.principal("ann")), json!(["ann", 2]));

    let without = server.principal("admin");
    let refusal = without
        .call("whose", json!({}))
        .fails(403, "PERMISSION_DENIED");
    assert!(refusal.contains("own secret"), "{refusal}");
    assert!(!without.get("/v1/definitions").body.contains("whose"));
}
