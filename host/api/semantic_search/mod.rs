//! Keeping the operator's search model loaded, and every tool embedded, on a thread of its own.
//!
//! The thread runs only while there is something to catch up with. A search waits a moment for it, and
//! otherwise goes by words alone. So no search fails, and no call waits, because of the model.

mod download;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Host;
use crate::base::error::{Error, ErrorKind, Problem};
use crate::catalog::{Embeddings, SemanticIndex, SentenceModel, Snapshot, ToolSet};
use crate::config::ModelSource;
use crate::executor::Executor;

/// Searches wait until the work has gone on for this long. That is enough for a model that is in the cache.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long after a failure the model is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(60);
/// The folder of the cache that holds models and vectors.
const CACHE_FOLDER: &str = "models";

/// What a search gets: an index, none if no model is named, or the reason why it must do without.
pub(super) type Readiness = Result<Option<Arc<SemanticIndex>>, String>;

pub(super) struct SemanticSearch {
    /// Weak, so that the work ends with the host.
    executor: Weak<Executor>,
    state: Mutex<State>,
    work_ended: Condvar,
}

#[derive(Default)]
struct State {
    work: Option<Work>,
    last: Option<Attempt>,
    /// The model of the last attempt, if it was loaded. The thread takes this while it works.
    loaded: Option<(ModelSource, Embeddings)>,
}

struct Work {
    started: Instant,
    /// What the thread is doing, as in "loading the search model".
    activity: String,
}

/// How the work for one model and one set of tools has ended.
struct Attempt {
    source: ModelSource,
    tools: ToolSet,
    ended: Instant,
    outcome: Result<Arc<SemanticIndex>, String>,
}

impl Attempt {
    /// Whether another attempt for `snapshot` would be of no use just now.
    fn holds_for(&self, snapshot: &Snapshot) -> bool {
        snapshot.operator.search.model.as_ref() == Some(&self.source)
            && match self.outcome {
                Ok(_) => self.tools == snapshot.tool_set(),
                Err(_) => self.ended.elapsed() < RETRY_AFTER,
            }
    }
}

impl SemanticSearch {
    pub(super) fn new(executor: &Arc<Executor>) -> Arc<Self> {
        Arc::new(Self {
            executor: Arc::downgrade(executor),
            state: Mutex::default(),
            work_ended: Condvar::new(),
        })
    }

    /// Starts the work for the current catalogue, if any is needed.
    pub(super) fn catch_up(self: &Arc<Self>) {
        if let Some(executor) = self.executor.upgrade() {
            self.start_work(&mut self.state.lock(), &executor.catalog.current());
        }
    }

    /// Gives the current catalogue and its index. With `patience`, it waits only until the work has taken that long.
    fn wait(
        self: &Arc<Self>,
        executor: &Executor,
        patience: Option<Duration>,
    ) -> (Arc<Snapshot>, Readiness) {
        let mut state = self.state.lock();
        let asked = Instant::now();
        loop {
            let snapshot = executor.catalog.current();
            self.start_work(&mut state, &snapshot);
            let last = state.last.as_ref().filter(|last| last.holds_for(&snapshot));
            if let Some(last) = last {
                return (snapshot, last.outcome.clone().map(Some));
            }
            let (Some(work), Some(_)) = (&state.work, &snapshot.operator.search.model) else {
                return (snapshot, Ok(None));
            };
            let Some(patience) = patience else {
                self.work_ended.wait(&mut state);
                continue;
            };
            let deadline = work.started.min(asked) + patience;
            if Instant::now() >= deadline {
                return (
                    snapshot,
                    Err(format!("the host is still {}", work.activity)),
                );
            }
            self.work_ended.wait_until(&mut state, deadline);
        }
    }

    fn start_work(self: &Arc<Self>, state: &mut MutexGuard<'_, State>, snapshot: &Arc<Snapshot>) {
        let is_settled = state
            .last
            .as_ref()
            .is_some_and(|last| last.holds_for(snapshot));
        if is_settled || state.work.is_some() {
            return;
        }
        let Some(source) = snapshot.operator.search.model.clone() else {
            **state = State::default();
            return;
        };
        let loaded = state.loaded.take().filter(|(known, _)| *known == source);
        let (search, snapshot) = (self.clone(), snapshot.clone());
        let work = move || search.work(source, loaded.map(|(_, model)| model), &snapshot);
        match thread::Builder::new()
            .name("toolbay-search".to_owned())
            .spawn(work)
        {
            Ok(_) => {
                state.work = Some(Work {
                    started: Instant::now(),
                    activity: "loading the search model".to_owned(),
                });
            }
            Err(error) => tracing::warn!("cannot start a thread for the search model: {error}"),
        }
    }

