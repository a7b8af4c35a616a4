//! Secrets that the operator types when granting, or that were imported from a client's file.
//!
//! A grant holds only the source of a secret, never its value. A typed value is therefore kept in a
//! private file in the state folder, which is deleted once no grant names it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{GrantPreview, Host};
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::name::Name;
use crate::base::origin::Origin;
use crate::base::paths::resolved;
use crate::base::paths::{create_private_folder, write_atomically};
use crate::base::secret::SecretSource;
use crate::catalog::{ResolvedPlugin, SnapshotInputs};
use crate::config::OperatorFile;
use crate::model::{GrantOptions, LogEntry, SecretGrant, Settings};

/// A secret that has yet to be typed, and the file that will keep it.
pub(crate) struct TypedSecret {
    name: String,
    file: PathBuf,
}

impl TypedSecret {
    /// The source for the grant to name.
    pub(crate) fn source(&self) -> SecretSource {
        SecretSource::File(self.file.clone())
    }

    /// Writes the value to its file, and reads it back as a call would, to refuse a value that no
    /// call could use.
    fn store(&self, value: &str) -> io::Result<()> {
        if let Some(folder) = self.file.parent() {
            create_private_folder(folder)?;
        }
        write_atomically(&self.file, value.as_bytes())?;
        self.source().read().map_err(io::Error::other)?;
        Ok(())
    }
}

impl Host {
    /// Chooses a file for the secret `name`. Nothing is written until the grant is accepted.
    pub(crate) fn typed_secret(&self, name: &str) -> TypedSecret {
        let file_name = uuid::Uuid::new_v4().simple().to_string();
        TypedSecret {
            name: name.to_owned(),
            file: self.secrets_folder().join(file_name),
        }
    }

    /// The file in which an imported secret waits for its plugin's grant. It is of no use for another origin.
    pub(super) fn held_secret_file(
        &self,
        plugin: &Name,
        secret: &Name,
        origin: &Origin,
    ) -> PathBuf {
        let origin = Digest::of(origin.to_string()).short();
        self.secrets_folder()
            .join(format!("{plugin}.{secret}.{origin}"))
    }

    /// The file for an imported variable of a local server.
    pub(super) fn held_variable_file(&self, server: &Name, variable: &str) -> PathBuf {
        let variable = Digest::of(variable).short();
        self.secrets_folder().join(format!("{server}.{variable}"))
    }

    /// Keeps the value of the imported secret `name` in `file`.
    pub(super) fn hold_secret(&self, file: &Path, name: &str, value: &str) -> Result<(), Error> {
        let secret = TypedSecret {
            name: name.to_owned(),
            file: file.to_owned(),
        };
        store_all(&[secret], |_| Ok(value.to_owned()))
    }

    /// `options`, with the imported value of each secret that has no other source.
    pub(super) fn with_held_secrets(
        &self,
        resolved: &ResolvedPlugin,
        options: &GrantOptions,
    ) -> GrantOptions {
        let mut options = options.clone();
        for (name, usage) in &resolved.plugin.request.capabilities.secrets {
            let earlier = resolved
                .grant
                .as_ref()
                .and_then(|grant| grant.secrets.get(name));
            let file = self.held_secret_file(&resolved.plugin.name, name, &usage.origin);
            if earlier.is_none_or(|earlier| earlier.origin != usage.origin) && file.exists() {
                let source = SecretSource::File(file).to_string();
                options.secrets.entry(name.to_string()).or_insert(source);
            }
        }
        options
    }

    /// Makes the previewed grant, once `read_value` has given the value of each secret by its name.
    /// If any step fails, none of the values stays on disk.
    pub(crate) fn accept_with_secrets(
        &self,
        preview: GrantPreview,
        secrets: &[TypedSecret],
        read_value: impl Fn(&str) -> io::Result<String>,
    ) -> Result<(), Error> {
        let result = store_all(secrets, read_value).and_then(|()| self.accept_grant(preview));
        if result.is_err() {
            for secret in secrets {
                // The failure may have come before this file was written.
                _ = fs::remove_file(&secret.file);
            }
        }
        result
    }

    /// Makes a change that may drop grants, and then deletes the typed secrets that it left unused.
    pub(super) fn change_grants(
        &self,
        entry: &LogEntry,
        mut change: impl FnMut(&mut Settings, &SnapshotInputs<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut unused = HashSet::new();
        self.0.reloader.change(entry, |settings, inputs| {
            let used_before = self.typed_secrets_in_use(settings, inputs.operator);
            change(settings, inputs)?;
            unused = &used_before - &self.typed_secrets_in_use(settings, inputs.operator);
            Ok(())
        })?;
        for file in unused {
            if let Err(error) = fs::remove_file(&file) {
                tracing::warn!(
                    "cannot delete the unused secret {}: {error}",
                    file.display()
                );
            }
        }
        Ok(())
    }

    /// The files of typed secrets that any grant names, whether or not its plugin is still there.
    fn typed_secrets_in_use(
        &self,
        settings: &Settings,
        operator: &OperatorFile,
    ) -> HashSet<PathBuf> {
        let in_state = settings
            .plugins
            .values()
            .filter_map(|plugin| plugin.grant.as_ref());
        let in_file = operator
            .plugins
            .values()
            .filter_map(|plugin| plugin.grant.as_ref());

        // The state may have been reached by another path when the secret was typed.
        let folder = resolved(&self.secrets_folder());
        let mut files = HashSet::new();
        let secrets = in_state
            .chain(in_file)
            .flat_map(|grant| grant.secrets.values());
        for source in secrets.flat_map(SecretGrant::sources) {
            if let SecretSource::File(file) = source
                && resolved(file).parent() == Some(&folder)
            {
                files.insert(resolved(file));
            }
        }
        files
    }

    fn secrets_folder(&self) -> PathBuf {
        self.places().state.join("secrets")
    }
}

fn store_all(
    secrets: &[TypedSecret],
    read_value: impl Fn(&str) -> io::Result<String>,
) -> Result<(), Error> {
    for secret in secrets {
        let name = &secret.name;
        read_value(name)
            .and_then(|value| secret.store(&value))
            .map_err(|error| {
                ErrorKind::Invalid.because(format_args!("cannot keep the secret `{name}`: {error}"))
            })?;
    }
    Ok(())
}
