//! The host's part in the console's sign-in, which is OAuth's authorization code flow with PKCE.
//!
//! The browser makes the verifier and keeps the token, so any replica can take either step. The host only looks up
//! the provider's page, and passes the code on. So the console talks to no other origin, and the provider needs no CORS.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};
use url::{Url, form_urlencoded};

use super::provider::{MAX_ANSWER_SIZE, Provider};
use crate::api::Host;
use crate::base::error::{Error, ErrorKind};
use crate::base::text::excerpt;
use crate::config::Oidc;
use crate::net::{Client, OwnRequest};

/// Anyone can start a sign-in, so the provider's metadata, or its lack, is remembered for this long.
const METADATA_LIFETIME: Duration = Duration::from_secs(5);
/// For the same reason, only this many codes are with the provider at once.
const MAX_EXCHANGES: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(10);

type Parameters = Vec<(&'static str, String)>;

pub(in crate::api) struct CodeFlow {
    client: Client,
    discovered: Mutex<Option<Discovery>>,
    exchanges: Semaphore,
}

struct Discovery {
    issuer: String,
    time: Instant,
    provider: Result<Arc<Provider>, String>,
}

impl Default for CodeFlow {
    fn default() -> Self {
        Self {
            client: Client::default(),
            discovered: Mutex::default(),
            exchanges: Semaphore::new(MAX_EXCHANGES),
        }
    }
}

impl CodeFlow {
    async fn provider(&self, issuer: &str) -> Result<Arc<Provider>, String> {
        let mut discovered = self.discovered.lock().await;
        let is_fresh =
            |last: &&Discovery| last.issuer == issuer && last.time.elapsed() < METADATA_LIFETIME;
        if let Some(last) = discovered.as_ref().filter(is_fresh) {
            return last.provider.clone();
        }
        let provider = Provider::discover(&self.client, issuer).await.map(Arc::new);
        *discovered = Some(Discovery {
            issuer: issuer.to_owned(),
            time: Instant::now(),
            provider: provider.clone(),
        });
        provider
    }

    /// Posts `form` to the token endpoint, and gives its answer, which may be an error.
    async fn exchange(&self, issuer: &str, form: String) -> Result<Value, String> {
        let _turn = self.exchanges.acquire().await;
        let provider = self.provider(issuer).await?;
        let reply = OwnRequest::new(
            Method::POST,
            provider.endpoint("token_endpoint")?,
            &provider.issuer,
        )
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(ACCEPT, "application/json")
        .body(form)
        .send(&self.client)
        .await?;
        let refusal = reply.refusal();
        serde_json::from_slice(&reply.bytes(MAX_ANSWER_SIZE).await?).map_err(|_| refusal)
    }
}

impl Host {
    /// The provider's sign-in page. The browser adds its `redirect_uri`, `state` and `code_challenge`.
    pub(crate) async fn sign_in_page(&self) -> Result<Url, Error> {
        let (oidc, mut parameters) = self.console_client()?;
        let find = async {
            self.0
                .code_flow
                .provider(&oidc.issuer)
                .await?
                .endpoint("authorization_endpoint")
        };
        let mut page = ask_provider(&oidc, find).await?;
        let scopes = oidc
            .scopes
            .iter()
            .map(String::as_str)
            .filter(|scope| *scope != "openid");
        parameters.extend([
            ("response_type", "code".to_owned()),
            ("code_challenge_method", "S256".to_owned()),
            (
                "scope",
                Vec::from_iter(["openid"].into_iter().chain(scopes)).join(" "),
            ),
        ]);
        page.query_pairs_mut().extend_pairs(parameters);
        Ok(page)
    }

    /// The access token that the provider gives for `code`. It is checked when it is used, like any other.
    pub(crate) async fn redeem_code(
        &self,
        code: &str,
        verifier: &str,
        redirect_uri: &str,
    ) -> Result<String, Error> {
        let (oidc, parameters) = self.console_client()?;
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(parameters)
            .append_pair("grant_type", "authorization_code")
            .append_pair("code", code)
            .append_pair("code_verifier", verifier)
            .append_pair("redirect_uri", redirect_uri)
            .finish();
        let answer = ask_provider(&oidc, self.0.code_flow.exchange(&oidc.issuer, form)).await?;
        if let Some(token) = answer["access_token"].as_str() {
            return Ok(token.to_owned());
        }
        let error = excerpt(answer["error"].as_str().unwrap_or("no token"));
        Err(ErrorKind::Refused.because(format_args!(
            "the provider refused the sign-in with `{error}`: try again, or have the operator check `oidc.client_id`"
        )))
    }

    /// The settings, and the parameters that both steps send.
    fn console_client(&self) -> Result<(Oidc, Parameters), Error> {
        let missing = || {
            ErrorKind::NotFound
                .because("the operator file has no `oidc.client_id`: sign in with a token")
        };
        let oidc = self.snapshot().operator.oidc.clone().ok_or_else(missing)?;
        let mut parameters = vec![("client_id", oidc.client_id.clone().ok_or_else(missing)?)];
        // A provider that takes a resource puts it into the token as the audience.
        if oidc.audience.starts_with("http://") || oidc.audience.starts_with("https://") {
            parameters.push(("resource", oidc.audience.clone()));
        }
        Ok((oidc, parameters))
    }
}

/// Runs `request` within the time limit. Its sender is a stranger, so only the operator is told why it failed.
async fn ask_provider<T>(
    oidc: &Oidc,
    request: impl Future<Output = Result<T, String>>,
) -> Result<T, Error> {
    let answer = timeout(TIMEOUT, request).await;
    answer
        .unwrap_or_else(|_| Err("it is too slow".to_owned()))
        .map_err(|cause| {
            tracing::warn!("cannot sign in through {}: {cause}", oidc.issuer);
            ErrorKind::Unavailable
                .because("the sign-in provider cannot be reached: try again later")
        })
}
