//! `Authorization` headers for registries.

use data_encoding::BASE64;
use http::HeaderValue;

pub(super) fn basic_credentials(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64.encode(format!("{user}:{password}").as_bytes())
    )
}

/// A header's value that no log line shows.
pub(super) fn secret_header(value: &str) -> Result<HeaderValue, String> {
    let mut header = HeaderValue::from_str(value)
        .map_err(|_| "the registry's credentials hold a control character")?;
    header.set_sensitive(true);
    Ok(header)
}
