//! Making a grant from what is asked and what the operator chose.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{FolderGrant, Grant, PluginRequest, SecretGrant};
use crate::base::digest::Digest;
use crate::base::name::Name;
use crate::base::origin::OriginPattern;
use crate::base::paths::absolute;
use crate::base::secret::SecretSource;
use crate::base::text::{excerpt, quoted_list};
use crate::model::FolderAccess;

/// The operator's choices in granting a plugin what it asks for.
///
/// Paths, mounts, secrets and a pin stay as in the plugin's last grant, unless given anew. Nothing else does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GrantOptions {
    folders: BTreeMap<String, PathBuf>,
    secrets: BTreeMap<String, String>,
    http: Vec<String>,
    read_only: bool,
    pin: bool,
}

impl GrantOptions {
    /// All that the manifest asks for.
    pub fn new() -> Self {
        Self::default()
    }

    /// The path of the folder that the manifest calls `name`.
    pub fn folder(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.folders.insert(name.into(), path.into());
        self
    }

    /// Where the secret `name` is kept: `env:VARIABLE` or `file:PATH`.
    pub fn secret(mut self, name: impl Into<String>, source: impl Into<String>) -> Self {
        self.secrets.insert(name.into(), source.into());
        self
    }

    /// Grants the origins given this way, in place of all that are asked for.
    pub fn http(mut self, origin: impl Into<String>) -> Self {
        self.http.push(origin.into());
        self
    }

    /// Grants folders only for reading.
    pub fn read_only(self) -> Self {
        Self {
            read_only: true,
            ..self
        }
    }

    /// Ties the grant to the component's digest.
    pub fn pin(self) -> Self {
        Self { pin: true, ..self }
    }

    /// The grant for `request`, which the plugin at `manifest` makes.
    pub(crate) fn grant(
        &self,
        request: &PluginRequest,
        manifest: &str,
        digest: Option<Digest>,
        last: Option<&Grant>,
    ) -> Result<Grant, String> {
        let asked = &request.capabilities;
        check_names(
            "folder",
            self.folders.keys(),
            &asked.folders.keys().collect::<Vec<_>>(),
        )?;
        check_names(
            "secret",
            self.secrets.keys(),
            &asked.secrets.keys().collect::<Vec<_>>(),
        )?;
        let last = last.filter(|last| last.belongs_to(manifest));

        let mut grant = Grant {
            http: self.origins(&asked.http)?,
            env: asked.env.clone(),
            dependencies: request.dependencies.clone(),
            sha256: digest.filter(|_| self.pin || last.is_some_and(|last| last.sha256.is_some())),
            manifest: Some(manifest.to_owned()),
            asked: Some(request.clone()),
            ..Grant::default()
        };
        for (name, access) in &asked.folders {
            let last = last.and_then(|last| last.folders.get(name));
            let path = self
                .folders
                .get(&**name)
                .map(|path| existing_folder(path))
                .transpose()?;
            let folder = FolderGrant {
                path: path.or_else(|| last?.path.clone()),
                access: if self.read_only {
                    FolderAccess::Read
                } else {
                    *access
                },
                mount: last.and_then(|last| last.mount.clone()),
            };
            grant.folders.insert(name.clone(), folder);
        }
        for (name, usage) in &asked.secrets {
            let last = last.and_then(|last| last.source_for(name, usage));
            let from = match (self.secrets.get(&**name), last) {
                (Some(source), _) => {
                    source_of(source).map_err(|error| format!("the secret `{name}`: {error}"))?
                }
                (None, Some(last)) => last.clone(),
                (None, None) => {
                    return Err(format!(
                        "it asks for the secret `{name}`: add `--secret {name}=env:VARIABLE`, \
                         `--secret {name}=file:PATH`, or `--secret {name}=-` to type it"
                    ));
                }
            };
            let (origin, header, query) = (
                usage.origin.clone(),
                usage.header.clone(),
                usage.query.clone(),
            );
            grant.secrets.insert(
                name.clone(),
                SecretGrant {
                    from,
                    origin,
                    header,
                    prefix: None,
                    query,
                },
            );
        }
        Ok(grant)
    }

    fn origins(&self, asked: &[OriginPattern]) -> Result<Vec<OriginPattern>, String> {
        if self.http.is_empty() {
            return Ok(asked.to_vec());
        }
        let chosen = self.http.iter().map(|text| {
            let pattern = text.parse()?;
            if !asked.iter().any(|asked| asked.includes(&pattern)) {
                return Err(format!(
                    "its manifest does not ask for {pattern} under `capabilities.http`"
                ));
            }
            Ok(pattern)
        });
        chosen.collect()
    }
}

fn check_names<'a>(
    what: &str,
    mut given: impl Iterator<Item = &'a String>,
    asked: &[&Name],
) -> Result<(), String> {
    match given.find(|name| !asked.iter().any(|asked| ***asked == ***name)) {
        Some(_) if asked.is_empty() => Err(format!("it asks for no {what}")),
        Some(name) => Err(format!(
            "it asks for no {what} `{}`, only {}",
            excerpt(name),
            quoted_list(asked)
        )),
        None => Ok(()),
    }
}

fn existing_folder(path: &Path) -> Result<PathBuf, String> {
    let path = absolute(path).map_err(|error| error.to_string())?;
    match (path.is_dir(), path.to_str()) {
        (true, Some(_)) => Ok(path),
        (true, None) => Err(format!(
            "the path {} is not Unicode: rename the folder",
            path.display()
        )),
        (false, _) => Err(format!(
            "{} is not a folder: create it, or give another",
            path.display()
        )),
    }
}

fn source_of(text: &str) -> Result<SecretSource, String> {
    match text.parse()? {
        SecretSource::File(path) => absolute(&path)
            .map(SecretSource::File)
            .map_err(|error| error.to_string()),
        source @ SecretSource::Env(_) => Ok(source),
    }
}
