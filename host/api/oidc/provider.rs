//! Finding a provider's endpoints in its metadata.

use http::{Method, StatusCode};
use serde_json::Value;
use url::Url;

use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};
use crate::net::{Client, OwnRequest};

pub(super) const MAX_ANSWER_SIZE: Size = Size(MIB);

/// A provider, as it describes itself.
pub(super) struct Provider {
    pub(super) issuer: Url,
    metadata: Value,
}

impl Provider {
    pub(super) async fn discover(client: &Client, issuer: &str) -> Result<Self, String> {
        let url: Url = issuer.parse().map_err(|_| "that is no address")?;
        let path = url.path().trim_end_matches('/');
        // The first place is OpenID Connect's, and the second is that of plain OAuth.
        let places = [
            format!("{path}/.well-known/openid-configuration"),
            format!("/.well-known/oauth-authorization-server{path}"),
        ];
        for place in places {
            let mut address = url.clone();
            address.set_path(&place);
            let metadata = get_json(client, address, &url).await?;
            match metadata["issuer"].as_str() {
                Some(named) if named == issuer => {
                    return Ok(Self {
                        issuer: url,
                        metadata,
                    });
                }
                Some(named) => {
                    return Err(format!(
                        "it calls itself `{}`: make `oidc.issuer` exactly that",
                        excerpt(named)
                    ));
                }
                None => {}
            }
        }
        Err("it publishes no metadata: check `oidc.issuer`".to_owned())
    }

    /// The address that the metadata has under `key`.
    pub(super) fn endpoint(&self, key: &str) -> Result<Url, String> {
        let address = self.metadata[key]
            .as_str()
            .and_then(|address| self.issuer.join(address).ok());
        let is_on_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        address
            .filter(is_on_web)
            .ok_or_else(|| format!("its metadata has no `{key}`"))
    }

    /// The JSON at the endpoint `key`, or null if nothing is there.
    pub(super) async fn get(&self, client: &Client, key: &str) -> Result<Value, String> {
        get_json(client, self.endpoint(key)?, &self.issuer).await
    }
}

async fn get_json(client: &Client, url: Url, issuer: &Url) -> Result<Value, String> {
    let reply = OwnRequest::new(Method::GET, url, issuer)
        .send(client)
        .await?;
    match reply.status() {
        StatusCode::OK => {
            let body = reply.bytes(MAX_ANSWER_SIZE).await?;
            serde_json::from_slice(&body).map_err(|_| "its answer is not JSON".to_owned())
        }
        StatusCode::NOT_FOUND => Ok(Value::Null),
        _ => Err(reply.refusal()),
    }
}
