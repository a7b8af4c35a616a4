//! The console's files. They hold no data, so anyone may read them.

use axum::response::{IntoResponse as _, Response};
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};

use super::error::{ApiError, ApiErrorCode};
use super::route::ApiRequest;
use crate::base::text::excerpt;

/// The content security policy allows no inline code and nothing from other origins. It requires
/// Trusted Types and allows no policy for them, so the browser lets no string become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("console/", $name))),)*]
    };
}

/// Each file's name and content.
const FILES: &[(&str, &str)] = embed![
    "index.html",
    "icon.svg",
    "base.css",
    "views.css",
    "activity.js",
    "api.js",
    "approvals.js",
    "chart.js",
    "config.js",
    "dom.js",
    "form.js",
    "format.js",
    "log.js",
    "main.js",
    "oidc.js",
    "parts.js",
    "plugin.js",
    "plugins.js",
    "problems.js",
    "run.js",
    "sign-in.js",
    "store.js",
    "timeline.js",
    "tool.js",
    "tools.js",
];

pub(super) async fn get_console(_: ApiRequest) -> Result<Response, ApiError> {
    file("index.html")
}

pub(super) async fn get_console_file(request: ApiRequest) -> Result<Response, ApiError> {
    file(&request.path_parameter)
}

fn file(name: &str) -> Result<Response, ApiError> {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return Err(ApiErrorCode::NotFound
            .because(format_args!("the console has no file `{}`", excerpt(name))));
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
    ];
    Ok((headers, *content).into_response())
}
