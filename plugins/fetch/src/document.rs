//! From downloaded bytes to text that a model can read.

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::download::Download;
use crate::markdown;

/// How far a browser looks for a `<meta>` that names the encoding.
const HEAD_BYTES: usize = 1024;

#[derive(Debug, PartialEq)]
pub struct Document {
    pub title: Option<String>,
    pub text: String,
}

pub fn read(download: &Download, raw: bool) -> Result<Document, String> {
    let Download {
        url,
        content_type,
        body,
        ..
    } = download;
    let head = String::from_utf8_lossy(&body[..body.len().min(HEAD_BYTES)]).to_ascii_lowercase();
    let media_type = content_type.split(';').next().unwrap_or("").trim();
    let is_html = match media_type {
        "" => head.contains("<!doctype html") || head.contains("<html"),
        named => named == "text/html" || named == "application/xhtml+xml",
    };

    let in_meta = || {
        charset(&head)
            .filter(|_| is_html)
            .map(Encoding::output_encoding)
    };
    let encoding = charset(content_type)
        .or_else(in_meta)
        .unwrap_or_else(|| guess_encoding(body));
    let (text, ..) = encoding.decode(body);
    if media_type == "application/pdf" || text.chars().take(HEAD_BYTES).any(|c| c == '\0') {
        let kind = if media_type.is_empty() {
            "of unknown type"
        } else {
            media_type
        };
        return Err(format!("{url} is binary ({kind}), not text"));
    }
    if is_html && !raw {
        return markdown::convert(&text, url);
    }
    Ok(Document {
        title: None,
        text: text.into_owned(),
    })
}

/// The encoding after `charset=`, in a header or a tag.
fn charset(text: &str) -> Option<&'static Encoding> {
    let (_, rest) = text.split_once("charset=")?;
    let label = rest
        .trim_start_matches(['"', '\''])
        .split(['"', '\'', ';', ' ', '>', '/'])
        .next()?;
    Encoding::for_label_no_replacement(label.as_bytes())
}

fn guess_encoding(body: &[u8]) -> &'static Encoding {
    match str::from_utf8(body) {
        // An error with no length is a character split by the download's limit.
        Err(error) if error.error_len().is_some() => WINDOWS_1252,
        _ => UTF_8,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(content_type: &str, body: &[u8], raw: bool) -> Result<String, String> {
        let download = Download {
            url: "https://example.com".parse().unwrap(),
            content_type: content_type.into(),
            body: body.into(),
            is_cut: false,
        };
        read(&download, raw).map(|document| document.text)
    }

    #[test]
    fn type_and_encoding_are_declared_or_found() {
        let cases: [(_, &[u8], _); 7] = [
            (
                "text/html; charset=\"iso-8859-1\"",
                b"<b>caf\xe9</b>",
                "**café**",
            ),
            (
                "text/html",
                b"<meta charset=shift_jis><p>\x93\xfa\x96\x7b",
                "日本",
            ),
            ("", b"<!DOCTYPE html><h1>caf\xc3\xa9</h1>", "# café"),
            ("text/plain", b"caf\xe9 <b>", "café <b>"),
            ("text/plain", b"charset=koi8-r \xc3\xa9", "charset=koi8-r é"),
            ("text/plain", b"\xff\xfeh\0i\0", "hi"),
            ("application/json", b"{\"a_b\": 1}", "{\"a_b\": 1}"),
        ];
        for (content_type, body, expected) in cases {
            assert_eq!(text(content_type, body, false).unwrap(), expected);
        }
        assert_eq!(text("text/html", b"<b>a</b>", true).unwrap(), "<b>a</b>");
    }

    #[test]
    fn binary_is_named() {
        assert!(
            text("image/png", b"\x89PNG\0", false)
                .unwrap_err()
                .contains("binary (image/png)")
        );
    }
}
