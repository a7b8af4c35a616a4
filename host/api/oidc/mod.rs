//! Signing people in by the access tokens of the operator's OpenID Connect provider.

mod claims;
mod code_flow;
mod keys;
mod provider;
mod token;

use std::sync::Arc;

pub(super) use self::code_flow::CodeFlow;
pub(super) use self::keys::KeyCache;
use self::token::Token;
use super::Host;
use crate::model::Principal;

/// Why a token signs nobody in. The words are for its sender, and quote nothing of it.
#[derive(Debug, PartialEq)]
pub(crate) enum SignInError {
    Invalid(&'static str),
    /// The provider's keys cannot be had, so the token may well be good.
    ProviderAway,
}

/// What a client needs to know in order to get a token.
pub(crate) struct SignInOffer {
    pub(crate) issuer: String,
    pub(crate) audience: String,
    pub(crate) scopes: Vec<String>,
    pub(crate) client_id: Option<String>,
}

impl Host {
    /// There is none unless the operator file has `oidc`.
    pub(crate) fn sign_in_offer(&self) -> Option<SignInOffer> {
        let oidc = self.snapshot().operator.oidc.clone()?;
        Some(SignInOffer {
            issuer: oidc.issuer,
            audience: oidc.audience,
            scopes: oidc.scopes,
            client_id: oidc.client_id,
        })
    }

    /// The person whom an access token is for. It gives `None` if no provider is set up.
    pub(crate) async fn sign_in(&self, token: &str) -> Option<Result<Principal, SignInError>> {
        let operator = self.snapshot().operator.clone();
        let oidc = operator.oidc.as_ref()?;
        let check = async {
            let token = Token::parse(token)?;
            // The claims are checked first, so that a stranger's token causes no request to the provider.
            let person = claims::person_in(&token.claims, oidc, jiff::Timestamp::now())?;
            Arc::clone(&self.0.signing_keys)
                .verify(&oidc.issuer, &token)
                .await?;
            Ok(oidc.with_permissions(person))
        };
        Some(check.await)
    }
}
