//! Enforcing `http`: a guest reaches the network only by requests to granted origins.
//!
//! The host follows no redirect, so each hop is a request of its own and is checked on its own.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt as _, Full};
use tokio_util::sync::CancellationToken;
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily, Network};
use wasmtime_wasi::p2::bindings::sockets::{ip_name_lookup, tcp, udp};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::Enforcers;
use super::request_span::RequestSpan;
use crate::backend::wasm::{Guest, WASI_VERSION};
use crate::backend::{CurrentInvocation, Denial};
use crate::base::origin::Origin;
use crate::base::text::excerpt;
use crate::model::HttpRights;
use crate::net::{Client, NameRules, NetError};

/// What a request costs of the `transfer` limit besides its bodies. This also bounds the number of requests.
const REQUEST_COST: u64 = 16 << 10;
/// These open a tunnel, or echo the request with its secrets.
const FORBIDDEN_METHODS: [&str; 3] = ["CONNECT", "TRACE", "TRACK"];

/// These headers are about the connection, which is the host's. Its client sets those that it needs.
pub(in crate::backend) const CONNECTION_HEADERS: [&str; 11] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The origins that one call may reach.
pub(super) struct Origins<'a> {
    pub(super) rights: &'a HttpRights,
    pub(super) read_only: bool,
}

impl Origins<'_> {
    /// The origin of a request, if the guest may send it.
    fn check(&self, method: &Method, uri: &Uri) -> Result<Origin, Denial> {
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        if authority.contains('@') {
            return Err(Denial::Request(
                "with a user name in its address".to_owned(),
            ));
        }
        let scheme = uri.scheme_str().unwrap_or_default();
        let Ok(origin) = format!("{scheme}://{authority}").parse::<Origin>() else {
            let cause = format!("to `{}`, which is no HTTP origin", excerpt(authority));
            return Err(Denial::Request(cause));
        };

        if FORBIDDEN_METHODS
            .iter()
            .any(|name| method.as_str().eq_ignore_ascii_case(name))
        {
            Err(Denial::Request(format!(
                "with the method {method}, which no grant allows"
            )))
        } else if !self.rights.asks_for(&origin) {
            Err(Denial::UnaskedOrigin(origin))
        } else if !self.rights.is_granted(&origin) {
            Err(Denial::UngrantedOrigin(origin))
        } else if self.read_only && method != Method::GET && method != Method::HEAD {
            Err(Denial::ReadOnlyCall(format!(
                "a {} request",
                excerpt(method.as_str())
            )))
        } else {
            Ok(origin)
        }
    }
}

/// Sends the requests of one guest.
#[derive(Clone)]
pub(in crate::backend) struct HttpSender {
    current: CurrentInvocation,
    client: Arc<Client>,
    /// Stops the requests that were begun during the current call. Most calls begin none.
    abort: Option<CancellationToken>,
}

impl HttpSender {
    pub(in crate::backend) fn new(current: CurrentInvocation, client: Arc<Client>) -> Self {
        Self {
            current,
            client,
            abort: None,
        }
    }

    /// Gives up the requests that have no response yet. They run on tasks of their own, which would
    /// otherwise go on between the calls of a kept instance.
    pub(in crate::backend) fn abort_requests(&mut self) {
        if let Some(abort) = self.abort.take() {
            abort.cancel();
        }
    }

