//! A host's folders in a temporary place, and ways to drive it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use toolbay::{Call, CallError, Host, HostBuilder};

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_toolbay");

/// Generous, since it bounds only a test that is failing anyway.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(10);

pub(crate) fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The built component of a test guest or a bundled plugin.
pub(crate) fn component(name: &str) -> PathBuf {
    let folders = ["tests/fixtures/components", "manifests"];
    let paths = folders.map(|folder| repository().join(folder).join(format!("{name}.wasm")));
    paths.into_iter().find(|path| path.exists()).unwrap()
}

/// One cache for all tests, so that each guest is compiled once.
pub(crate) fn shared_cache() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache")
}

/// A home folder with `manifests/`, `state/` and an empty `toolbay.yaml`.
pub(crate) struct Bay {
    _home: TempDir,
    root: PathBuf,
}

impl Bay {
    pub(crate) fn new() -> Self {
        let home = TempDir::new().unwrap();
        let bay = Self {
            root: home.path().canonicalize().unwrap(),
            _home: home,
        };
        fs::create_dir(bay.path("manifests")).unwrap();
        bay.operator("");
        bay
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Writes a file whole, with the folders above it.
    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let (path, draft) = (
            self.path(relative),
            tempfile::NamedTempFile::new_in(&self.root).unwrap(),
        );
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        draft.persist(&path).unwrap();
        path
    }

    pub(crate) fn operator(&self, yaml: &str) -> &Self {
        self.write("toolbay.yaml", yaml);
        self
    }

    /// Adds `STEM.yaml`, and the guest's component as `STEM.wasm`.
    pub(crate) fn plugin(&self, stem: &str, guest: &str, yaml: &str) -> &Self {
        self.write(
            &format!("manifests/{stem}.wasm"),
            fs::read(component(guest)).unwrap(),
        );
        self.write(&format!("manifests/{stem}.yaml"), yaml);
        self
    }

    pub(crate) fn bundled(&self, name: &str) -> &Self {
        let manifest = fs::read_to_string(component(name).with_extension("yaml")).unwrap();
        self.plugin(name, name, &manifest)
    }

    /// The state, as another program would open it.
    pub(crate) fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/state.db")).unwrap()
    }

    pub(crate) fn builder(&self) -> HostBuilder {
        Host::builder()
            .manifests(self.path("manifests"))
            .config(self.path("toolbay.yaml"))
            .state(self.path("state"))
            .cache(shared_cache())
            .compiler(BINARY)
    }

    /// A host in this process that follows the files, with its plugins loaded.
    pub(crate) async fn host(&self) -> Host {
        let host = self.builder().watch(true).open().await.unwrap();
        host.loaded().await;
        host
    }

    /// The binary, on these folders.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command
            .args(args)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .env("HOME", self.path("home"));
        for variable in [
            "XDG_CONFIG_HOME",
            "XDG_DATA_HOME",
            "XDG_STATE_HOME",
            "XDG_CACHE_HOME",
            "DOCKER_CONFIG",
            "NPM_CONFIG_REGISTRY",
            "NPM_CONFIG_USERCONFIG",
            "npm_config_registry",
            "npm_config_userconfig",
        ] {
            command.env_remove(variable);
        }
        command
            .env("TOOLBAY_MANIFESTS", self.path("manifests"))
            .env("TOOLBAY_CONFIG", self.path("toolbay.yaml"))
            .env("TOOLBAY_STATE", self.path("state"))
            .env("TOOLBAY_CACHE", shared_cache());
        command
    }

    /// Runs a command line that has no quoting in it.
    pub(crate) fn sh(&self, line: &str) -> Ran {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }
}

/// A finished process.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "{text}: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text}: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn gives(self) -> Value {
        self.exits(0).json()["output"].take()
    }

    #[track_caller]
    pub(crate) fn fails_with(self, code: &str) -> Self {
        assert_eq!(self.json()["error"]["code"], code, "{self:#?}");
        self.exits(1)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Calls a tool as the operator, for its value.
pub(crate) async fn call(host: &Host, name: &str, arguments: Value) -> Result<Value, CallError> {
    host.call(Call::new(name, arguments))
        .await
        .outcome
        .map(|output| output.data)
}

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(POLL).await;
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(POLL);
    }
}
