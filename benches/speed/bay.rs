//! Folders to measure a host on.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use toolbay::{Host, HostBuilder};

const BINARY: &str = env!("CARGO_BIN_EXE_toolbay");

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file that `benches/run` provides. Its absence is said aloud.
pub(crate) fn peer(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("TOOLBAY_BENCH_PEERS").map(|folder| Path::new(&folder).join(name));
    if path.is_none() {
        println!("({name} is left out: `benches/run` provides it)");
    }
    path
}

/// `add` in each language that is at hand.
pub(crate) fn guests() -> Vec<(&'static str, PathBuf)> {
    let built = ["javascript", "python"]
        .map(|language| Some((language, peer(&format!("{language}.wasm"))?)));
    [("rust", in_repository("manifests/add.wasm"))]
        .into_iter()
        .chain(built.into_iter().flatten())
        .collect()
}

pub(crate) struct Bay(TempDir);

impl Bay {
    /// The bundled manifest of `add`, with this component.
    pub(crate) fn with_add(component: &Path) -> Self {
        let bay = Self(TempDir::new().unwrap());
        fs::create_dir(bay.path("manifests")).unwrap();
        fs::write(bay.path("toolbay.yaml"), "{}").unwrap();
        let manifest = fs::read_to_string(in_repository("manifests/add.yaml")).unwrap();
        bay.add("add", &manifest, &fs::read(component).unwrap());
        bay
    }

    pub(crate) fn new() -> Self {
        Self::with_add(&in_repository("manifests/add.wasm"))
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn add(&self, name: &str, manifest: &str, component: &[u8]) {
        fs::write(self.path(&format!("manifests/{name}.wasm")), component).unwrap();
        fs::write(self.path(&format!("manifests/{name}.yaml")), manifest).unwrap();
    }

    /// Fills the cache.
    pub(crate) fn warm(self) -> Self {
        let output = self.command(&["check", "--compile"]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        self
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(arguments)
            .env("TOOLBAY_MANIFESTS", self.path("manifests"))
            .env("TOOLBAY_CONFIG", self.path("toolbay.yaml"))
            .env("TOOLBAY_STATE", self.path("state"))
            .env("TOOLBAY_CACHE", cache())
            .stderr(Stdio::null());
        command
    }

    pub(crate) fn builder(&self) -> HostBuilder {
        let builder = Host::builder()
            .manifests(self.path("manifests"))
            .config(self.path("toolbay.yaml"));
        builder
            .state(self.path("state"))
            .cache(cache())
            .compiler(BINARY)
    }
}

fn cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench-cache")
}
