//! The routes behind the console's sign-in page. They are open to anyone.

use axum::Json;
use axum::body::{Body, HttpBody as _};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::error::{ApiError, ApiErrorCode};
use super::route::{ApiRequest, FromBody};
use super::server::Server;
use crate::api::Access;
use crate::base::budget::Reservation;
use crate::base::error::{Error, ErrorKind};
use crate::base::units::Size;

/// All that a stranger can make the server read.
const MAX_BODY_SIZE: Size = Size(16 << 10);

/// The ways to sign in to this server.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SignInWays {
    /// With the token in the link that the server printed.
    operator_link: bool,
    /// With a principal's token.
    tokens: bool,
    /// Through this OpenID Connect provider.
    issuer: Option<String>,
}

pub(super) async fn get_sign_in_ways(request: ApiRequest) -> Result<Json<SignInWays>, ApiError> {
    let Server {
        host,
        authenticator,
        ..
    } = &*request.server;
    let offer = host.sign_in_offer();
    let tokens = host.has_principal_tokens();
    Ok(Json(SignInWays {
        operator_link: authenticator.operator_token().is_some() && !tokens && offer.is_none(),
        tokens,
        issuer: offer
            .filter(|offer| offer.client_id.is_some())
            .map(|offer| offer.issuer),
    }))
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SignInPage {
    /// Add `redirect_uri`, `state`, and a `code_challenge` by S256.
    url: String,
}

pub(super) async fn get_sign_in_page(request: ApiRequest) -> Result<Json<SignInPage>, ApiError> {
    let page = request.server.host.sign_in_page().await.map_err(refusal)?;
    Ok(Json(SignInPage { url: page.into() }))
}

/// What the provider sent the browser back with, and the proof that this browser asked for it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct AuthorizationCode {
    code: String,
    code_verifier: String,
    redirect_uri: String,
}

impl FromBody for AuthorizationCode {
    async fn read(
        server: &Server,
        access: &Access,
        body: Body,
    ) -> Result<(Self, Reservation), ApiError> {
        if body
            .size_hint()
            .upper()
            .is_none_or(|len| len > MAX_BODY_SIZE.0)
        {
            return Err(ApiErrorCode::TooLarge.because(format_args!(
                "send a body of at most {MAX_BODY_SIZE}, with a `Content-Length`"
            )));
        }
        let (Json(code), reservation) = Json::<Self>::read(server, access, body).await?;
        Ok((code, reservation))
    }

    fn schema(generator: &mut SchemaGenerator) -> Option<Schema> {
        Some(generator.subschema_for::<Self>())
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct AccessToken {
    token: String,
}

pub(super) async fn redeem_code(
    request: ApiRequest<(), AuthorizationCode>,
) -> Result<Json<AccessToken>, ApiError> {
    let AuthorizationCode {
        code,
        code_verifier,
        redirect_uri,
    } = &request.body;
    let redeemed = request
        .server
        .host
        .redeem_code(code, code_verifier, redirect_uri)
        .await;
    Ok(Json(AccessToken {
        token: redeemed.map_err(refusal)?,
    }))
}

/// Here it is the provider that may be away, and not the state.
fn refusal(error: Error) -> ApiError {
    match error.kind() {
        ErrorKind::Unavailable => ApiErrorCode::NotReady.because(error),
        _ => error.into(),
    }
}
