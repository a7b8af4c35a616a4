//! Gets the bytes at a URL. The host follows no redirect, so that it can check each hop.

use std::io::Read;

use toolbay_sdk::http::{Request, Response};
use toolbay_sdk::{Error, Result};
use url::{ParseError, Url};

const MAX_REDIRECTS: usize = 10;
const MAX_BODY_BYTES: usize = 5 << 20;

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
            .header("accept-encoding", "identity")
            .send()?;
        match (response.status(), response.header("location")) {
            (200..=299, _) => return read(url, response),
            (301..=303 | 307 | 308, Some(location)) => {
                url = checked(url.join(location))
                    .map_err(|why| format!("{url} redirects to `{location}`, which {why}"))?;
            }
            (status, _) => return Err(format!("{url} answered with status {status}").into()),
        }
    }
    Err(format!("`{address}` redirects more than {MAX_REDIRECTS} times").into())
}

fn parse(address: &str) -> Result<Url, String> {
    let parsed = match address.contains("://") {
        true => Url::parse(address),
        false => Url::parse(&format!("https://{}", address.trim())),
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
    if let Some(coding) = response.header("content-encoding")
        && !coding.eq_ignore_ascii_case("identity")
    {
        return Err(format!("{url} is compressed with {coding}, although asked not to be").into());
    }
    let content_type = response
        .header("content-type")
        .unwrap_or("")
        .to_ascii_lowercase();
    let mut body = Vec::new();
    let read = response
        .take(MAX_BODY_BYTES as u64 + 1)
        .read_to_end(&mut body);
    let is_cut = read.map_err(|error| format!("{url} broke off: {error}"))? > MAX_BODY_BYTES;
    body.truncate(MAX_BODY_BYTES);
    Ok(Download {
        url,
        content_type,
        body,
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
