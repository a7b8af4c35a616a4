//! Why the database could not be used.

use std::error::Error as _;

use deadpool_postgres::PoolError;
use tokio_postgres::error::Severity;

use crate::base::database_url::DatabaseUrl;
use crate::base::error::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub(super) enum PostgresError {
    #[error("{}", describe(.0))]
    Sql(#[from] tokio_postgres::Error),
    #[error("it holds damaged data ({0}): restore it from a backup")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Unsuitable(&'static str),
    /// It cannot be reached, or does not answer, for this reason.
    #[error("{0}")]
    Away(String),
    /// The database works, and a rule of the store forbids the operation.
    #[error(transparent)]
    Refused(#[from] Error),
}

impl PostgresError {
    /// Whether it is the connection that failed, and not what was asked over it.
    pub(super) fn is_outage(&self) -> bool {
        match self {
            Self::Away(_) => true,
            Self::Sql(error) => match error.as_db_error() {
                Some(refusal) => matches!(
                    refusal.parsed_severity(),
                    Some(Severity::Fatal | Severity::Panic)
                ),
                None => {
                    error.is_closed()
                        || error
                            .source()
                            .is_some_and(|cause| cause.is::<std::io::Error>())
                }
            },
            Self::Json(_) | Self::Unsuitable(_) | Self::Refused(_) => false,
        }
    }

    /// The error for the host's user, which names the database without its password.
    pub(super) fn explain(self, url: &DatabaseUrl) -> Error {
        match self {
            Self::Refused(refusal) => refusal,
            _ if self.is_outage() => ErrorKind::Unavailable
                .because(format_args!("cannot reach the state at {url}: {self}")),
            _ => ErrorKind::State.because(format_args!("cannot use the state at {url}: {self}")),
        }
    }
}

impl From<PoolError> for PostgresError {
    fn from(error: PoolError) -> Self {
        Self::Away(match error {
            PoolError::Backend(error) => describe(&error),
            other => other.to_string(),
        })
    }
}

/// The server's own words, without the details, which may quote stored values.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
