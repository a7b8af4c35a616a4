//! Splits text into pages.

/// At least one page, each of at most `size` characters. A page ends with a line where that
/// leaves it at least half full.
pub fn split(mut text: &str, size: usize) -> Vec<&str> {
    let mut pages = Vec::new();
    while let Some((limit, _)) = text.char_indices().nth(size.max(1)) {
        let line_end = text[..limit].rfind('\n').filter(|&at| at >= limit / 2);
        let (page, rest) = text.split_at(line_end.map_or(limit, |at| at + 1));
        pages.push(page);
        text = rest;
    }
    pages.push(text);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_end_with_lines_where_they_can() {
        assert_eq!(split("", 4), [""]);
        assert_eq!(split("ab\ncd\nef", 4), ["ab\n", "cd\n", "ef"]);
        assert_eq!(split("\n日本語の文章", 4), ["\n日本語", "の文章"]);
    }

    #[test]
    fn no_size_loses_text_or_is_exceeded() {
        let text = "één\n\ntwee 😀 drie\nvier";
        for size in 1..30 {
            let pages = split(text, size);
            assert_eq!(pages.concat(), text);
            assert!(
                pages
                    .iter()
                    .all(|page| (1..=size).contains(&page.chars().count()))
            );
        }
    }
}