    fn work(&self, source: ModelSource, mut embeddings: Option<Embeddings>, snapshot: &Snapshot) {
        let build = AssertUnwindSafe(|| {
            let embeddings = match &mut embeddings {
                Some(embeddings) => embeddings,
                None => embeddings.insert(self.load(&source)?),
            };
            SemanticIndex::new(snapshot, embeddings, |left| {
                self.report(format!("embedding the tools, with {left} texts to go"))
            })
        });
        // The library takes the sizes in a model's files on trust.
        let built =
            catch_unwind(build).unwrap_or_else(|_| Err("its files do not fit together".to_owned()));
        let outcome = built
            .map(Arc::new)
            .map_err(|cause| format!("the search model {source} cannot be used: {cause}"));

        let mut state = self.state.lock();
        let earlier_failure = state
            .last
            .as_ref()
            .and_then(|last| last.outcome.as_ref().err());
        if let Err(failure) = &outcome
            && earlier_failure != Some(failure)
            && self.executor.strong_count() > 0
        {
            tracing::warn!("{}", by_words_alone(failure));
        }
        *state = State {
            work: None,
            loaded: embeddings
                .filter(|_| outcome.is_ok())
                .map(|model| (source.clone(), model)),
            last: Some(Attempt {
                source,
                tools: snapshot.tool_set(),
                ended: Instant::now(),
                outcome,
            }),
        };
        self.work_ended.notify_all();
    }

    fn load(&self, source: &ModelSource) -> Result<Embeddings, String> {
        let cache = self
            .executor
            .upgrade()
            .and_then(|executor| executor.places.cache.clone());
        let models = cache.map(|cache| cache.join(CACHE_FOLDER));
        let folder = match source {
            ModelSource::Folder(folder) => folder.clone(),
            ModelSource::Hub {
                repository,
                revision,
            } => {
                let models = models
                    .as_ref()
                    .ok_or("there is no cache to keep it in: give `--cache DIR`")?;
                self.report("downloading the search model".to_owned())?;
                download::fetch(repository, revision, models)?
            }
        };
        self.report("loading the search model".to_owned())?;
        Ok(Embeddings::new(
            SentenceModel::load(&folder)?,
            models.as_deref(),
        ))
    }

    /// Notes what the thread is doing. It fails once the host has closed.
    fn report(&self, activity: String) -> Result<(), String> {
        if let Some(work) = &mut self.state.lock().work {
            work.activity = activity;
        }
        match self.executor.strong_count() {
            0 => Err("the host has closed".to_owned()),
            _ => Ok(()),
        }
    }
}

fn by_words_alone(cause: &str) -> String {
    format!("search goes by words alone, since {cause}")
}

impl Host {
    /// Waits until the operator file's `search.model`, if it names one, is loaded and has embedded every tool.
    ///
    /// Searching works without this, but goes by words alone while that work takes long. It also does after an error.
    pub async fn prepare_search(&self) -> Result<(), Error> {
        self.loaded().await;
        let host = self.clone();
        let wait = move || host.0.semantic_search.wait(&host.0.executor, None).1;
        let waited = tokio::task::spawn_blocking(wait).await;
        let readiness = waited.unwrap_or_else(|error| Err(error.to_string()));
        readiness
            .map(drop)
            .map_err(|cause| ErrorKind::Setup.because(cause))
    }

    /// The catalogue to search, with its index of meanings. It may block for some seconds.
    pub(super) fn searchable(&self) -> (Arc<Snapshot>, Readiness) {
        self.0
            .semantic_search
            .wait(&self.0.executor, Some(PATIENCE))
    }

    /// What the search model's thread is doing, if it is at work.
    pub(crate) fn search_activity(&self) -> Option<String> {
        let state = self.0.semantic_search.state.lock();
        state.work.as_ref().map(|work| work.activity.clone())
    }

    /// Why the search model was last found to be unusable, if it was.
    pub(super) fn search_problem(&self) -> Option<Problem> {
        let state = self.0.semantic_search.state.lock();
        let last = state.last.as_ref()?;
        let is_named = self.snapshot().operator.search.model.as_ref() == Some(&last.source);
        let cause = last.outcome.as_ref().err().filter(|_| is_named)?;
        Some(Problem::warning(
            self.places().config.as_ref()?,
            by_words_alone(cause),
        ))
    }
}
