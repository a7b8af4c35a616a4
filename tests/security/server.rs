//! A web server on loopback that misbehaves to order, and remembers who came.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};

use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncBufReadExt as _, AsyncRead, AsyncWrite, AsyncWriteExt as _, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

#[derive(Default)]
struct Visits {
    connections: usize,
    /// Each request's line and headers.
    heads: Vec<String>,
}

pub(super) struct Server {
    pub(super) port: u16,
    pub(super) origin: String,
    visits: Arc<Mutex<Visits>>,
    _listeners: JoinSet<()>,
}

impl Server {
    pub(super) async fn http() -> Self {
        Self::start("http://127.0.0.1", None).await
    }

    /// Also gives its certificate, which is for `localhost`, as PEM.
    #[allow(deprecated, reason = "ring is the one provider that the host links")]
    pub(super) async fn https() -> (Self, String) {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
        let config =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config
            .with_single_cert(vec![made.cert.der().clone()], key.into())
            .unwrap();
        (
            Self::start("https://localhost", Some(Arc::new(config).into())).await,
            made.cert.pem(),
        )
    }

    async fn start(scheme_and_host: &str, tls: Option<TlsAcceptor>) -> Self {
        let v4 = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = v4.local_addr().unwrap().port();
        // `localhost` means this address too, where the machine has it.
        let v6 = TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await;
        let visits = Arc::<Mutex<Visits>>::default();
        let listeners = [v4]
            .into_iter()
            .chain(v6)
            .map(|listener| listen(listener, tls.clone(), visits.clone()));
        Self {
            port,
            origin: format!("{scheme_and_host}:{port}"),
            _listeners: listeners.collect(),
            visits,
        }
    }

    pub(super) fn url(&self, path: &str) -> String {
        format!("{}{path}", self.origin)
    }

    pub(super) fn connections(&self) -> usize {
        self.visits.lock().unwrap().connections
    }

    pub(super) fn heads(&self) -> Vec<String> {
        self.visits.lock().unwrap().heads.clone()
    }
}

async fn listen(listener: TcpListener, tls: Option<TlsAcceptor>, visits: Arc<Mutex<Visits>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        visits.lock().unwrap().connections += 1;
        let (tls, visits) = (tls.clone(), visits.clone());
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            match tls {
                Some(tls) => answer(tls.accept(stream).await?, &visits).await,
                None => answer(stream, &visits).await,
            }
        });
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    visits: &Mutex<Visits>,
) -> io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    visits.lock().unwrap().heads.push(head.clone());

    let target = head.split(' ').nth(1).unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let start = |status: &str, header: &str| {
        format!("HTTP/1.1 {status}\r\nconnection: close\r\n{header}\r\n\r\n")
    };
    let ok = |header: &str| start("200 OK", header);
    let echo = head.replace("\r\n", " ");
    let reply = match path {
        "/page" => {
            ok("content-type: text/html") + "<h1>Harbour</h1><p>High tide is at <b>noon</b>.</p>"
        }
        "/echo" => ok(&format!("x-echo: {echo}")) + &echo,
        "/echo-bytewise" => {
            let chunks: String = echo
                .chars()
                .map(|character| format!("1\r\n{character}\r\n"))
                .collect();
            ok("transfer-encoding: chunked") + &chunks + "0\r\n\r\n"
        }
        "/redirect" => start(
            "302 Found",
            &format!("location: {}", query.split('&').next().unwrap_or_default()),
        ),
        "/gzip" => ok("content-encoding: gzip"),
        "/stall" => String::new(),
        "/stall-midway" | "/endless" => ok("content-type: text/plain") + "and so on",
        _ => ok("content-type: text/plain") + "ok",
    };
    stream.write_all(reply.as_bytes()).await?;
    match path {
        "/gzip" => {
            let mut packed = Vec::new();
            let mut packer = flate2::read::GzEncoder::new(&b"unpacked"[..], Default::default());
            io::Read::read_to_end(&mut packer, &mut packed)?;
            stream.write_all(&packed).await?;
            stream.shutdown().await
        }
        "/stall" | "/stall-midway" => std::future::pending().await,
        "/endless" => tokio::io::copy(&mut tokio::io::repeat(b'x'), &mut stream)
            .await
            .map(drop),
        _ => stream.shutdown().await,
    }
}
