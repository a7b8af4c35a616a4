//! Fetching a search model from Hugging Face, or from the mirror that `HF_ENDPOINT` names.

use std::env;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use http::{HeaderValue, Method, StatusCode};
use url::Url;

use crate::base::paths::create_private_folder;
use crate::base::units::{MIB, Size};
use crate::catalog::MODEL_FILES;
use crate::net::{Client, OwnRequest};

const DEFAULT_HUB: &str = "https://huggingface.co";
const MAX_FILE_SIZE: Size = Size(2048 * MIB);

/// The model's folder under `models`. Only the files that it lacks are downloaded.
pub(super) fn fetch(repository: &str, revision: &str, models: &Path) -> Result<PathBuf, String> {
    let folder = models.join(format!("{repository}@{revision}"));
    let is_missing = |name: &&str| !folder.join(name).exists();
    if !MODEL_FILES.iter().any(is_missing) {
        return Ok(folder);
    }

    // Several servers often start together, and one download does for all.
    let _lock = lock(&folder).map_err(|error| unwritable(&folder, &error))?;
    // The host's own runtime may be blocked by the very search that waits for this.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| error.to_string())?;
    let client = Client::default();
    for name in MODEL_FILES.into_iter().filter(is_missing) {
        let request = request(&format!("{repository}/resolve/{revision}/{name}"))?;
        runtime
            .block_on(download(&client, request, &folder.join(name)))
            .map_err(|cause| format!("cannot download its {name}: {cause}"))?;
    }
    Ok(folder)
}

fn lock(folder: &Path) -> io::Result<File> {
    create_private_folder(folder)?;
    let file = File::create(folder.join(".lock"))?;
    file.lock()?;
    Ok(file)
}

/// A request for `path` on the hub, with the token of `HF_TOKEN` if that is set.
fn request(path: &str) -> Result<OwnRequest, String> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let hub = variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_HUB.to_owned());
    let url = Url::parse(&format!("{}/{path}", hub.trim_end_matches('/')))
        .map_err(|error| format!("`HF_ENDPOINT` is not a URL: {error}"))?;
    let token = variable("HF_TOKEN")
        .map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())))
        .transpose()
        .map_err(|_| "`HF_TOKEN` holds a character that no token has")?;
    Ok(OwnRequest::new(Method::GET, url.clone(), &url).authorization(token))
}

/// Writes the answer to `request` to `path`, whole or not at all.
async fn download(client: &Client, request: OwnRequest, path: &Path) -> Result<(), String> {
    let reply = request.send(client).await?;
    match reply.status() {
        StatusCode::OK => {}
        status if status.is_client_error() => {
            let remedy = "check the model's name, and set `HF_TOKEN` if it is private";
            return Err(format!("{}: {remedy}", reply.refusal()));
        }
        _ => return Err(reply.refusal()),
    }

    let failed = |error| unwritable(path, &error);
    let draft = path.with_extension("part");
    create_private_folder(path.parent().unwrap_or(path)).map_err(failed)?;
    let mut file = File::create(&draft).map_err(failed)?;
    let write = |chunk: &[u8]| file.write_all(chunk).map_err(failed);
    reply.read(MAX_FILE_SIZE, write).await?;
    file.sync_all().map_err(failed)?;
    fs::rename(draft, path).map_err(failed)
}

fn unwritable(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
