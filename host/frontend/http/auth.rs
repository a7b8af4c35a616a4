//! Who a request is from.

use std::io::{self, Write as _};
use std::path::Path;

use http::HeaderMap;
use http::header::AUTHORIZATION;
use subtle::ConstantTimeEq as _;
use uuid::Uuid;

use super::failure::{Code, Failure};
use crate::api::Host;
use crate::base::error::{Error, ErrorKind};
use crate::base::secret::{Secret, SecretSource};
use crate::model::Principal;

const TOKEN_FILE: &str = "operator.token";

pub(super) struct Auth {
    /// `None` if principals were configured at the start: removing them all must not open a door.
    operator_token: Option<Secret>,
    admits_anonymous: bool,
}

impl Auth {
    pub(super) fn new(host: &Host, admits_anonymous: bool) -> Result<Self, Error> {
        let snapshot = host.snapshot();
        if !snapshot.operator.principals.is_empty() {
            if snapshot.tokens.is_empty() && !admits_anonymous {
                tracing::warn!(
                    "nobody can sign in: give a principal in the operator file a `token`"
                );
            }
            return Ok(Self {
                operator_token: None,
                admits_anonymous,
            });
        }
        let file = host.places().state.join(TOKEN_FILE);
        let token = read_or_make_token(&file).map_err(|cause| {
            ErrorKind::Setup.because(format_args!(
                "the operator token {} cannot be used: {cause}",
                file.display()
            ))
        })?;
        Ok(Self {
            operator_token: Some(token),
            admits_anonymous,
        })
    }

    pub(super) fn operator_token(&self) -> Option<&Secret> {
        self.operator_token.as_ref()
    }

    pub(super) fn caller(&self, host: &Host, headers: &HeaderMap) -> Result<Principal, Failure> {
        let Some(header) = headers.get(AUTHORIZATION) else {
            let missing =
                || Code::Unauthenticated.because("send a token, as `Authorization: Bearer TOKEN`");
            return self
                .admits_anonymous
                .then(Principal::anonymous)
                .ok_or_else(missing);
        };
        let token = match str::from_utf8(header.as_bytes())
            .ok()
            .and_then(|header| header.split_once(' '))
        {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
            _ => {
                return Err(Code::Unauthenticated
                    .because("write the `Authorization` header as `Bearer TOKEN`"));
            }
        };
        let is_operator = self.operator_token.as_ref().is_some_and(|known| {
            bool::from(known.expose().as_bytes().ct_eq(token.as_bytes()))
                && host.snapshot().operator.principals.is_empty()
        });
        if is_operator {
            return Ok(Principal::operator());
        }
        let unknown =
            || Code::Unauthenticated.because("this token is not known: ask the operator for one");
        host.authenticate(token).ok_or_else(unknown)
    }
}

fn read_or_make_token(file: &Path) -> Result<Secret, String> {
    if !file.exists() {
        match make_token(file) {
            // Another server on this state was quicker, and its token serves both.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            made => {
                made.map_err(|error| format!("{error}; choose another folder with `--state DIR`"))?
            }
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
    // A temporary file is born with mode 0600.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    writeln!(
        draft,
        "{}{}",
        Uuid::new_v4().simple(),
        Uuid::new_v4().simple()
    )?;
    draft.as_file().sync_all()?;
    draft
        .persist_noclobber(file)
        .map(drop)
        .map_err(|error| error.error)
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
