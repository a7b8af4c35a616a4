//! One repository of a registry: its manifests and its blobs.

use std::cell::RefCell;
use std::path::PathBuf;

use http::header::ACCEPT;
use http::{HeaderValue, Method, StatusCode};
use url::Url;

use super::{Descriptor, OciManifest, Reference, parse_json};
use crate::base::digest::Digest;
use crate::base::file::read_bounded;
use crate::base::units::{MIB, Size};
use crate::install::Downloader;
use crate::net::{OwnRequest, Reply};

/// The largest manifest, index or signature. Registries take no larger manifest.
pub(super) const MAX_METADATA: Size = Size(4 * MIB);
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";

pub(crate) struct Repository<'a> {
    pub(super) downloader: &'a Downloader,
    pub(super) reference: &'a Reference,
    /// The address of the repository in the registry's API, ending in a slash.
    pub(super) base: Url,
    /// What Docker calls the registry among its credentials.
    pub(super) login_name: String,
    /// What a token is asked to allow.
    pub(super) scope: String,
    authorization: RefCell<Option<HeaderValue>>,
}

impl<'a> Repository<'a> {
    pub(crate) async fn to_pull(
        downloader: &'a Downloader,
        reference: &'a Reference,
    ) -> Result<Self, String> {
        Self::open(downloader, reference, "pull").await
    }

    pub(crate) async fn to_push(
        downloader: &'a Downloader,
        reference: &'a Reference,
    ) -> Result<Self, String> {
        Self::open(downloader, reference, "pull,push").await
    }

    async fn open(
        downloader: &'a Downloader,
        reference: &'a Reference,
        actions: &str,
    ) -> Result<Self, String> {
        let mut host = reference.registry.authority();
        let mut login_name = host.clone();
        let mut repository = reference.repository.clone();
        // Docker Hub alone has other names for its API and for logging in.
        if host == "docker.io" {
            login_name = format!("https://index.{host}/v1/");
            host = format!("registry-1.{host}");
            if !repository.contains('/') {
                repository.insert_str(0, "library/");
            }
        }
        let is_plain = reference.registry.is_loopback() && !wants_tls(downloader, &host).await;
        let scheme = if is_plain { "http" } else { "https" };
        let base = format!("{scheme}://{host}/v2/{repository}/").parse();
        Ok(Self {
            downloader,
            reference,
            base: base.map_err(|error| format!("the reference is malformed: {error}"))?,
            login_name,
            scope: format!("repository:{repository}:{actions}"),
            authorization: RefCell::default(),
        })
    }

    /// A request for `path`, which is relative to the repository unless it is a whole address.
    pub(super) fn request(&self, method: Method, path: &str) -> Result<OwnRequest, String> {
        let url = self
            .base
            .join(path)
            .map_err(|_| "the registry gave a malformed address")?;
        Ok(OwnRequest::new(method, url, &self.base))
    }

    /// Sends `request`, and signs in if the registry asks for that. Only the registry itself gets credentials.
    pub(super) async fn send(&self, request: OwnRequest) -> Result<Reply, String> {
        let is_registry = |url: &Url| url.origin() == self.base.origin();
        let earlier = self
            .authorization
            .borrow()
            .clone()
            .filter(|_| is_registry(request.url()));
        let reply = self
            .downloader
            .send(request.clone().authorization(earlier))
            .await?;
        if reply.status() != StatusCode::UNAUTHORIZED
            || !is_registry(&reply.url)
            || !is_registry(request.url())
        {
            return Ok(reply);
        }
        let authorization = Some(self.authenticate(&reply).await?);
        self.authorization.replace(authorization.clone());
        self.downloader
            .send(request.authorization(authorization))
            .await
    }

    /// `reply`, if it is a success.
    pub(super) fn accepted(&self, reply: Reply) -> Result<Reply, String> {
        match reply.status() {
            status if status.is_success() => Ok(reply),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                Err(self.with_login_advice(&reply))
            }
            _ => Err(reply.refusal()),
        }
    }

    /// The digest of the manifest that has `tag` now, if there is one. It is of the very bytes that were sent.
    pub(super) async fn find_tag(&self, tag: &str) -> Result<Option<Digest>, String> {
        let reply = self.request_manifest(tag).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = self.accepted(reply)?.bytes(MAX_METADATA).await?;
        self.downloader.remember(&bytes)?;
        Ok(Some(Digest::of(bytes)))
    }

    pub(super) async fn manifest(&self, digest: Digest) -> Result<OciManifest, String> {
        let request =
            async { self.accepted(self.request_manifest(&format!("sha256:{digest}")).await?) };
        let file = self
            .downloader
            .download(&digest.into(), MAX_METADATA, request)
            .await?;
        parse_json(&read_metadata(file)?, "manifest")
    }

    async fn request_manifest(&self, tag_or_digest: &str) -> Result<Reply, String> {
        let request = self.request(Method::GET, &format!("manifests/{tag_or_digest}"))?;
        self.send(request.header(ACCEPT, MANIFEST_TYPES)).await
    }

    /// The path of a blob. It is fetched from the registry alone, whatever other addresses its publisher gave.
    pub(super) async fn blob(&self, blob: &Descriptor, limit: Size) -> Result<PathBuf, String> {
        if blob.size > limit.0 {
            return Err(format!("one of its layers is larger than {limit}"));
        }
        let digest = blob.digest()?;
        let request = async {
            let request = self.request(Method::GET, &format!("blobs/sha256:{digest}"))?;
            self.accepted(self.send(request).await?)
        };
        self.downloader
            .download(&digest.into(), Size(blob.size), request)
            .await
    }

    pub(super) async fn small_blob(&self, blob: &Descriptor) -> Result<Vec<u8>, String> {
        read_metadata(self.blob(blob, MAX_METADATA).await?)
    }
}

fn read_metadata(file: PathBuf) -> Result<Vec<u8>, String> {
    read_bounded(&file, MAX_METADATA, "")
        .map_err(|error| format!("cannot read {}: {error}", file.display()))
}

/// Whether a registry on this machine turns plain HTTP away.
async fn wants_tls(downloader: &Downloader, host: &str) -> bool {
    let Ok(url) = format!("http://{host}/v2/").parse::<Url>() else {
        return true;
    };
    let ping = downloader
        .send_once(OwnRequest::new(Method::GET, url.clone(), &url))
        .await;
    ping.map_or(true, |reply| reply.status() == StatusCode::BAD_REQUEST)
}
