//! Outgoing HTTP. Each request is checked on its own, and no redirect is followed.

mod body;
mod connect;

use std::sync::Arc;

use http::header::{ACCEPT_ENCODING, HOST};
use http::{HeaderValue, Method, Request, Response, Uri};
use http_body_util::BodyExt as _;
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use self::body::Metered;
pub(super) use self::connect::Clients;
use super::{Denial, Session};
use crate::base::origin::Origin;
use crate::base::text::excerpt;
use crate::model::{HeldSecret, Placement};
use crate::policy::Redactor;

/// What a request counts as besides its bodies, which also bounds their number.
const REQUEST_BYTES: u64 = 16 << 10;

type Done = Box<dyn Future<Output = Result<(), Error>> + Send>;

#[derive(Clone)]
pub(super) struct Sender {
    session: Arc<Session>,
    clients: Arc<Clients>,
}

impl WasiHttpHooks for Sender {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Done,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Done), Error>> + Send> {
        let sender = self.clone();
        // The call's deadline bounds all of it. A guest may ask to give up sooner.
        let patience = options.and_then(|options| {
            Some(
                options
                    .first_byte_timeout?
                    .saturating_add(options.connect_timeout.unwrap_or_default()),
            )
        });
        Box::new(async move {
            let response = match patience {
                Some(patience) => tokio::time::timeout(patience, sender.send(request))
                    .await
                    .map_err(|_| Error::ConnectionReadTimeout)?,
                None => sender.send(request).await,
            };
            Ok((response?, Box::new(async { Ok(()) }) as Done))
        })
    }
}

impl Sender {
    pub(super) fn new(session: Arc<Session>, clients: Arc<Clients>) -> Self {
        Self { session, clients }
    }

    async fn send(&self, mut request: Request<WasiBody>) -> Result<Response<WasiBody>, Error> {
        let (session, network) = (&self.session, &self.session.context.rights.network);
        let origin = self.check(&request).map_err(|denial| {
            session.deny(denial);
            Error::HttpRequestDenied
        })?;
        session
            .count_transfer(REQUEST_BYTES)
            .map_err(|_| Error::ConnectionLimitReached)?;

        let secrets: Vec<&HeldSecret> = network
            .secrets
            .iter()
            .filter(|secret| secret.origin == origin)
            .collect();
        address(&mut request, &origin, &secrets).ok_or(Error::HttpRequestUriInvalid)?;
        let redactor = session
            .context
            .redactor
            .clone()
            .filter(|_| !network.secrets.is_empty());
        let headers = request.headers_mut();
        if !secrets.is_empty() {
            // A secret that is echoed in a compressed body could not be redacted.
            headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        if let Some(traceparent) = session
            .context
            .traceparent
            .as_ref()
            .and_then(|header| header.parse().ok())
        {
            headers.insert("traceparent", traceparent);
        }

        let request = request.map(|body| Metered::new(body, session.clone(), None).boxed_unsync());
        let mut response = self
            .clients
            .send(request, &origin, network)
            .await
            .inspect_err(|error| {
                if matches!(error, Error::DestinationIpProhibited) {
                    session.deny(Denial::PrivateAddress(origin.clone()));
                }
            })?;
        redactor
            .iter()
            .for_each(|redactor| redact_headers(response.headers_mut(), redactor));
        Ok(response.map(|body| {
            Metered::new(
                body.map_err(Error::from).boxed_unsync(),
                session.clone(),
                redactor,
            )
            .boxed_unsync()
        }))
    }

    fn check(&self, request: &Request<WasiBody>) -> Result<Origin, Denial> {
        let (uri, method, context) = (request.uri(), request.method(), &self.session.context);
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(Denial::Request(
                "with a user name in its address".to_owned(),
            ));
        }
        let origin: Origin = format!("{}://{authority}", uri.scheme_str().unwrap_or_default())
            .parse()
            .map_err(|_| {
                Denial::Request(format!(
                    "to `{}`, which is no HTTP origin",
                    excerpt(authority)
                ))
            })?;
        if ["CONNECT", "TRACE", "TRACK"]
            .iter()
            .any(|name| method.as_str().eq_ignore_ascii_case(name))
        {
            Err(Denial::Request(format!(
                "with the method {method}, which no grant allows"
            )))
        } else if !context.rights.network.asks_for(&origin) {
            Err(Denial::UnaskedOrigin(origin))
        } else if !context.rights.network.is_granted(&origin) {
            Err(Denial::UngrantedOrigin(origin))
        } else if context.read_only && method != Method::GET && method != Method::HEAD {
            Err(Denial::ReadOnlyCall(format!(
                "a {} request",
                excerpt(method.as_str())
            )))
        } else {
            Ok(origin)
        }
    }
}

/// Points the request at exactly the origin that was checked, and adds that origin's secrets.
fn address(
    request: &mut Request<WasiBody>,
    origin: &Origin,
    secrets: &[&HeldSecret],
) -> Option<()> {
    let mut query = request.uri().query().map(str::to_owned);
    for secret in secrets {
        let value = format!("{}{}", secret.prefix, secret.value.expose());
        match &secret.placement {
            Placement::Header(name) => {
                let mut value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
                value.set_sensitive(true);
                request.headers_mut().insert(name, value);
            }
            Placement::Query(key) => {
                let is_ours = |pair: &str| {
                    url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == **key)
                };
                let others: Vec<&str> = query
                    .iter()
                    .flat_map(|query| query.split('&'))
                    .filter(|pair| !is_ours(pair))
                    .collect();
                query = Some(
                    url::form_urlencoded::Serializer::new(others.join("&"))
                        .append_pair(key, &value)
                        .finish(),
                );
            }
        }
    }
    let path = request.uri().path();
    let target = query.map_or_else(|| path.to_owned(), |query| format!("{path}?{query}"));
    *request.uri_mut() = Uri::builder()
        .scheme(origin.scheme())
        .authority(origin.authority())
        .path_and_query(target)
        .build()
        .ok()?;
    request
        .headers_mut()
        .insert(HOST, origin.authority().parse().ok()?);
    Some(())
}

fn redact_headers(headers: &mut http::HeaderMap, redactor: &Redactor) {
    for value in headers.values_mut() {
        let mut bytes = value.as_bytes().to_vec();
        redactor.redact_bytes(&mut bytes);
        *value = HeaderValue::from_bytes(&bytes).unwrap_or(HeaderValue::from_static(""));
    }
}
