//! Accepting and serving connections, and draining them at a shutdown.
//!
//! The loop is our own, and not `axum::serve`, so that it can limit the number of connections and
//! the time that a client may take.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse as _, Redirect, Response};
use http::StatusCode;
use http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower_service::Service as _;

use super::error::{ApiError, ApiErrorCode};
use super::oauth;
use super::occupancy::ConnectionId;
use super::routes;
use super::server::Server;
use super::socket::Socket;

/// Accepting fails when the process is out of files, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// What hyper may buffer for one connection, in each direction.
const BUFFER_SIZE: usize = 64 << 10;

/// A connection's entry in the server's table, which is removed however the connection ends.
struct Entry {
    id: ConnectionId,
    server: Arc<Server>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.server.occupancy.close(self.id);
    }
}

/// Serves connections until the shutdown, and then until they finish or the time to drain is up.
pub(super) async fn accept(listener: TcpListener, server: &Arc<Server>) {
    let router = routes::router(server);
    let mut connections = JoinSet::new();

    while let Some(accepted) = server.shutdown.run_until_cancelled(listener.accept()).await {
        // Finished tasks stay in the set until they are joined.
        while connections.try_join_next().is_some() {}
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        if connections.len() >= server.limits.connections {
            server.occupancy.displace_one();
            connections.join_next().await;
        }
        let displaced = CancellationToken::new();
        let entry = Entry {
            id: server.occupancy.open(displaced.clone()),
            server: server.clone(),
        };
        connections.spawn(displaced.run_until_cancelled_owned(serve(
            stream,
            entry,
            router.clone(),
        )));
    }

    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(server.limits.drain, drained).await.is_err() {
        tracing::warn!(
            "the time to drain is up: closing {} connections",
            connections.len()
        );
        connections.shutdown().await;
    }
}

/// Serves one connection. When the client goes, hyper drops the request's future, and that stops the guest.
async fn serve(stream: TcpStream, entry: Entry, router: Router) {
    let server = &entry.server;
    let mut socket = Socket::new(stream, server.limits.client_timeout);
    let service = service_fn(|mut request: Request<Incoming>| {
        // Behind a proxy, each request on a connection may be from another principal.
        server.occupancy.release(entry.id);
        request.extensions_mut().insert(entry.id);
        respond(request, server.clone(), router.clone())
    });
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(server.limits.client_timeout)
                .max_header_size(server.limits.head.bytes())
                .max_buf_size(BUFFER_SIZE)
                .serve_connection(TokioIo::new(&mut socket), service)
        );
        let ended = tokio::select! {
            biased;
            ended = &mut connection => ended,
            () = server.shutdown.child_token().cancelled_owned() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        };
        if let Err(error) = ended {
            tracing::debug!("a connection ended: {error}");
        }
    }
    server.occupancy.release(entry.id);
    server.shutdown.run_until_cancelled(socket.close()).await;
}

/// Answers one request, and adds the headers that every response has.
async fn respond(
    request: Request<Incoming>,
    server: Arc<Server>,
    router: Router,
) -> Result<Response, Infallible> {
    let host = request.headers().get(HOST).cloned();
    let had_token = request.headers().contains_key(AUTHORIZATION);
    let mut response = dispatch(request, &server, router)
        .await
        .unwrap_or_else(ApiError::into_response);
    if response.status() == StatusCode::UNAUTHORIZED
        && let Some(challenge) = oauth::challenge(&server, host.as_ref(), had_token)
    {
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Checks that a request is meant for this server, strips the public URL's path, and routes it.
async fn dispatch(
    mut request: Request<Incoming>,
    server: &Server,
    mut router: Router,
) -> Result<Response, ApiError> {
    server.addresses.check(request.headers())?;
    match server.addresses.after_prefix(request.uri()) {
        Some(rest) if rest.starts_with('/') => {
            *request.uri_mut() = rest
                .parse()
                .map_err(|error| ApiErrorCode::BadRequest.because(error))?;
        }
        // The console's links are relative, so its address must end in a slash.
        Some(_) => {
            return Ok(Redirect::temporary(&format!("{}/", request.uri().path())).into_response());
        }
        None => {}
    }
    let Ok(response) = router.call(request.map(Body::new)).await;
    Ok(response)
}
