//! Answering a registry's challenge, with the credentials that Docker keeps.

use docker_credential::{CredentialRetrievalError as CredentialError, DockerCredential};
use http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use http_auth::ChallengeRef;
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::{Repository, parse_json};
use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};
use crate::install::credentials::{basic_credentials, secret_header};
use crate::install::files::blocking;
use crate::net::{OwnRequest, Reply};

#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

impl Repository<'_> {
    /// The `Authorization` header that `refusal` asks for.
    pub(super) async fn authenticate(&self, refusal: &Reply) -> Result<HeaderValue, String> {
        let headers = refusal.headers(WWW_AUTHENTICATE);
        let challenges: Vec<ChallengeRef> = headers
            .filter_map(|header| http_auth::parse_challenges(header).ok())
            .flatten()
            .collect();
        let credential = self.credential().await?;
        let bearer = challenges
            .iter()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        match (bearer, credential) {
            (Some(challenge), credential) => self.request_token(challenge, credential).await,
            (None, Some(DockerCredential::UsernamePassword(user, password))) => {
                secret_header(&basic_credentials(&user, &password))
            }
            (None, _) => Err(self.with_login_advice(refusal)),
        }
    }

    async fn request_token(
        &self,
        challenge: &ChallengeRef<'_>,
        credential: Option<DockerCredential>,
    ) -> Result<HeaderValue, String> {
        let parameter = |wanted: &str| {
            let found = challenge
                .params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| realm.parse::<Url>().ok());
        let mut realm = realm.ok_or("the registry does not say where to get a token")?;
        let mut fields = vec![("scope", self.scope.clone())];
        fields.extend(parameter("service").map(|service| ("service", service)));

        let request = if let Some(DockerCredential::IdentityToken(token)) = credential {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.extend_pairs(fields)
                .append_pair("grant_type", "refresh_token")
                .append_pair("client_id", "toolbay")
                .append_pair("refresh_token", &token);
            OwnRequest::new(Method::POST, realm, &self.base)
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(form.finish())
        } else {
            let login = match credential {
                Some(DockerCredential::UsernamePassword(user, password)) => {
                    Some(secret_header(&basic_credentials(&user, &password))?)
                }
                _ => None,
            };
            realm.query_pairs_mut().extend_pairs(fields);
            OwnRequest::new(Method::GET, realm, &self.base).authorization(login)
        };

        let reply = self.downloader.send(request).await?;
        if reply.status() != StatusCode::OK {
            return Err(self.with_login_advice(&reply));
        }
        let answer: TokenReply = parse_json(&reply.bytes(Size(MIB)).await?, "token")?;
        let token = answer
            .token
            .or(answer.access_token)
            .ok_or("the registry sent no token")?;
        secret_header(&format!("Bearer {token}"))
    }

    /// What Docker's file or one of its helpers has for this registry. Without that, a pull is anonymous.
    async fn credential(&self) -> Result<Option<DockerCredential>, String> {
        let server = self.login_name.clone();
        blocking(move || match docker_credential::get_credential(&server) {
            Ok(credential) => Ok(Some(credential)),
            Err(CredentialError::ConfigNotFound | CredentialError::NoCredentialConfigured) => {
                Ok(None)
            }
            Err(CredentialError::ConfigReadError) if !has_docker_config() => Ok(None),
            // A helper also fails for a registry that it does not know. What it printed may be secret.
            Err(CredentialError::HelperFailure { helper, .. }) => {
                tracing::debug!(
                    "the helper `{}` has no credentials for {server}",
                    excerpt(&helper)
                );
                Ok(None)
            }
            Err(error) => {
                tracing::warn!("going on without Docker's credentials for {server}: {error}");
                Ok(None)
            }
        })
        .await
    }

    pub(super) fn with_login_advice(&self, refusal: &Reply) -> String {
        let registry = self.reference.registry.authority();
        format!(
            "{}: check the reference, or run `docker login {registry}`",
            refusal.refusal()
        )
    }
}

/// The library gives one error both for a file that is missing and for one that is malformed.
fn has_docker_config() -> bool {
    let folder = std::env::var_os("DOCKER_CONFIG").map(Into::into);
    let folder = folder.or_else(|| Some(std::env::home_dir()?.join(".docker")));
    folder.is_some_and(|folder| folder.join("config.json").exists())
}
