//! Read a web page as Markdown.

mod body;
mod document;
mod download;
mod markdown;
mod pages;

use serde::Serialize;
use toolbay_sdk::{Error, Output, Result, tool};

const DEFAULT_PAGE_SIZE: usize = 20_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    /// After any redirects.
    url: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    content: &'a str,
    page: usize,
    total_pages: usize,
}

/// Read a web page as Markdown, or any other text at a URL as it is. A long one comes in pages.
#[tool(read_only, concurrency_safe, search_hints = ["web", "http", "download", "browse", "website"])]
fn fetch(
    /// An https:// or http:// address.
    url: &str,
    /// Which page to give, counting from 1.
    #[schemars(range(min = 1))]
    page: Option<usize>,
    /// The most characters in a page; 20000 if left out.
    #[schemars(range(min = 100, max = 500_000))]
    page_size: Option<usize>,
    /// Give HTML as it is.
    #[serde(default)]
    raw: bool,
) -> Result<Output> {
    let download = download::get(url)?;
    let document = document::read(&download, raw)?;
    let pages = pages::split(&document.text, page_size.unwrap_or(DEFAULT_PAGE_SIZE));
    let page = page.unwrap_or(1).max(1);
    let total_pages = pages.len();
    let content = pages.get(page - 1).ok_or_else(|| {
        Error::InvalidArguments(format!(
            "there is no page {page}: the last is {total_pages}"
        ))
    })?;

    let url = download.url.as_str();
    let mut output = Output::new(Page {
        url,
        title: document.title,
        content,
        page,
        total_pages,
    })?;
    if page < total_pages {
        output.messages.push(format!(
            "Page {page} of {total_pages}; go on with page {}.",
            page + 1
        ));
    }
    if download.is_cut {
        output.messages.push(format!(
            "Only the first {} bytes were downloaded.",
            download.body.len()
        ));
    }
    Ok(output)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_manifest_is_true_to_the_source() {
        checks::assert_manifest_matches_tools("manifests/fetch.yaml");
    }
}
