//! Where things live.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy as _;

use crate::base::database_url::DatabaseUrl;
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::{absolute, resolved};
use crate::base::state_folders::StateFolders;
use crate::base::text::shell_word;

/// The places that were asked for. Nothing is ever picked up from the working directory.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlaceChoices {
    pub(crate) manifests: Option<PathBuf>,
    pub(crate) config: Option<PathBuf>,
    pub(crate) state: Option<PathBuf>,
    /// The database that was given in place of a state folder, or what is wrong with its address.
    pub(crate) database: Option<Result<DatabaseUrl, String>>,
    pub(crate) cache: Option<PathBuf>,
}

/// The places in use, all absolute.
#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub(crate) manifests: PathBuf,
    /// The operator file, which need not exist unless it was asked for.
    pub(crate) config: Option<PathBuf>,
    /// With a database, this holds only what belongs to this machine, such as the operator's token.
    pub(crate) state: PathBuf,
    pub(crate) database: Option<DatabaseUrl>,
    pub(crate) cache: Option<PathBuf>,
    chosen: PlaceChoices,
    user: Option<UserFolders>,
}

#[derive(Clone, Debug)]
struct UserFolders {
    config: PathBuf,
    manifests: PathBuf,
    states: PathBuf,
    cache: PathBuf,
}

impl UserFolders {
    fn find() -> Option<Self> {
        let base = etcetera::choose_base_strategy().ok()?;
        Some(Self {
            config: base.config_dir().join("toolbay/toolbay.yaml"),
            manifests: base.data_dir().join("toolbay/manifests"),
            states: base
                .state_dir()
                .unwrap_or_else(|| base.data_dir())
                .join("toolbay/state"),
            cache: base.cache_dir().join("toolbay"),
        })
    }
}

impl Places {
    /// Fills in the places that were not chosen.
    ///
    /// The operator file may name the manifests folder. `manifests_in_config` reads that key, given
    /// the file and whether it must exist.
    pub(crate) fn resolve(
        mut chosen: PlaceChoices,
        manifests_in_config: impl FnOnce(Option<&Path>, bool) -> Result<Option<PathBuf>, Error>,
    ) -> Result<Self, Error> {
        let paths = [
            &mut chosen.manifests,
            &mut chosen.config,
            &mut chosen.state,
            &mut chosen.cache,
        ];
        for path in paths.into_iter().flatten() {
            *path = absolute(path)?;
        }
        let database = chosen
            .database
            .clone()
            .transpose()
            .map_err(|cause| ErrorKind::Setup.because(cause))?;
        let user = UserFolders::find();
        let homeless = |flag: &str| {
            ErrorKind::Setup.because(format_args!("there is no home folder: give `--{flag} DIR`"))
        };

        let config = chosen
            .config
            .clone()
            .or_else(|| Some(user.as_ref()?.config.clone()));
        let manifests = match &chosen.manifests {
            Some(manifests) => manifests.clone(),
            None => manifests_in_config(config.as_deref(), chosen.config.is_some())?
                .or_else(|| Some(user.as_ref()?.manifests.clone()))
                .ok_or_else(|| homeless("manifests"))?,
        };
        let state = match (&chosen.state, &user) {
            (Some(state), _) => state.clone(),
            (None, Some(user)) => StateFolders(&user.states).find(&manifests)?,
            (None, None) if database.is_some() => {
                return Err(ErrorKind::Setup
                    .because("there is no home folder for this machine's own files: set `HOME`"));
            }
            (None, None) => return Err(homeless("state")),
        };
        let cache = chosen
            .cache
            .clone()
            .or_else(|| Some(user.as_ref()?.cache.clone()));
        Ok(Self {
            manifests,
            config,
            state,
            database,
            cache,
            chosen,
            user,
        })
    }

    /// Records that the manifests folder has this state, so that every path to that folder finds it.
    ///
    /// The state must exist. One that was chosen by name is not recorded.
    pub(crate) fn remember_state(&self) -> Result<(), Error> {
        match &self.user {
            Some(user) if self.chosen.state.is_none() => {
                StateFolders(&user.states).link(&self.manifests, &self.state)
            }
            _ => Ok(()),
        }
    }

    /// Whether `path` leads to the manifests folder, through symlinks or not.
    pub(crate) fn is_manifests_folder(&self, path: &Path) -> bool {
        path == self.manifests || resolved(path) == resolved(&self.manifests)
    }

    /// Whether the manifests folder is the per-user one, which holds the bundled plugins.
    pub(crate) fn has_default_manifests(&self) -> bool {
        self.user
            .as_ref()
            .is_some_and(|user| self.is_manifests_folder(&user.manifests))
    }

    /// The host's own files, with what to call each. Other hosts of this user keep theirs in the per-user folders.
    pub(crate) fn private(&self) -> Vec<(&'static str, PathBuf)> {
        let user = self.user.as_ref();
        let places = [
            ("the state", Some(&self.state)),
            ("the compiled code", self.cache.as_ref()),
            ("the operator file", self.config.as_ref()),
            ("the per-user state", user.map(|user| &user.states)),
            ("the per-user compiled code", user.map(|user| &user.cache)),
            ("the per-user operator file", user.map(|user| &user.config)),
        ];
        places
            .into_iter()
            .filter_map(|(what, path)| Some((what, path?.clone())))
            .collect()
    }

    /// `toolbay WORDS`, with the flags that make it speak of these places.
    pub(crate) fn command(&self, words: &str) -> String {
        let mut command = format!("toolbay {words}");
        for word in self.flags() {
            command.push(' ');
            command += &shell_word(&word);
        }
        command
    }

    /// As [`Self::command`], for a reader who may not know the paths.
    pub(crate) fn command_with_placeholders(&self, words: &str) -> String {
        let chosen = &self.chosen;
        let flags = [
            (" --manifests DIR", chosen.manifests.is_some()),
            (" --config FILE", chosen.config.is_some()),
            (" --state DIR", chosen.state.is_some()),
            (" --state URL", self.database.is_some()),
        ];
        let needed = flags.iter().filter(|(_, is_chosen)| *is_chosen);
        let flags: String = needed.map(|(flag, _)| *flag).collect();
        format!("toolbay {words}{flags}")
    }

    /// The flags that choose these places, each followed by its value. A database's password is left out.
    pub(crate) fn flags(&self) -> Vec<String> {
        let shown = |path: &Option<PathBuf>| Some(path.as_ref()?.to_string_lossy().into_owned());
        let database = self.database.as_ref().map(ToString::to_string);
        let flags = [
            ("--manifests", shown(&self.chosen.manifests)),
            ("--config", shown(&self.chosen.config)),
            ("--state", database.or(shown(&self.chosen.state))),
            ("--cache", shown(&self.chosen.cache)),
        ];
        let chosen = flags
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        chosen.flatten().collect()
    }

    /// The database or the folder that holds the state, for messages.
    pub(crate) fn state_name(&self) -> String {
        match &self.database {
            Some(url) => url.to_string(),
            None => self.state.display().to_string(),
        }
    }

    /// Whether the operator file was asked for by name, and so must exist.
    pub(crate) fn is_config_chosen(&self) -> bool {
        self.chosen.config.is_some()
    }
}
