//! Gets the bytes at a URL. The host follows no redirect, so that it can check each hop.

use toolbay_sdk::http::{Request, Response};
use toolbay_sdk::{Error, Result, context};
use url::{ParseError, Url};

use crate::body::Body;

const MAX_REDIRECTS: usize = 10;

/// A successful response.
pub struct Download {
    pub url: Url,
    /// The header's value, in lower case; empty if there was none.
    pub content_type: String,
    pub body: Vec<u8>,
    pub is_cut: bool,
}

pub fn get(address: &str) -> Result<Download> {
    let mut url = parse(address).map_err(Error::InvalidArguments)?;
    for _ in 0..=MAX_REDIRECTS {
        let response = Request::get(url.as_str())
            .header(
                "user-agent",
                concat!("toolbay-fetch/", env!("CARGO_PKG_VERSION")),
            )
            .header("accept", "text/markdown, text/html;q=0.9, */*;q=0.8")
            .header("accept-encoding", "gzip")
            .send()?;
        let status = response.status();
        if (200..300).contains(&status) {
            return read(url, response);
        }
        let is_redirect = matches!(status, 301..=303 | 307 | 308);
        let Some(location) = response.header("location").filter(|_| is_redirect) else {
            return Err(format!("{url} answered with status {status}").into());
        };
        url = checked(url.join(location))
            .map_err(|why| format!("{url} redirects to `{location}`, which {why}"))?;
    }
    Err(format!("`{address}` redirects more than {MAX_REDIRECTS} times").into())
}

fn parse(address: &str) -> Result<Url, String> {
    let parsed = if address.contains("://") {
        Url::parse(address)
    } else {
        Url::parse(&format!("https://{}", address.trim()))
    };
    checked(parsed).map_err(|why| format!("`{address}` {why}"))
}

fn checked(parsed: Result<Url, ParseError>) -> Result<Url, String> {
    let url = parsed.map_err(|error| format!("is not a URL: {error}"))?;
    if !["https", "http"].contains(&url.scheme()) {
        return Err("is not an https:// or http:// address".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("holds a user name or password".into());
    }
    Ok(url)
}

fn read(url: Url, response: Response) -> Result<Download> {
    let header = |name| response.header(name).unwrap_or("").to_ascii_lowercase();
    let content_type = header("content-type");
    let body = match header("content-encoding").trim() {
        "" | "identity" => Body::plain(response),
        "gzip" | "x-gzip" => Body::gzip(response, context().transfer_limit),
        other => Err(format!(
            "is compressed with {other}, and only gzip can be read"
        )),
    };
    let Body { bytes, is_cut } = body.map_err(|why| format!("{url} {why}"))?;
    Ok(Download {
        url,
        content_type,
        body: bytes,
        is_cut,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_completed_or_refused() {
        assert_eq!(
            parse(" example.com:8/a b").unwrap().as_str(),
            "https://example.com:8/a%20b"
        );
        assert_eq!(
            parse("HTTP://bücher.example").unwrap().as_str(),
            "http://xn--bcher-kva.example/"
        );
        for (address, expected) in [
            ("", "is not a URL"),
            ("file:///notes.txt", "is not an https://"),
            ("https://me:secret@example.com", "user name or password"),
        ] {
            assert!(parse(address).unwrap_err().contains(expected), "{address}");
        }
    }
}
