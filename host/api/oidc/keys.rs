//! Fetching a provider's keys, and following their rotation.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use super::SignInError;
use super::provider::Provider;
use super::token::{Jwk, Token};
use crate::net::Client;

/// Keys older than this are fetched again when they are next used, so a withdrawn key stops working.
const REFRESH_AFTER: Duration = Duration::from_secs(5 * 60);
/// While the provider is away, its last keys serve for this long.
const MAX_AGE: Duration = Duration::from_secs(24 * 60 * 60);
/// However many tokens name unknown keys, the provider is asked no more often than this.
const FETCH_INTERVAL: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::api) struct KeyCache {
    client: Client,
    keys: ArcSwapOption<KeySet>,
    /// Held while the keys are fetched.
    last_attempt: Mutex<Option<Attempt>>,
}

struct KeySet {
    issuer: String,
    keys: Vec<Jwk>,
    fetched: Instant,
}

#[derive(Clone, Copy)]
struct Attempt {
    began: Instant,
    has_failed: bool,
}

impl KeyCache {
    /// Checks that one of the issuer's keys has signed `token`.
    pub(super) async fn verify(
        self: Arc<Self>,
        issuer: &str,
        token: &Token<'_>,
    ) -> Result<(), SignInError> {
        const FORGED: SignInError = SignInError::Invalid("its signature is not the issuer's");
        let has_signed = |set: &KeySet| set.keys.iter().any(|key| key.has_signed(token));

        if let Some(set) = self.keys_of(issuer) {
            if has_signed(&set) {
                if set.fetched.elapsed() > REFRESH_AFTER && self.last_attempt.try_lock().is_ok() {
                    let issuer = issuer.to_owned();
                    tokio::spawn(async move { self.refresh(&issuer).await });
                }
                return Ok(());
            }
            if token.key_id.is_some() && set.keys.iter().any(|key| key.kid == token.key_id) {
                return Err(FORGED);
            }
        }
        // The key may be one that the provider has just begun to use.
        let has_failed = self.refresh(issuer).await.has_failed;
        match self.keys_of(issuer) {
            Some(set) if has_signed(&set) => Ok(()),
            _ if has_failed => Err(SignInError::ProviderAway),
            _ => Err(FORGED),
        }
    }

    fn keys_of(&self, issuer: &str) -> Option<Arc<KeySet>> {
        self.keys
            .load_full()
            .filter(|set| set.issuer == issuer && set.fetched.elapsed() < MAX_AGE)
    }

    /// Waits for an attempt that begins after now. All who wait meanwhile share it.
    async fn refresh(&self, issuer: &str) -> Attempt {
        let wanted = Instant::now();
        let mut last_attempt = self.last_attempt.lock().await;
        if let Some(last) = *last_attempt {
            if last.began >= wanted {
                return last;
            }
            sleep_until(last.began + FETCH_INTERVAL).await;
        }

        let had_failed = last_attempt.is_some_and(|last| last.has_failed);
        let began = Instant::now();
        // It counts from its start, so that a client which hangs up cannot make the attempts more frequent.
        let attempt = last_attempt.insert(Attempt {
            began,
            has_failed: true,
        });
        let fetched = timeout(FETCH_TIMEOUT, self.fetch(issuer)).await;
        match fetched.unwrap_or_else(|_| Err("it is too slow".to_owned())) {
            Ok(keys) => {
                let issuer = issuer.to_owned();
                self.keys.store(Some(Arc::new(KeySet {
                    issuer,
                    keys,
                    fetched: began,
                })));
                attempt.has_failed = false;
            }
            Err(cause) if !had_failed => {
                tracing::warn!("cannot fetch the keys of {issuer}: {cause}")
            }
            Err(_) => {}
        }
        *attempt
    }

    async fn fetch(&self, issuer: &str) -> Result<Vec<Jwk>, String> {
        let provider = Provider::discover(&self.client, issuer).await?;
        match provider.get(&self.client, "jwks_uri").await?["keys"].take() {
            Value::Array(keys) => Ok(keys
                .into_iter()
                .filter_map(|key| serde_json::from_value(key).ok())
                .collect()),
            _ => Err("its `jwks_uri` has no keys".to_owned()),
        }
    }
}
