//! A server on loopback that plays an npm registry and an OCI registry, and can be made to lie.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse as _, Response};
use data_encoding::{BASE64, HEXLOWER};
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256, Sha512};

use crate::support::{Bay, repository};

#[derive(Default)]
pub(super) struct Contents {
    pub(super) files: HashMap<String, Vec<u8>>,
    pub(super) redirects: HashMap<String, String>,
    /// The `Authorization` that all but `/token` needs.
    pub(super) required: Option<String>,
    /// Each request, as `METHOD TARGET AUTHORIZATION BODY`. Only a short body is kept.
    pub(super) requests: Vec<String>,
}

pub(super) struct Registry {
    pub(super) host: String,
    contents: Arc<Mutex<Contents>>,
    _runtime: tokio::runtime::Runtime,
}

impl Registry {
    pub(super) fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let contents = Arc::<Mutex<Contents>>::default();
        let app = axum::Router::new()
            .fallback(answer)
            .with_state(contents.clone());
        let app = app.layer(axum::extract::DefaultBodyLimit::disable());
        runtime.spawn(async { axum::serve(listener, app).await });
        Self {
            host,
            contents,
            _runtime: runtime,
        }
    }

    /// One that `bay` takes for npm's.
    pub(super) fn npm_for(bay: &Bay) -> Self {
        let registry = Self::start();
        bay.write("home/.npmrc", format!("registry=http://{}/", registry.host));
        registry
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    /// Publishes `NAME@VERSION`, whose main file exports just that text, with these keys in its `package.json`.
    pub(super) fn library(&self, id: &str, keys: Value) {
        let mut exports = format!("exports.id = '{id}';");
        for kind in ["dependencies", "peerDependencies"] {
            for name in keys[kind]
                .as_object()
                .into_iter()
                .flat_map(|names| names.keys())
            {
                exports += &format!(
                    "Object.defineProperty(exports, '{name}', {{ get: () => require('{name}') }});"
                );
            }
        }
        self.package(id, keys, &[("package/index.js", exports.as_bytes())]);
    }

    /// Publishes a server. `tools` is a JavaScript object of functions, which may use `require`.
    pub(super) fn server(&self, id: &str, tools: &str, mut keys: Value) {
        let library = std::fs::read(repository().join("tests/fixtures/servers/stdio.mjs")).unwrap();
        let program = format!(
            "import {{ createRequire }} from 'node:module'; import {{ serve }} from './stdio.mjs';
             const require = createRequire(import.meta.url); serve({tools});"
        );
        keys["bin"] = "main.mjs".into();
        self.package(
            id,
            keys,
            &[
                ("package/stdio.mjs", &library),
                ("package/main.mjs", program.as_bytes()),
            ],
        );
    }

    pub(super) fn package(&self, id: &str, mut keys: Value, files: &[(&str, &[u8])]) {
        let (name, version) = id.rsplit_once('@').unwrap();
        (keys["name"], keys["version"]) = (name.into(), version.into());
        let description = keys.to_string();
        let tarball =
            tar_gz(&[&[("package/package.json", description.as_bytes())], files].concat());
        keys["dist"] = json!({
            "tarball": format!("http://{}/files/{id}.tgz", self.host),
            "integrity": format!("sha512-{}", BASE64.encode(&Sha512::digest(&tarball))),
        });

        let files = &mut self.contents().files;
        files.insert(format!("/files/{id}.tgz"), tarball);
        let listing = files
            .entry(format!("/{}", name.replace('/', "%2f")))
            .or_default();
        let mut versions = serde_json::from_slice(listing).unwrap_or(json!({ "name": name }));
        versions["versions"][version] = keys;
        versions["dist-tags"]["latest"] = version.into();
        *listing = versions.to_string().into();
    }

    /// The reference of the one OCI repository that tests use.
    pub(super) fn reference(&self, tag: &str) -> String {
        format!("oci://{}/tools/demo:{tag}", self.host)
    }

    /// Stores a blob, and gives its descriptor.
    pub(super) fn blob(&self, media_type: &str, bytes: &[u8]) -> Value {
        let digest = digest_of(bytes);
        self.contents()
            .files
            .insert(format!("/v2/tools/demo/blobs/{digest}"), bytes.to_vec());
        json!({ "mediaType": media_type, "digest": digest, "size": bytes.len() })
    }

    /// Stores a manifest under `tag`, and gives its digest.
    pub(super) fn manifest(&self, tag: &str, manifest: impl ToString) -> String {
        let bytes = manifest.to_string().into_bytes();
        let digest = digest_of(&bytes);
        for name in [tag, &digest] {
            self.contents()
                .files
                .insert(format!("/v2/tools/demo/manifests/{name}"), bytes.clone());
        }
        digest
    }

    pub(super) fn manifest_text(&self, tag: &str) -> String {
        String::from_utf8(self.contents().files[&format!("/v2/tools/demo/manifests/{tag}")].clone())
            .unwrap()
    }
}

pub(super) fn digest_of(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", HEXLOWER.encode(&Sha256::digest(bytes)))
}

/// The paths go in as they are, however wrong. One with ` -> ` in it is a symlink.
pub(super) fn tar_gz(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (mut path, content) in files.iter().copied() {
        let mut header = tar::Header::new_gnu();
        if let Some((link, target)) = path.split_once(" -> ") {
            header.set_entry_type(tar::EntryType::Symlink);
            header.set_link_name(target).unwrap();
            path = link;
        }
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

async fn answer(
    State(contents): State<Arc<Mutex<Contents>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let contents = &mut *contents.lock().unwrap();
    let header = |name: &str| {
        headers
            .get(name)
            .map_or("-", |value| value.to_str().unwrap())
    };
    let short_body = String::from_utf8_lossy(body.get(..200).unwrap_or(&body));
    contents.requests.push(format!(
        "{method} {uri} {} {short_body}",
        header("authorization")
    ));

    let path = uri.path();
    if path != "/token"
        && contents
            .required
            .as_ref()
            .is_some_and(|required| required != header("authorization"))
    {
        let challenge = format!(
            r#"Bearer realm="http://{}/token",service="tests""#,
            header("host")
        );
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    }
    if let Some(target) = contents.redirects.get(path) {
        return (
            StatusCode::TEMPORARY_REDIRECT,
            [("location", target.clone())],
        )
            .into_response();
    }
    if method == Method::POST && path.ends_with("/uploads/") {
        return (StatusCode::ACCEPTED, [("location", "../upload?state=1")]).into_response();
    }
    if method == Method::PUT {
        let (folder, _) = path.rsplit_once('/').unwrap();
        contents
            .files
            .insert(format!("{folder}/{}", digest_of(&body)), body.to_vec());
        contents.files.insert(path.to_owned(), body.to_vec());
        return StatusCode::CREATED.into_response();
    }
    match contents.files.get(path) {
        Some(bytes) => bytes.clone().into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
