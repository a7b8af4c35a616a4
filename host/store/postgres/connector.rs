//! How to connect, as the address says. Its parameters mean what they do to `psql`.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject as _;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::base::database_url::DatabaseUrl;
use crate::base::tls;

/// A connection whose peer has vanished is given up after about this long.
const DEAD_PEER_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Connector {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Connector {
    pub(super) fn new(url: &DatabaseUrl) -> Result<Self, String> {
        // The driver knows no parameter that is about checking certificates, so those are taken out first.
        let (address, query) = url.expose().split_once('?').unwrap_or((url.expose(), ""));
        let (mut mode, mut root_file, mut others) = ("prefer", None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", value)) => mode = value,
                Some(("sslrootcert", value)) => {
                    root_file = Some(percent_decode_str(value).decode_utf8_lossy())
                }
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|_| {
            "its address is malformed, or has an unknown parameter: write it like `postgres://USER@HOST:5432/DATABASE?sslmode=verify-full`"
        })?;
        let is_checked = mode.starts_with("verify-") || root_file.is_some();
        config.ssl_mode(match mode {
            "disable" => SslMode::Disable,
            "prefer" if !is_checked => SslMode::Prefer,
            "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
            _ => {
                return Err(
                    "`sslmode` must be `disable`, `prefer`, `require` or `verify-full`".to_owned(),
                );
            }
        });
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("toolbay");
        }
        config
            .keepalives_idle(DEAD_PEER_TIMEOUT)
            .tcp_user_timeout(DEAD_PEER_TIMEOUT);

        let builder = tls::client_builder().map_err(|error| error.to_string())?;
        let builder = if is_checked {
            builder.with_root_certificates(roots(root_file.as_deref())?)
        } else {
            let verifier = AnyCertificate(tls::provider().signature_verification_algorithms);
            builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(verifier))
        };
        Ok(Self {
            config,
            tls: MakeRustlsConnect::new(builder.with_no_client_auth()),
        })
    }
}

fn roots(file: Option<&str>) -> Result<RootCertStore, String> {
    let Some(file) = file.filter(|file| *file != "system") else {
        return Ok(tls::system_roots());
    };
    let certificates = CertificateDer::pem_file_iter(file)
        .map_err(|error| format!("cannot read `sslrootcert`: {error}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.flatten());
    Ok(roots)
}

/// Encrypts without checking who answers, which is what `prefer` and `require` mean to every other client.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