    /// Sends one request, if the grant allows it, with the secrets of its origin.
    pub(in crate::backend) async fn send(
        &self,
        mut request: Request<WasiBody>,
    ) -> Result<Response<WasiBody>, Error> {
        let invocation = &self.current.get();
        let Enforcers {
            http: origins,
            secrets,
            ..
        } = Enforcers::new(invocation);
        let origin = origins
            .check(request.method(), request.uri())
            .map_err(|denial| {
                invocation.deny(denial);
                Error::HttpRequestDenied
            })?;
        invocation
            .count_transfer(REQUEST_COST)
            .map_err(|_| Error::ConnectionLimitReached)?;

        let mut query = request.uri().query().map(str::to_owned);
        for placement in secrets.conflicts(&origin, request.headers(), query.as_deref()) {
            invocation.deny(Denial::ReplacedBySecret(origin.clone(), placement));
        }
        for placement in secrets.misplaced(&origin, request.headers(), query.as_deref()) {
            invocation.deny(Denial::MisplacedSecret(origin.clone(), placement));
        }
        secrets.add_to_request(&origin, request.headers_mut(), &mut query)?;
        point_at(&mut request, &origin, query).map_err(|_| Error::HttpRequestUriInvalid)?;
        let span = RequestSpan::start(&invocation.context, request.method(), &origin);
        if let Some(traceparent) = span.traceparent()
            && let Ok(value) = HeaderValue::from_str(traceparent)
        {
            request.headers_mut().insert("traceparent", value);
        }

        let request = request.map(|body| self.metered(body).map_err(Into::into).boxed_unsync());
        let rules = NameRules {
            addresses: origins.rights.allowed_addresses(&origin),
            proxy_may_resolve: origins.rights.is_granted_exactly(&origin),
        };
        let sent = self.client.send(request, rules).await;
        span.end(sent.as_ref().map(Response::status));
        let response = sent.map_err(|error| {
            if let Some(denial) = to_denial(error, origin, origins.rights) {
                invocation.deny(denial);
            }
            to_wasi_error(error)
        })?;
        let response = response.map(|body| {
            self.metered(body.map_err(Error::from).boxed_unsync())
                .boxed_unsync()
        });
        Ok(secrets.redact_response(response))
    }

    fn metered(&self, inner: WasiBody) -> MeteredBody {
        MeteredBody {
            inner,
            current: self.current.clone(),
        }
    }
}

/// Resolves when a body has been sent or received whole.
type Completion = Box<dyn Future<Output = Result<(), Error>> + Send>;

impl WasiHttpHooks for HttpSender {
    fn send_request(
        &mut self,
        request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Completion,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Completion), Error>> + Send> {
        let abort = self.abort.get_or_insert_default().clone();
        let sender = self.clone();
        Box::new(async move {
            let sending = async {
                let sent = abort.run_until_cancelled(sender.send(request)).await;
                sent.unwrap_or(Err(Error::ConnectionTerminated))
            };
            // The call's deadline bounds the request anyway. A guest may ask to give up sooner.
            let response = match options.and_then(response_timeout) {
                Some(timeout) => {
                    let sent = tokio::time::timeout(timeout, sending).await;
                    sent.map_err(|_| Error::ConnectionReadTimeout)??
                }
                None => sending.await?,
            };
            let completion: Completion = Box::new(async { Ok(()) });
            Ok((response, completion))
        })
    }
}

/// The body of a request that is all there, and so is sent with its length.
pub(in crate::backend) fn whole_body(bytes: Bytes) -> WasiBody {
    Full::new(bytes)
        .map_err(|never| match never {})
        .boxed_unsync()
}

fn response_timeout(options: RequestOptions) -> Option<Duration> {
    let connect = options.connect_timeout.unwrap_or_default();
    Some(options.first_byte_timeout?.saturating_add(connect))
}

/// Rewrites the address and the `Host` header, so that the request goes to exactly the origin that was checked.
fn point_at(
    request: &mut Request<WasiBody>,
    origin: &Origin,
    query: Option<String>,
) -> http::Result<()> {
    let path = request.uri().path();
    let target = match query {
        Some(query) => format!("{path}?{query}"),
        None => path.to_owned(),
    };
    let uri = Uri::builder()
        .scheme(origin.scheme())
        .authority(origin.authority())
        .path_and_query(target);
    *request.uri_mut() = uri.build()?;
    request
        .headers_mut()
        .insert(HOST, origin.authority().parse()?);
    Ok(())
}

