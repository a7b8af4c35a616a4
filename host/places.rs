//! Where things live.

use std::fs::{self, DirBuilder};
use std::io::{self, Write as _};
use std::path::{Component, Path, PathBuf};

use etcetera::BaseStrategy as _;

use crate::error::{Error, ErrorKind, Problem};
use crate::name::Digest;
use crate::operator::OperatorFile;
use crate::principal::Principal;
use crate::text::shell_word;

/// The places that were asked for. Nothing is ever picked up from the working directory.
#[derive(Clone, Debug, Default)]
pub(crate) struct PlaceChoices {
    pub(crate) manifests: Option<PathBuf>,
    pub(crate) config: Option<PathBuf>,
    pub(crate) state: Option<PathBuf>,
    pub(crate) cache: Option<PathBuf>,
}

/// The places in use, all absolute.
#[derive(Clone, Debug)]
pub(crate) struct Places {
    pub(crate) manifests: PathBuf,
    /// The operator file, which need not exist unless it was asked for.
    pub(crate) config: Option<PathBuf>,
    pub(crate) state: PathBuf,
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
            states: base.state_dir().unwrap_or_else(|| base.data_dir()).join("toolbay/state"),
            cache: base.cache_dir().join("toolbay"),
        })
    }
}

impl Places {
    /// Settles the places, reading the operator file since it may name the manifests folder.
    pub(crate) fn settle(mut chosen: PlaceChoices) -> Result<Self, Error> {
        let paths = [&mut chosen.manifests, &mut chosen.config, &mut chosen.state, &mut chosen.cache];
        for path in paths.into_iter().flatten() {
            *path = absolute(path)?;
        }
        let user = UserFolders::find();
        let homeless = |flag: &str| {
            ErrorKind::Setup.because(format_args!("there is no home folder: give `--{flag} DIR`"))
        };

        let config = chosen.config.clone().or_else(|| Some(user.as_ref()?.config.clone()));
        let manifests = match &chosen.manifests {
            Some(manifests) => manifests.clone(),
            None => read_operator_file(config.as_deref(), chosen.config.is_some())
                .map_err(|problem| ErrorKind::Setup.because(problem))?
                .manifests
                .or_else(|| Some(user.as_ref()?.manifests.clone()))
                .ok_or_else(|| homeless("manifests"))?,
        };
        let state = match (&chosen.state, &user) {
            (Some(state), _) => state.clone(),
            (None, Some(user)) => {
                user.states.join(Digest::of(manifests.as_os_str().as_encoded_bytes()).short())
            }
            (None, None) => return Err(homeless("state")),
        };
        let cache = chosen.cache.clone().or_else(|| Some(user.as_ref()?.cache.clone()));
        Ok(Self { manifests, config, state, cache, chosen, user })
    }

    /// The operator file as it applies to this manifests folder.
    pub(crate) fn read_operator_file(&self) -> Result<OperatorFile, Problem> {
        let mut operator = read_operator_file(self.config.as_deref(), self.chosen.config.is_some())?;
        // The per-user file must not hand its grants to whatever folder a command is pointed at.
        let own_folder = operator.manifests.as_ref().or(self.user.as_ref().map(|user| &user.manifests));
        if self.chosen.config.is_none() && own_folder != Some(&self.manifests) {
            operator.plugins.clear();
        }
        Ok(operator)
    }

    /// Whether the manifests folder is the per-user one, which holds the bundled plugins.
    pub(crate) fn has_default_manifests(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.manifests == self.manifests)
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
        places.into_iter().filter_map(|(what, path)| Some((what, path?.clone()))).collect()
    }

    /// `toolbay WORDS`, with the flags that make it speak of these places.
    pub(crate) fn command(&self, words: &str) -> String {
        let PlaceChoices { manifests, config, state, cache } = &self.chosen;
        let flags = [("manifests", manifests), ("config", config), ("state", state), ("cache", cache)];
        flags.into_iter().fold(format!("toolbay {words}"), |command, (flag, path)| match path {
            Some(path) => format!("{command} --{flag} {}", shell_word(&path.to_string_lossy())),
            None => command,
        })
    }

    /// As [`Self::command`], but only the operator is shown the host's paths.
    pub(crate) fn command_for(&self, reader: &Principal, words: &str) -> String {
        if reader.is_operator() { self.command(words) } else { format!("toolbay {words}") }
    }
}

fn read_operator_file(file: Option<&Path>, required: bool) -> Result<OperatorFile, Problem> {
    match file {
        Some(file) if file.symlink_metadata().is_ok() => OperatorFile::read(file),
        Some(file) if required => OperatorFile::read(file).map_err(|problem| Problem {
            message: format!(
                "{}: create this operator file, or choose another with `--config FILE`",
                problem.message
            ),
            ..problem
        }),
        _ => Ok(OperatorFile::default()),
    }
}

/// `path` from the working directory, with `~` expanded and symlinks left alone.
pub(crate) fn absolute(path: &Path) -> Result<PathBuf, Error> {
    let base = if path.is_absolute() { Ok(PathBuf::new()) } else { std::env::current_dir() };
    let base = base
        .map_err(|error| ErrorKind::Setup.because(format_args!("the working directory is gone: {error}")))?;
    Ok(absolute_from(&base, path))
}

/// `path` from `base`, with `~` expanded and symlinks left alone.
pub(crate) fn absolute_from(base: &Path, path: &Path) -> PathBuf {
    let joined = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => base.join(path),
    };
    let mut tidy = PathBuf::new();
    for part in joined.components() {
        // Above a symlink lies its target's parent, which only the system can tell.
        if part == Component::ParentDir && tidy.file_name().is_some() && !tidy.is_symlink() {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

/// Makes a folder that only this user can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Puts `bytes` at `path` whole or not at all, for this user's eyes only.
pub(crate) fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// `path` with symlinks resolved, as far as it exists.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    })
}
