//! What no grant may reach, whoever makes it.

use std::path::{Path, PathBuf};

use super::Grant;
use crate::base::name::Name;
use crate::base::paths::resolved;
use crate::base::places::Places;
use crate::base::secret::SecretSource;
use crate::config::OperatorFile;
use crate::model::FolderAccess;

/// The files and variables through which a tool could widen its own rights, or another's.
#[derive(Debug, Default)]
pub(crate) struct Protected {
    unreadable: Vec<Place>,
    unwritable: Vec<Place>,
    variables: Vec<String>,
}

#[derive(Debug)]
struct Place {
    what: &'static str,
    /// Where it is, with symlinks resolved.
    target: PathBuf,
    /// The folders that are looked in on the way there. Whoever can write in one can redirect the path.
    way: Vec<PathBuf>,
}

impl Place {
    fn new(what: &'static str, path: &Path) -> Self {
        let target = resolved(path);
        let mut way: Vec<PathBuf> = target.parent().into_iter().map(Path::to_owned).collect();
        if target != path {
            trace_links(path, &mut way);
        }
        Self { what, target, way }
    }

    fn overlaps(&self, root: &Path) -> bool {
        self.target.starts_with(root) || root.starts_with(&self.target)
    }

    fn passes_through(&self, root: &Path) -> bool {
        self.way.iter().any(|folder| folder.starts_with(root))
    }
}

/// Adds the folder of each symlink that `path` leads through.
fn trace_links(path: &Path, way: &mut Vec<PathBuf>) {
    const MAX_LINKS: usize = 64;
    for link in path.ancestors() {
        if let (Ok(target), Some(parent), true) =
            (link.read_link(), link.parent(), way.len() < MAX_LINKS)
        {
            way.push(resolved(parent));
            trace_links(&parent.join(target), way);
        }
    }
}

impl Protected {
    pub(crate) fn new<'a>(
        places: &Places,
        operator: &'a OperatorFile,
        grants: impl Iterator<Item = &'a Grant>,
    ) -> Self {
        let mut protected = Self::default();
        protected.unreadable.extend(
            places
                .private()
                .iter()
                .map(|(what, path)| Place::new(what, path)),
        );
        if cfg!(target_os = "linux") {
            protected.unreadable.push(Place::new(
                "the host's memory and environment",
                Path::new("/proc"),
            ));
        }
        protected
            .unwritable
            .push(Place::new("the manifests", &places.manifests));
        protected.unwritable.extend(
            operator
                .components
                .iter()
                .map(|path| Place::new("the components", path)),
        );

        let tokens = operator
            .principals
            .values()
            .filter_map(|entry| entry.token.as_ref());
        let secrets = grants
            .flat_map(|grant| grant.secrets.values())
            .map(|secret| &secret.from);
        for source in tokens.chain(secrets) {
            match source {
                SecretSource::Env(variable) => protected.variables.push(variable.clone()),
                SecretSource::File(path) => protected
                    .unreadable
                    .push(Place::new("a secret or a token", path)),
            }
        }
        protected
    }

    /// Refuses a folder that overlaps something protected. The reason names no host path.
    pub(crate) fn check_folder(
        &self,
        name: &Name,
        root: &Path,
        access: FolderAccess,
    ) -> Result<(), String> {
        let refuse = |harm: &str, place: &Place| {
            Err(format!(
                "the folder `{name}` would {harm} {}, which Toolbay must guard: grant a narrower one, or move them apart",
                place.what
            ))
        };
        if let Some(place) = self.unreadable.iter().find(|place| place.overlaps(root)) {
            return refuse("expose", place);
        }
        let mut places = self
            .unreadable
            .iter()
            .chain(&self.unwritable)
            .filter(|_| access == FolderAccess::Write);
        match places.find(|place| place.overlaps(root) || place.passes_through(root)) {
            Some(place) => refuse("let a tool change", place),
            None => Ok(()),
        }
    }

    /// Refuses a folder whose root a tool could swap for a symlink, since roots are opened by path for each call.
    pub(crate) fn check_root<'a>(
        name: &Name,
        given: &Path,
        writable_roots: impl IntoIterator<Item = (&'a Name, &'a Path)>,
    ) -> Result<(), String> {
        let place = Place::new("", given);
        match writable_roots
            .into_iter()
            .find(|(_, root)| place.passes_through(root))
        {
            Some((writer, _)) => Err(format!(
                "the folder `{name}` lies inside one that `{writer}` can write, so `{writer}` could replace it: \
                 grant both the same folder, or separate ones"
            )),
            None => Ok(()),
        }
    }

    pub(crate) fn check_variable(&self, variable: &str) -> Result<(), String> {
        // Windows does not tell case apart in variables' names.
        if self
            .variables
            .iter()
            .any(|secret| secret.eq_ignore_ascii_case(variable))
        {
            return Err(format!(
                "the variable `{variable}` holds a secret or a token, and cannot be granted"
            ));
        }
        Ok(())
    }
}
