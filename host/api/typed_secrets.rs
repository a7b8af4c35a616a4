//! Secrets that the operator types when granting.
//!
//! A grant holds only the source of a secret, never its value. A typed value is therefore kept in a
//! private file in the state folder, which is deleted once no grant names it.

use std::collections::HashSet;
use std::path::PathBuf;
use std::{fs, io};

use super::{GrantPreview, Host};
use crate::base::error::{Error, ErrorKind};
use crate::base::paths::{create_private_folder, write_atomically};
use crate::base::secret::SecretSource;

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

    /// Makes the previewed grant, once `read_value` has given the value of each secret by its name.
    /// If any step fails, none of the values stays on disk.
    pub(crate) fn accept_with_secrets(
        &self,
        preview: GrantPreview,
        secrets: &[TypedSecret],
        read_value: impl Fn(&str) -> io::Result<String>,
    ) -> Result<(), Error> {
        let result = store_all(secrets, read_value)
            .and_then(|()| self.with_secret_cleanup(|| self.accept_grant(preview)));
        if result.is_err() {
            for secret in secrets {
                // The failure may have come before this file was written.
                _ = fs::remove_file(&secret.file);
            }
        }
        result
    }

    /// Makes a change to the grants, and then deletes the typed secrets that it left unused.
    pub(crate) fn with_secret_cleanup<T>(
        &self,
        change: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let used_before = self.typed_secrets_in_use();
        let result = change()?;
        for file in used_before.difference(&self.typed_secrets_in_use()) {
            if let Err(error) = fs::remove_file(file) {
                tracing::warn!(
                    "cannot delete the unused secret {}: {error}",
                    file.display()
                );
            }
        }
        Ok(result)
    }

    /// The files of typed secrets that a grant names, in the state or in the operator file.
    fn typed_secrets_in_use(&self) -> HashSet<PathBuf> {
        let snapshot = self.snapshot();
        let on_record = snapshot
            .plugins
            .values()
            .filter_map(|plugin| plugin.grant.as_ref());
        let in_operator_file = snapshot
            .operator
            .plugins
            .values()
            .filter_map(|plugin| plugin.grant.as_ref());

        let folder = self.secrets_folder();
        let mut files = HashSet::new();
        for grant in on_record.chain(in_operator_file) {
            for secret in grant.secrets.values() {
                if let SecretSource::File(file) = &secret.from
                    && file.parent() == Some(&folder)
                {
                    files.insert(file.clone());
                }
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