/// The denial behind `error`, if it is the grant that kept the request from being sent.
fn to_denial(error: NetError, origin: Origin, rights: &HttpRights) -> Option<Denial> {
    match error {
        NetError::PrivateAddress => Some(Denial::PrivateAddress(origin)),
        NetError::ReservedAddress => Some(Denial::ReservedAddress(origin)),
        NetError::UnresolvedBehindProxy => Some(Denial::NameForProxy(origin)),
        // Many proxies allow sites by name, and so forbid a tunnel to a bare address.
        NetError::ProxyRefused(StatusCode::FORBIDDEN)
            if origin.address().is_none() && !rights.is_granted_exactly(&origin) =>
        {
            Some(Denial::NameForProxy(origin))
        }
        _ => None,
    }
}

fn to_wasi_error(error: NetError) -> Error {
    match error {
        NetError::PrivateAddress | NetError::ReservedAddress => Error::DestinationIpProhibited,
        NetError::InvalidTarget => Error::HttpRequestUriInvalid,
        NetError::Dns | NetError::UnresolvedBehindProxy => Error::DnsError {
            rcode: None,
            info_code: None,
        },
        NetError::Certificate => Error::TlsCertificateError,
        NetError::Tls => Error::TlsProtocolError,
        NetError::Refused => Error::ConnectionRefused,
        NetError::Timeout => Error::ConnectionTimeout,
        NetError::Unreachable => Error::DestinationUnavailable,
        NetError::Terminated => Error::ConnectionTerminated,
        // WASI has no codes for these.
        NetError::ProxyVariable(_)
        | NetError::ProxyUnreachable
        | NetError::ProxyCredentials
        | NetError::ProxyRefused(_) => Error::InternalError(Some(error.to_string())),
    }
}

/// Why a request failed, in plain words.
pub(in crate::backend) fn describe_failure(error: &Error) -> String {
    let cause = match error {
        Error::HttpRequestDenied | Error::DestinationIpProhibited => {
            return "the sandbox denied the request".to_owned();
        }
        Error::ConnectionLimitReached | Error::HttpResponseBodySize(_) => {
            return "the call has used up its `transfer` limit".to_owned();
        }
        Error::InternalError(Some(cause)) => return cause.clone(),
        Error::HttpRequestUriInvalid => NetError::InvalidTarget,
        Error::DnsError { .. } => NetError::Dns,
        Error::TlsCertificateError => NetError::Certificate,
        Error::TlsProtocolError => NetError::Tls,
        Error::ConnectionRefused => NetError::Refused,
        Error::ConnectionTimeout => NetError::Timeout,
        Error::DestinationUnavailable => NetError::Unreachable,
        _ => NetError::Terminated,
    };
    cause.to_string()
}

/// A body that fails once the call has used up its `transfer` limit.
struct MeteredBody {
    inner: WasiBody,
    current: CurrentInvocation,
}

impl Body for MeteredBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let frame = ready!(Pin::new(&mut self.inner).poll_frame(context)).transpose()?;
        if let Some(chunk) = frame.as_ref().and_then(Frame::data_ref) {
            let counted = self.current.get().count_transfer(chunk.len() as u64);
            counted.map_err(|_| Error::HttpResponseBodySize(None))?;
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// Refuses raw sockets. The WASI context refuses them too, but only these let the call's error say so.
pub(super) fn deny_sockets(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    fn deny<Parameters, Socket: 'static>(
        store: StoreContextMut<'_, Guest>,
        _: Parameters,
    ) -> wasmtime::Result<(Result<Resource<Socket>, ErrorCode>,)> {
        store.data().invocation.deny(Denial::Socket);
        Ok((Err(ErrorCode::AccessDenied),))
    }

    let interface = |name: &str| format!("wasi:sockets/{name}@{WASI_VERSION}");
    linker
        .instance(&interface("tcp-create-socket"))?
        .func_wrap(
            "create-tcp-socket",
            deny::<(IpAddressFamily,), tcp::TcpSocket>,
        )?;
    linker
        .instance(&interface("udp-create-socket"))?
        .func_wrap(
            "create-udp-socket",
            deny::<(IpAddressFamily,), udp::UdpSocket>,
        )?;
    linker.instance(&interface("ip-name-lookup"))?.func_wrap(
        "resolve-addresses",
        deny::<(Resource<Network>, String), ip_name_lookup::ResolveAddressStream>,
    )
}
