//! A request that is refused before, or apart from, any call.

use std::fmt::Display;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;

use crate::base::error::{Error, ErrorKind};

/// A request that was refused. It has the shape of a failed call's result.
#[derive(Debug, Serialize, JsonSchema)]
pub(super) struct Failure {
    /// Always false.
    ok: bool,
    error: Cause,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(inline)]
struct Cause {
    code: Code,
    /// The cause and the remedy.
    message: String,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "FailureCode")]
pub(super) enum Code {
    BadRequest,
    Unauthenticated,
    PermissionDenied,
    ForeignHost,
    ForeignOrigin,
    NotFound,
    ToolNotFound,
    MethodNotAllowed,
    RequestTimeout,
    TooLarge,
    InvalidArguments,
    Busy,
    Internal,
    NotReady,
}

impl Code {
    pub(super) fn because(self, message: impl Display) -> Failure {
        Failure {
            ok: false,
            error: Cause {
                code: self,
                message: message.to_string(),
            },
        }
    }

    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::Unauthenticated => StatusCode::UNAUTHORIZED,
            Self::PermissionDenied | Self::ForeignHost | Self::ForeignOrigin => {
                StatusCode::FORBIDDEN
            }
            Self::NotFound | Self::ToolNotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InvalidArguments => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::NotReady => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The code nearest to a status that another library chose.
    pub(super) fn nearest(status: StatusCode) -> Self {
        let exact = [
            Self::PermissionDenied,
            Self::NotFound,
            Self::MethodNotAllowed,
            Self::TooLarge,
            Self::Busy,
        ];
        let general = if status.is_server_error() {
            Self::Internal
        } else {
            Self::BadRequest
        };
        exact
            .into_iter()
            .find(|code| code.status() == status)
            .unwrap_or(general)
    }
}

impl Failure {
    /// As `from`, where the name that was not found is a tool's.
    pub(super) fn about_tool(error: Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            Code::ToolNotFound.because(error)
        } else {
            error.into()
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Code::NotFound.because(error),
            ErrorKind::Refused => Code::PermissionDenied.because(error),
            ErrorKind::Invalid => Code::InvalidArguments.because(error),
            // These name the host's paths.
            ErrorKind::Setup | ErrorKind::State => {
                tracing::error!("{error}");
                Code::Internal.because(
                    "the host cannot use its state: the operator will find the cause in its output",
                )
            }
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = self.error.code;
        let advice = match code {
            Code::Unauthenticated => Some([(
                WWW_AUTHENTICATE,
                HeaderValue::from_static("Bearer realm=\"toolbay\""),
            )]),
            Code::Busy | Code::NotReady => Some([(RETRY_AFTER, HeaderValue::from_static("1"))]),
            _ => None,
        };
        (code.status(), advice, Json(self)).into_response()
    }
}
