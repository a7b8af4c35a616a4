//! HTML to Markdown, without a page's furniture and with links that work from anywhere.

use htmd::element_handler::{HandlerResult, Handlers};
use htmd::node::Node;
use htmd::options::{BulletListMarker, Options};
use htmd::{Element, HtmlToMarkdown};
use url::Url;

use crate::document::Document;

const NOT_CONTENT: [&str; 9] = [
    "head", "iframe", "nav", "script", "select", "style", "svg", "template", "title",
];

/// The converter recurses, and the sandbox's stack is small.
const MAX_DEPTH: usize = 256;

pub fn convert(html: &str, url: &Url) -> Result<Document, String> {
    let failed = |why: &dyn std::fmt::Display| {
        format!("{url} cannot be made Markdown: {why}; set `raw` to read its HTML")
    };
    let tree = HtmlToMarkdown::builder()
        .scripting_enabled(false)
        .build()
        .html_to_tree(html);
    let tree = tree.map_err(|error| failed(&error))?;
    let root = tree.root();
    if is_deeper(&root, MAX_DEPTH) {
        return Err(failed(&"its elements nest too deeply"));
    }

    let first = |tag| root.find(|node| node.tag_name() == Some(tag));
    let title = first("title").and_then(|title| Some(one_line(&title.first_child()?.text()?)));
    let base = first("base").and_then(|base| url.join(&base.attr("href")?).ok());
    let base = base.unwrap_or_else(|| url.clone());
    let converter = HtmlToMarkdown::builder()
        .options(Options {
            bullet_list_marker: BulletListMarker::Dash,
            ul_bullet_spacing: 1,
            ol_number_spacing: 1,
            ..Options::default()
        })
        .skip_tags(NOT_CONTENT.into())
        .add_handler(
            vec!["a", "img"],
            move |handlers: &dyn Handlers, element: &Element| {
                Some(HandlerResult::from(link(handlers, element, &base)))
            },
        )
        .build();
    let text = converter.convert(&root).map_err(|error| failed(&error))?;
    Ok(Document { title, text })
}

fn is_deeper(node: &Node, depth: usize) -> bool {
    depth == 0
        || node
            .children()
            .iter()
            .any(|child| is_deeper(&child, depth - 1))
}

/// A link or image with an absolute address, or only its text where there is nothing to follow.
fn link(handlers: &dyn Handlers, element: &Element, base: &Url) -> String {
    let Element {
        node, tag, context, ..
    } = element;
    let (mark, text, target) = match *tag {
        "img" => {
            let alt = node
                .attr("alt")
                .map(|alt| alt.replace('[', "(").replace(']', ")"));
            ("!", alt.unwrap_or_default(), node.attr("src"))
        }
        _ => (
            "",
            handlers.walk_children_content(node, *context),
            node.attr("href"),
        ),
    };
    let target = target.filter(|target| !target.starts_with('#') && !context.literal);
    match target.and_then(|target| base.join(&target).ok()) {
        Some(url)
            if ["https", "http", "mailto"].contains(&url.scheme()) && !text.trim().is_empty() =>
        {
            let url = url.as_str().replace('(', "%28").replace(')', "%29");
            let space = |is_there| if is_there { " " } else { "" };
            let (before, after) = (space(text.starts_with(' ')), space(text.ends_with(' ')));
            format!("{before}{mark}[{}]({url}){after}", one_line(&text))
        }
        _ => text,
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(html: &str) -> Result<Document, String> {
        convert(html, &"https://example.com/docs/page".parse().unwrap())
    }

    #[test]
    fn content_is_kept_and_furniture_dropped() {
        let html =
            "<title> A\n page </title><style>p{}</style><nav>Menu</nav><script>run()</script>
            <h1>Head</h1><ul><li>one<li>two</ul><pre><code>if a &lt; <a href=b>b</a></code></pre>";
        let document = page(html).unwrap();
        assert_eq!(document.title.unwrap(), "A page");
        assert_eq!(
            document.text,
            "# Head\n\n- one\n- two\n\n```\nif a < b\n```"
        );
    }

    #[test]
    fn links_work_from_anywhere() {
        for (html, expected) in [
            (
                "<a href='../a(1)'>A</a>",
                "[A](https://example.com/a%281%29)",
            ),
            (
                "<base href=/v2/><a href=a>A </a>b",
                "[A](https://example.com/v2/a) b",
            ),
            (
                "<img src=i.png alt=Chart>",
                "![Chart](https://example.com/docs/i.png)",
            ),
            ("<img src='data:image/png;base64,AAAA' alt=Chart>", "Chart"),
            ("<a href='javascript:run()'>A</a> <a href=#top>B</a>", "A B"),
        ] {
            assert_eq!(page(html).unwrap().text, expected);
        }
    }

    #[test]
    fn deep_nesting_is_refused_with_a_remedy() {
        assert!(
            page(&"<div>".repeat(1000))
                .unwrap_err()
                .contains("set `raw`")
        );
    }
}
