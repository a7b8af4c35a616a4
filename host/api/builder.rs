//! Setting a host up: settling its places, opening its store, and starting its background threads.

use std::path::PathBuf;
use std::sync::Arc;

use super::background::BackgroundTasks;
use super::reloader::{ReloadOptions, Reloader};
use super::semantic_search::SemanticSearch;
use super::{Host, HostInner};
use crate::backend::Sandbox;
use crate::base::database_url::DatabaseUrl;
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::absolute;
use crate::base::places::{PlaceChoices, Places};
use crate::catalog::{Catalog, Thoroughness};
use crate::config::{OperatorFile, resolve_places};
use crate::executor::Executor;
use crate::model::{BoundFolders, Sharing};
use crate::store;

/// The choices made before a [`Host`] opens.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct HostBuilder {
    places: PlaceChoices,
    folders: BoundFolders,
    script_folders: Vec<PathBuf>,
    watch: bool,
    starts_quickly: bool,
    compiler: Option<PathBuf>,
    defer: Option<bool>,
    sharing: Sharing,
}

impl HostBuilder {
    /// The folder of manifests and components.
    pub fn manifests(mut self, folder: impl Into<PathBuf>) -> Self {
        self.places.manifests = Some(folder.into());
        self
    }

    /// The operator file, which must then exist.
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.places.config = Some(file.into());
        self
    }

    /// The folder of the state database, or a `postgres://` address. Hosts that share it share switches, grants and statistics.
    pub fn state(mut self, folder: impl Into<PathBuf>) -> Self {
        let state = folder.into();
        self.places.database = DatabaseUrl::in_place_of(&state);
        self.places.state = self.places.database.is_none().then_some(state);
        self
    }

    /// The folder for compiled code. Whoever can write to it can run native code in this process.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.places.cache = Some(folder.into());
        self
    }

    /// Binds the granted folder `name` to `path`, for this host alone.
    ///
    /// It applies to every grant of that name that has no path. Written `PLUGIN.NAME`, it also replaces one.
    pub fn folder(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.folders.insert(name.into(), path.into());
        self
    }

    /// Follows changes to the files, keeps the last good version of each, and compiles ahead of the first call.
    pub fn watch(self, watch: bool) -> Self {
        Self { watch, ..self }
    }

    /// The `toolbay` program, of this version, to inspect and compile components in a child process.
    ///
    /// Without it that is done in this process, where time and memory cannot be bounded.
    pub fn compiler(self, program: impl Into<PathBuf>) -> Self {
        Self {
            compiler: Some(program.into()),
            ..self
        }
    }

    /// Overrides every tool's `deferred`.
    pub(crate) fn defer(self, defer: Option<bool>) -> Self {
        Self { defer, ..self }
    }

    /// Puts off looking at each file of an npm package until its tools are called, as a watching host does.
    pub(crate) fn start_quickly(self) -> Self {
        Self {
            starts_quickly: true,
            ..self
        }
    }

    /// Lets a manifest name a script in one of these folders, which have their symlinks resolved.
    pub(crate) fn script_folders(self, script_folders: Vec<PathBuf>) -> Self {
        Self {
            script_folders,
            ..self
        }
    }

    /// Says that one principal will make every call, so that no share is kept for others.
    pub(crate) fn single_caller(self) -> Self {
        Self {
            sharing: Sharing::Nobody,
            ..self
        }
    }

    /// The places that the host would use.
    pub(crate) fn places(&self) -> Result<Places, Error> {
        resolve_places(self.places.clone())
    }

    /// Reads the manifests and opens the state. A broken manifest is one of the [`Host::problems`], and no error.
    ///
    /// The host's background work runs on the calling Tokio runtime, which needs its time and I/O drivers.
    /// On Unix, the process ignores `SIGXFSZ` from then on.
    pub async fn open(self) -> Result<Host, Error> {
        #[cfg(unix)]
        survive_file_size_limit();
        let opened = tokio::task::spawn_blocking(move || self.open_blocking()).await;
        opened.unwrap_or_else(|error| Err(ErrorKind::Setup.because(error)))
    }

    fn open_blocking(mut self) -> Result<Host, Error> {
        let places = self.places()?;
        let operator =
            OperatorFile::load(&places).map_err(|problem| ErrorKind::Setup.because(problem))?;
        if places.has_default_manifests() {
            crate::install::bundled::install(&places.manifests);
        }
        if !places.manifests.is_dir() {
            return Err(ErrorKind::Setup.because(format_args!(
                "the manifests folder {} does not exist: create it, or choose another with `--manifests DIR`",
                places.manifests.display()
            )));
        }
        for path in self.folders.values_mut() {
            *path = absolute(path)?;
            if !path.is_dir() {
                return Err(
                    ErrorKind::Setup.because(format_args!("{} is not a folder", path.display()))
                );
            }
        }

        let store = store::open(&places)?;
        places.remember_state()?;
        let sandbox = Sandbox::new(
            places.cache.as_deref(),
            self.compiler,
            &operator.host,
            self.sharing,
        )?;
        let (catalog, wakes) = Catalog::new();
        #[cfg(feature = "otlp")]
        let (exporter, tracer) = crate::net::Exporter::from_environment().unzip();
        #[cfg(not(feature = "otlp"))]
        let tracer = None;
        let executor = Arc::new(Executor::new(
            places,
            catalog,
            store,
            &operator.host,
            self.sharing,
            tracer,
        ));
        let options = ReloadOptions {
            sandbox: sandbox.clone(),
            folders: self.folders,
            script_folders: self.script_folders,
            defer: self.defer,
            watch: self.watch,
        };
        let first_scan = if self.watch || self.starts_quickly {
            Thoroughness::Quick
        } else {
            Thoroughness::Full
        };
        let reloader = Arc::new(Reloader::new(
            executor.clone(),
            operator,
            options,
            first_scan,
        )?);
        let semantic_search = SemanticSearch::new(&executor);
        let background = BackgroundTasks::start(&executor, &reloader, &semantic_search, wakes)?;
        Ok(Host(Arc::new(HostInner {
            executor,
            reloader,
            sandbox,
            semantic_search,
            #[cfg(feature = "http")]
            signing_keys: Arc::default(),
            #[cfg(feature = "http")]
            code_flow: super::oidc::CodeFlow::default(),
            _background_tasks: background,
            #[cfg(feature = "otlp")]
            _exporter: exporter,
        })))
    }
}

/// Under `ulimit -f`, a write past the limit kills the process, and any guest with a folder can make one.
/// With a handler for the signal, the write fails instead.
#[cfg(unix)]
fn survive_file_size_limit() {
    use tokio::signal::unix::{SignalKind, signal};
    // Tokio never removes a handler, so nothing has to listen.
    if let Err(error) = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw())) {
        tracing::warn!("a write past the limit on a file's size would end this process: {error}");
    }
}
