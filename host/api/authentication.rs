//! Finding the principal behind a name or a bearer token.
//!
//! Principals and their tokens come from the operator file. While it names none, a server makes one
//! token for the operator and keeps it in the state folder, so that HTTP works without set-up.

use std::io::{self, Write as _};
use std::path::Path;

use subtle::ConstantTimeEq as _;
use uuid::Uuid;

use super::Host;
use super::errors::not_found;
use crate::base::digest::Digest;
use crate::base::error::{Error, ErrorKind};
use crate::base::secret::{Secret, SecretSource};
use crate::model::Principal;

const TOKEN_FILE: &str = "operator.token";

/// The bearer token that signs the operator in, while the operator file names no principals.
pub(crate) struct OperatorToken(Secret);

impl OperatorToken {
    pub(crate) fn expose(&self) -> &str {
        self.0.expose()
    }
}

impl Host {
    /// The principal of this name in the operator file, as it now stands.
    pub fn principal(&self, name: &str) -> Result<Principal, Error> {
        let operator = &self.snapshot().operator;
        let known = operator.principals.keys();
        operator
            .principal(name)
            .ok_or_else(|| not_found("principal in the operator file", name, known))
    }

    /// The principal in the operator file whose bearer token this is.
    ///
    /// The time that it takes tells nothing about any token.
    pub fn authenticate(&self, token: &str) -> Option<Principal> {
        let offered = Digest::of(token);
        let mut found = None;
        // Every token is compared, even after a match.
        for (known, principal) in &self.snapshot().tokens {
            if known.as_bytes().ct_eq(offered.as_bytes()).into() {
                found = Some(principal.clone());
            }
        }
        found
    }

    /// The operator, if `offered` is the operator's token and the operator file still names no principals.
    pub(crate) fn authenticate_operator(
        &self,
        token: &OperatorToken,
        offered: &str,
    ) -> Option<Principal> {
        let matches: bool = token.expose().as_bytes().ct_eq(offered.as_bytes()).into();
        (matches && !self.has_principals()).then(Principal::operator)
    }

    /// Reads the operator's token, or makes it. There is none if the operator file names principals.
    pub(crate) fn operator_token(&self) -> Result<Option<OperatorToken>, Error> {
        if self.has_principals() {
            return Ok(None);
        }
        let file = self.places().state.join(TOKEN_FILE);
        match read_or_make_token(&file) {
            Ok(token) => Ok(Some(OperatorToken(token))),
            Err(cause) => Err(ErrorKind::Setup.because(format_args!(
                "the operator token {} cannot be used: {cause}",
                file.display()
            ))),
        }
    }

    /// Whether any principal in the operator file has a token that could be read.
    pub(crate) fn has_principal_tokens(&self) -> bool {
        !self.snapshot().tokens.is_empty()
    }

    fn has_principals(&self) -> bool {
        !self.snapshot().operator.principals.is_empty()
    }
}

fn read_or_make_token(file: &Path) -> Result<Secret, String> {
    if !file.exists() {
        match make_token(file) {
            Ok(()) => {}
            // Another server on this state was quicker, and its token serves both.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            Err(error) => return Err(format!("{error}; choose another folder with `--state DIR`")),
        }
    }
    let token = if is_private(file) {
        SecretSource::File(file.to_owned()).read()
    } else {
        Err("other users can reach it".to_owned())
    };
    token.map_err(|cause| format!("{cause}; delete it, and a new one is made"))
}

fn make_token(file: &Path) -> io::Result<()> {
    // A temporary file is created with mode 0600, so no other user can ever read the token.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    writeln!(
        draft,
        "{}{}",
        Uuid::new_v4().simple(),
        Uuid::new_v4().simple()
    )?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    Ok(())
}

#[cfg(unix)]
fn is_private(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|metadata| std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 == 0)
}

#[cfg(not(unix))]
fn is_private(_: &Path) -> bool {
    true
}
