//! The error of a request that is refused before any call, or that is not a call.
//!
//! A call that fails is answered with its own result instead.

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
#[schemars(rename = "Failure")]
pub(super) struct ApiError {
    /// Always false.
    ok: bool,
    error: ErrorBody,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(inline)]
struct ErrorBody {
    code: ApiErrorCode,
    /// The cause and the remedy.
    message: String,
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[schemars(rename = "FailureCode")]
pub(super) enum ApiErrorCode {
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
    Conflict,
}

impl ApiErrorCode {
    /// An error with this code. The message gives the cause and the remedy.
    pub(super) fn because(self, message: impl Display) -> ApiError {
        ApiError {
            ok: false,
            error: ErrorBody {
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
            Self::Conflict => StatusCode::CONFLICT,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InvalidArguments => StatusCode::UNPROCESSABLE_ENTITY,
            Self::Busy => StatusCode::TOO_MANY_REQUESTS,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Self::NotReady => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// The code that fits a status which the MCP service chose.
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

impl ApiError {
    /// Like `from`, for a route whose name is a tool's, so that "not found" becomes `TOOL_NOT_FOUND`.
    pub(super) fn about_tool(error: Error) -> Self {
        if error.kind() == ErrorKind::NotFound {
            ApiErrorCode::ToolNotFound.because(error)
        } else {
            error.into()
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => ApiErrorCode::NotFound.because(error),
            ErrorKind::Refused => ApiErrorCode::PermissionDenied.because(error),
            ErrorKind::Invalid => ApiErrorCode::InvalidArguments.because(error),
            ErrorKind::Conflict => ApiErrorCode::Conflict.because(error),
            ErrorKind::Unavailable => ApiErrorCode::NotReady
                .because("the host's state cannot be reached: try again later"),
            // The messages of these errors name the host's paths, so only the operator sees them.
            ErrorKind::Setup | ErrorKind::State => {
                tracing::error!("{error}");
                ApiErrorCode::Internal.because(
                    "the host cannot use its state: the operator will find the cause in its output",
                )
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let code = self.error.code;
        let headers = match code {
            ApiErrorCode::Unauthenticated => Some([(
                WWW_AUTHENTICATE,
                HeaderValue::from_static("Bearer realm=\"toolbay\""),
            )]),
            ApiErrorCode::Busy | ApiErrorCode::NotReady => {
                Some([(RETRY_AFTER, HeaderValue::from_static("1"))])
            }
            _ => None,
        };
        (code.status(), headers, Json(self)).into_response()
    }
}
