//! Reads the `Authorization` header, and asks the host whose token it holds.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};

use super::error::{ApiError, ApiErrorCode};
use crate::api::{Host, OperatorToken, SignInError};
use crate::base::error::Error;
use crate::model::Principal;

/// Decides which principal a request is from.
pub(super) struct Authenticator {
    /// `None` if principals were configured at the start, so that removing them all lets nobody in.
    operator_token: Option<OperatorToken>,
    /// Whether a request without a token is served, as the anonymous principal.
    allows_anonymous: bool,
}

impl Authenticator {
    pub(super) fn new(host: &Host, options: &super::HttpOptions) -> Result<Self, Error> {
        let operator_token = host.operator_token()?;
        let allows_anonymous = options.no_auth;
        let has_way_in = host.has_principal_tokens() || host.sign_in_offer().is_some();
        if operator_token.is_none() && !has_way_in && !allows_anonymous {
            tracing::warn!("nobody can sign in: give a principal in the operator file a `token`");
        }
        Ok(Self {
            operator_token,
            allows_anonymous,
        })
    }

    pub(super) fn operator_token(&self) -> Option<&OperatorToken> {
        self.operator_token.as_ref()
    }

    pub(super) async fn authenticate(
        &self,
        host: &Host,
        headers: &HeaderMap,
    ) -> Result<Principal, ApiError> {
        let refuse = |remedy: &str| ApiErrorCode::Unauthenticated.because(remedy);
        let Some(header) = headers.get(AUTHORIZATION) else {
            if self.allows_anonymous {
                return Ok(Principal::anonymous());
            }
            return Err(refuse("send a token, as `Authorization: Bearer TOKEN`"));
        };
        let Some(token) = bearer_token(header) else {
            return Err(refuse("write the `Authorization` header as `Bearer TOKEN`"));
        };
        if let Some(operator_token) = &self.operator_token
            && let Some(operator) = host.authenticate_operator(operator_token, token)
        {
            return Ok(operator);
        }
        if let Some(principal) = host.authenticate(token) {
            return Ok(principal);
        }
        // Boxed, so that a request with a static token does not carry its state.
        match Box::pin(host.sign_in(token)).await {
            Some(Ok(person)) => Ok(person),
            Some(Err(SignInError::Invalid(cause))) => Err(refuse(&format!(
                "this token is refused, since {cause}: sign in again"
            ))),
            Some(Err(SignInError::ProviderAway)) => Err(ApiErrorCode::NotReady
                .because("the keys of the sign-in provider cannot be fetched: try again later")),
            None => Err(refuse("this token is not known: ask the operator for one")),
        }
    }
}

fn bearer_token(header: &HeaderValue) -> Option<&str> {
    let (scheme, token) = str::from_utf8(header.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
