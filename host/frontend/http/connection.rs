//! Accepting connections, and draining them at the end.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse as _, Redirect, Response};
use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tower_service::Service as _;

use super::buffers::CountedBody;
use super::failure::{Code, Failure};
use super::routes;
use super::server::Server;
use super::socket::Socket;

/// Connections past the limit that may be told so at once. Any more are closed without a word.
const TURNING_AWAY: usize = 32;
const TIME_TO_TURN_AWAY: Duration = Duration::from_secs(2);
/// Accepting fails when the process is out of files, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// What hyper may buffer for one connection, in each direction.
const BUFFER_SIZE: usize = 64 << 10;

/// Serves connections until the shutdown, and then until they finish or the time to drain is up.
pub(super) async fn accept(listener: TcpListener, server: &Arc<Server>) {
    let router = routes::router(server);
    let [seats, doorway] =
        [server.bounds.connections, TURNING_AWAY].map(|size| Arc::new(Semaphore::new(size)));
    let mut connections = JoinSet::new();

    while let Some(accepted) = server.shutdown.run_until_cancelled(listener.accept()).await {
        while connections.try_join_next().is_some() {}
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(PAUSE_AFTER_ERROR).await;
                continue;
            }
        };
        if let Ok(seat) = seats.clone().try_acquire_owned() {
            let served = serve(stream, server.clone(), router.clone());
            connections.spawn(async move {
                served.await;
                drop(seat);
            });
        } else if let Ok(place) = doorway.clone().try_acquire_owned() {
            let told = timeout(TIME_TO_TURN_AWAY, turn_away(stream));
            connections.spawn(async move {
                _ = told.await;
                drop(place);
            });
        }
    }

    drop(listener);
    let drained = async { while connections.join_next().await.is_some() {} };
    if timeout(server.bounds.drain, drained).await.is_err() {
        tracing::warn!(
            "the time to drain is up: closing {} connections",
            connections.len()
        );
        connections.shutdown().await;
    }
}

/// When the client goes, hyper drops the request's future, and that stops the guest.
async fn serve(stream: TcpStream, server: Arc<Server>, router: Router) {
    let mut socket = Socket::new(stream, server.bounds.patience);
    let service = service_fn(|request| respond(request, server.clone(), router.clone()));
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(server.bounds.patience)
                .max_header_size(server.bounds.head.bytes())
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
    server.shutdown.run_until_cancelled(socket.close()).await;
}

async fn respond(
    request: Request<Incoming>,
    server: Arc<Server>,
    router: Router,
) -> Result<Response<CountedBody>, Infallible> {
    let mut response = answer(request, &server, router)
        .await
        .unwrap_or_else(Failure::into_response);
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers
        .entry(CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    Ok(response.map(|body| server.replies.count_body(body)))
}

async fn answer(
    mut request: Request<Incoming>,
    server: &Server,
    mut router: Router,
) -> Result<Response, Failure> {
    server.site.check(request.headers())?;
    match server.site.after_prefix(request.uri()) {
        Some(rest) if rest.starts_with('/') => {
            *request.uri_mut() = rest
                .parse()
                .map_err(|error| Code::BadRequest.because(error))?;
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

async fn turn_away(stream: TcpStream) {
    let mut socket = Socket::new(stream, TIME_TO_TURN_AWAY);
    let busy = service_fn(|_| {
        let failure = Code::Busy.because("the server has too many connections: try again shortly");
        std::future::ready(Ok::<_, Infallible>(failure.into_response()))
    });
    let mut builder = http1::Builder::new();
    _ = builder
        .keep_alive(false)
        .max_buf_size(BUFFER_SIZE)
        .serve_connection(TokioIo::new(&mut socket), busy)
        .await;
    socket.close().await;
}
