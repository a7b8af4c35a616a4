//! Downloading files whose hashes are known beforehand, and keeping them in the cache by those hashes.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufRead as _, BufReader, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use data_encoding::{BASE64, HEXLOWER};
use ring::digest::{self, Algorithm, Context};
use tempfile::NamedTempFile;

use super::Progress;
use crate::base::digest::Digest;
use crate::base::paths::create_private_folder;
use crate::base::text::excerpt;
use crate::base::units::Size;
use crate::net::{Client, OwnRequest, Reply};

/// A download that nothing has used for this long is deleted.
const CACHE_LIFETIME: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// How long to wait before each new attempt, when a registry is busy or a connection fails.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

/// The strongest first. Only packages from before 2017 have nothing better than SHA-1.
static ALGORITHMS: [(&str, &Algorithm); 4] = [
    ("sha512", &digest::SHA512),
    ("sha384", &digest::SHA384),
    ("sha256", &digest::SHA256),
    ("sha1", &digest::SHA1_FOR_LEGACY_USE_ONLY),
];

/// The hash that a file must have. It is written as npm does, like `sha512-BASE64`.
#[derive(Clone)]
pub(super) struct Integrity {
    algorithm_name: &'static str,
    algorithm: &'static Algorithm,
    hash: Vec<u8>,
}

impl Integrity {
    fn matches(&self, hasher: Context) -> bool {
        hasher.finish().as_ref() == self.hash
    }
}

impl From<Digest> for Integrity {
    fn from(digest: Digest) -> Self {
        Self {
            algorithm_name: "sha256",
            algorithm: &digest::SHA256,
            hash: digest.as_bytes().to_vec(),
        }
    }
}

impl FromStr for Integrity {
    type Err = String;

    /// The text may list several hashes, and the strongest counts.
    fn from_str(text: &str) -> Result<Self, String> {
        let strongest = ALGORITHMS.iter().find_map(|&(algorithm_name, algorithm)| {
            let mut hashes = text
                .split_whitespace()
                .filter_map(|word| word.split_once('-'));
            let (_, base64) = hashes.find(|(name, _)| *name == algorithm_name)?;
            let hash = BASE64.decode(base64.as_bytes()).ok()?;
            (hash.len() == algorithm.output_len()).then_some(Self {
                algorithm_name,
                algorithm,
                hash,
            })
        });
        strongest.ok_or_else(|| format!("`{}` is not a hash that Toolbay can check", excerpt(text)))
    }
}

impl fmt::Display for Integrity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.algorithm_name, BASE64.encode(&self.hash))
    }
}

/// The network and the cache, as one command uses them.
pub(crate) struct Downloader {
    client: Client,
    cache: PathBuf,
    pub(crate) progress: Arc<Progress>,
}

impl Downloader {
    /// Keeps its files in a subfolder of `cache`, and deletes those that have long gone unused.
    pub(crate) fn new(cache: &Path, progress: Arc<Progress>) -> Self {
        let cache = cache.join("downloads");
        for file in fs::read_dir(&cache).into_iter().flatten().flatten() {
            let used = file.metadata().and_then(|metadata| metadata.modified());
            if used.is_ok_and(|used| used.elapsed().is_ok_and(|age| age > CACHE_LIFETIME)) {
                _ = fs::remove_file(file.path());
            }
        }
        Self {
            client: Client::default(),
            cache,
            progress,
        }
    }

    pub(super) async fn send_once(&self, request: OwnRequest) -> Result<Reply, String> {
        request.send(&self.client).await
    }

    /// Sends `request`, and again after a failure that may pass.
    pub(super) async fn send(&self, request: OwnRequest) -> Result<Reply, String> {
        for delay in RETRY_DELAYS {
            match self.send_once(request.clone()).await {
                Ok(reply) if !matches!(reply.status().as_u16(), 429 | 500..=599) => {
                    return Ok(reply);
                }
                _ => tokio::time::sleep(delay).await,
            }
        }
        self.send_once(request).await
    }

    /// The path of the file with this hash. Only if the cache lacks it is `request` awaited.
    pub(super) async fn download(
        &self,
        integrity: &Integrity,
        limit: Size,
        request: impl Future<Output = Result<Reply, String>>,
    ) -> Result<PathBuf, String> {
        let path = self.path_for(integrity);
        if !is_intact(&path, integrity, limit).unwrap_or(false) {
            self.receive(request.await?, integrity, limit).await?;
        }
        Ok(path)
    }

    /// Puts `bytes` in the cache, for a later download of their digest to find.
    pub(super) fn remember(&self, bytes: &[u8]) -> Result<(), String> {
        let mut file = self.new_file()?;
        file.write_all(bytes)
            .map_err(|error| self.unwritable(error))?;
        self.keep(file, &Digest::of(bytes).into())
    }

    async fn receive(
        &self,
        reply: Reply,
        integrity: &Integrity,
        limit: Size,
    ) -> Result<(), String> {
        let mut file = self.new_file()?;
        let mut hasher = Context::new(integrity.algorithm);
        let write = |chunk: &[u8]| {
            hasher.update(chunk);
            self.progress.count_bytes(chunk.len());
            file.write_all(chunk)
                .map_err(|error| self.unwritable(error))
        };
        reply.read(limit, write).await?;
        if !integrity.matches(hasher) {
            return Err(format!(
                "what the registry sent does not have the digest {integrity}, so it is damaged or was replaced"
            ));
        }
        self.keep(file, integrity)
    }

    fn new_file(&self) -> Result<NamedTempFile, String> {
        create_private_folder(&self.cache)
            .and_then(|()| NamedTempFile::new_in(&self.cache))
            .map_err(|error| self.unwritable(error))
    }

    fn keep(&self, file: NamedTempFile, integrity: &Integrity) -> Result<(), String> {
        let kept = file.persist(self.path_for(integrity));
        kept.map(drop).map_err(|error| self.unwritable(error.error))
    }

    fn path_for(&self, integrity: &Integrity) -> PathBuf {
        self.cache.join(HEXLOWER.encode(&integrity.hash))
    }

    fn unwritable(&self, error: io::Error) -> String {
        format!("cannot write in {}: {error}", self.cache.display())
    }
}

/// Checks a cached file's hash, and marks it as used.
fn is_intact(path: &Path, integrity: &Integrity, limit: Size) -> io::Result<bool> {
    let mut reader = BufReader::new(File::options().read(true).write(true).open(path)?);
    let mut hasher = Context::new(integrity.algorithm);
    while let chunk @ [_, ..] = reader.fill_buf()? {
        hasher.update(chunk);
        let len = chunk.len();
        reader.consume(len);
    }
    reader.get_ref().set_modified(SystemTime::now())?;
    Ok(reader.stream_position()? <= limit.0 && integrity.matches(hasher))
}
