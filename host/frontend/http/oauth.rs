//! Telling clients where to sign in, as MCP asks of an OAuth resource server.

use axum::Json;
use http::HeaderValue;
use http::header::HOST;
use schemars::JsonSchema;
use serde::Serialize;
use url::Url;

use super::error::{ApiError, ApiErrorCode};
use super::route::ApiRequest;
use super::server::Server;
use crate::api::SignInOffer;

/// What a client needs in order to get a token for this server, as RFC 9728 gives it.
#[derive(Serialize, JsonSchema)]
pub(super) struct ResourceMetadata {
    resource: String,
    authorization_servers: [String; 1],
    bearer_methods_supported: [&'static str; 1],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    scopes_supported: Vec<String>,
    /// A public client that is registered with the provider.
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
}

pub(super) async fn get_resource_metadata(
    request: ApiRequest,
) -> Result<Json<ResourceMetadata>, ApiError> {
    let offer = request.server.host.sign_in_offer();
    let offer = offer.ok_or_else(|| {
        ApiErrorCode::NotFound
            .because("this server takes only the tokens that its operator gives out")
    })?;
    let base = base_url(&request.server, &offer, request.head.headers.get(HOST));
    // A provider puts the resource that it is asked for into the token, so it must be the audience where it can.
    let is_own_address = offer
        .audience
        .trim_end_matches('/')
        .trim_end_matches("/mcp")
        == base;
    Ok(Json(ResourceMetadata {
        resource: if is_own_address {
            offer.audience
        } else {
            format!("{base}/mcp")
        },
        authorization_servers: [offer.issuer],
        bearer_methods_supported: ["header"],
        scopes_supported: offer.scopes,
        client_id: offer.client_id,
    }))
}

/// The same, where a client looks first.
pub(super) async fn get_mcp_resource_metadata(
    request: ApiRequest,
) -> Result<Json<ResourceMetadata>, ApiError> {
    get_resource_metadata(request).await
}

/// The `WWW-Authenticate` header of a 401, if people can sign in. `host` is the request's `Host`.
pub(super) fn challenge(
    server: &Server,
    host: Option<&HeaderValue>,
    had_token: bool,
) -> Option<HeaderValue> {
    let offer = server.host.sign_in_offer()?;
    let base = base_url(server, &offer, host);
    let mut text = format!(
        "Bearer realm=\"toolbay\", resource_metadata=\"{base}/.well-known/oauth-protected-resource/mcp\""
    );
    if !offer.scopes.is_empty() {
        text += &format!(", scope=\"{}\"", offer.scopes.join(" "));
    }
    if had_token {
        text += ", error=\"invalid_token\"";
    }
    text.try_into().ok()
}

/// The address by which the client has reached this server, with no `/` at its end.
fn base_url(server: &Server, offer: &SignInOffer, host: Option<&HeaderValue>) -> String {
    let asked = host.and_then(|host| {
        format!("http://{}", host.to_str().ok()?)
            .parse::<Url>()
            .ok()
    });
    let Some(asked) = asked else {
        return server.addresses.url();
    };
    let audience = offer
        .audience
        .trim_end_matches('/')
        .trim_end_matches("/mcp")
        .to_owned();
    let known: Vec<String> = server.addresses.public_urls().chain([audience]).collect();
    let find = |fits: &dyn Fn(&Url) -> bool| {
        known
            .iter()
            .find(|known| known.parse().is_ok_and(|url| fits(&url)))
    };
    let has_host = |url: &Url| url.host() == asked.host();
    // A proxy may leave the port out of `Host`, or put its upstream's address there.
    let found = find(&|url| has_host(url) && url.port() == asked.port())
        .or_else(|| find(&|url| has_host(url) && asked.port().is_none()));
    let fallback = server.addresses.public_urls().next();
    found
        .cloned()
        .or(fallback)
        .unwrap_or_else(|| asked.origin().ascii_serialization())
}
