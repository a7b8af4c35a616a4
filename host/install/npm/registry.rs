//! Asking npm registries about packages, and for their tarballs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use deno_npm::registry::NpmPackageInfo;
use deno_semver::Version;
use flate2::read::MultiGzDecoder;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{Method, StatusCode};
use tokio::sync::{OnceCell, Semaphore};
use url::Url;

use super::settings::Settings;
use super::{CONCURRENCY, check_name};
use crate::base::text::excerpt;
use crate::base::units::{MIB, Size};
use crate::config::LockedPackage;
use crate::install::{Downloader, Progress};
use crate::net::{OwnRequest, Reply};

/// The largest list of one package's versions. The longest on npm take some tens of megabytes.
const MAX_METADATA: Size = Size(256 * MIB);
/// How many different packages one plugin may lead to.
const MAX_PACKAGES: usize = 5000;
const ABBREVIATED: &str =
    "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*";

/// What a registry says of a package, or `None` if it has no such package.
type Metadata = Option<Arc<NpmPackageInfo>>;

/// The registries that `.npmrc` names. Each package is asked about once.
pub(crate) struct Registry<'a> {
    downloader: &'a Downloader,
    pub(super) settings: Settings,
    known: RefCell<HashMap<String, Rc<OnceCell<Metadata>>>>,
    turns: Semaphore,
}

impl<'a> Registry<'a> {
    /// Reads the settings that hold for the `manifests` folder.
    pub(crate) fn new(downloader: &'a Downloader, manifests: &Path) -> Result<Self, String> {
        Ok(Self {
            downloader,
            settings: Settings::read(manifests)?,
            known: RefCell::default(),
            turns: Semaphore::new(CONCURRENCY),
        })
    }

    pub(super) fn progress(&self) -> &Progress {
        &self.downloader.progress
    }

    pub(super) async fn metadata(&self, name: &str) -> Result<Metadata, String> {
        check_name(name)?;
        let cell = self
            .known
            .borrow_mut()
            .entry(name.to_owned())
            .or_default()
            .clone();
        if self.known.borrow().len() > MAX_PACKAGES {
            return Err(format!("it depends on more than {MAX_PACKAGES} packages"));
        }
        let metadata = cell.get_or_try_init(|| self.request_metadata(name)).await;
        metadata
            .cloned()
            .map_err(|cause| format!("cannot look up `{name}`: {cause}"))
    }

    async fn request_metadata(&self, name: &str) -> Result<Metadata, String> {
        let _turn = self.turns.acquire().await;
        let registry = self.settings.registry_of(name);
        let url = registry.join(&format!("./{}", name.replace('/', "%2f")));
        let url = url.map_err(|_| "the registry in `.npmrc` is no HTTP address")?;
        // Only the full form says when each version was published.
        let form = match self.settings.published_before() {
            Some(_) => "application/json",
            None => ABBREVIATED,
        };
        let request = self
            .request(url, name)?
            .header(ACCEPT, form)
            .header(ACCEPT_ENCODING, "gzip");
        let reply = self.downloader.send(request).await?;
        if reply.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }

        let reply = accepted(reply)?;
        let is_gzipped = reply
            .headers(CONTENT_ENCODING)
            .any(|coding| coding == "gzip");
        let mut json = reply.bytes(MAX_METADATA).await?;
        self.progress().count_bytes(json.len());
        if is_gzipped {
            let compressed = std::mem::take(&mut json);
            let mut decoder = MultiGzDecoder::new(&compressed[..]).take(MAX_METADATA.0);
            decoder
                .read_to_end(&mut json)
                .map_err(|error| format!("the answer is damaged: {error}"))?;
        }
        let info = NpmPackageInfo::from_packument_bytes(json).map_err(|error| {
            format!("the answer is not a list of versions: {}", excerpt(&error))
        })?;
        if info.name != name {
            return Err(format!("the answer is about `{}`", excerpt(&info.name)));
        }
        Ok(Some(Arc::new(info)))
    }

    /// The path of the package's tarball, which has its locked hash.
    pub(super) async fn download(
        &self,
        package: &LockedPackage,
        limit: Size,
    ) -> Result<PathBuf, String> {
        let request = async {
            let url = self.tarball_url(package).await?;
            accepted(
                self.downloader
                    .send(self.request(url, &package.name)?)
                    .await?,
            )
        };
        self.downloader
            .download(&package.integrity.parse()?, limit, request)
            .await
    }

    /// The lock holds no address, so that it serves behind any mirror.
    async fn tarball_url(&self, package: &LockedPackage) -> Result<Url, String> {
        let metadata = self.metadata(&package.name).await?;
        let version = Version::parse_from_npm(&package.version).ok();
        let listed = metadata.as_ref().zip(version.as_ref());
        let dist = listed.and_then(|(info, version)| info.versions.get(version)?.dist.as_ref());
        let dist = dist.ok_or("the registry no longer has this version")?;
        let url = dist
            .tarball
            .parse()
            .map_err(|_| "the address of its tarball is malformed")?;
        Ok(self.settings.tarball_url(url, &package.name))
    }

    fn request(&self, url: Url, package: &str) -> Result<OwnRequest, String> {
        let authorization = self.settings.authorization(&url, package)?;
        let request = OwnRequest::new(Method::GET, url, self.settings.registry_of(package));
        Ok(request.authorization(authorization))
    }
}

fn accepted(reply: Reply) -> Result<Reply, String> {
    match reply.status() {
        StatusCode::OK => Ok(reply),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(format!(
            "{}: check its `_authToken` in `.npmrc`",
            reply.refusal()
        )),
        _ => Err(reply.refusal()),
    }
}
