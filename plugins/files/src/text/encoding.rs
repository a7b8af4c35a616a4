//! Between a file's bytes and text, such that text which an edit leaves alone keeps its bytes.

use std::borrow::Cow;

use simdutf8::basic::from_utf8;

pub const BYTE_ORDER_MARK: char = '\u{feff}';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8WithMark,
    Utf16Le,
    Utf16Be,
    /// Whatever is not Unicode. Each byte is one character, so every byte survives an edit.
    Latin1,
}

impl Encoding {
    /// The encoding that a file's byte order mark names, and the length of that mark.
    pub fn from_mark(head: &[u8]) -> (Self, usize) {
        match head {
            [0xef, 0xbb, 0xbf, ..] => (Self::Utf8WithMark, 3),
            [0xff, 0xfe, ..] => (Self::Utf16Le, 2),
            [0xfe, 0xff, ..] => (Self::Utf16Be, 2),
            _ => (Self::Utf8, 0),
        }
    }

    pub fn is_utf16(self) -> bool {
        matches!(self, Self::Utf16Le | Self::Utf16Be)
    }

    /// The text, and the encoding that gave it, which is Latin-1 if the bytes are not UTF-8 after all.
    pub fn decode(self, bytes: &[u8]) -> (Cow<'_, str>, Self) {
        if self.is_utf16() {
            let units: Vec<_> = self.utf16_units(bytes).collect();
            return (String::from_utf16_lossy(&units).into(), self);
        }
        match from_utf8(bytes) {
            Ok(text) => (text.into(), self),
            Err(_) => (
                bytes.iter().copied().map(char::from).collect(),
                Self::Latin1,
            ),
        }
    }

    /// As [`Self::decode`], but only the bytes that are not UTF-8 are taken for Latin-1.
    pub fn decode_mixed(self, bytes: &[u8]) -> (Cow<'_, str>, Self) {
        if self.is_utf16() {
            return self.decode(bytes);
        }
        if let Ok(text) = from_utf8(bytes) {
            return (text.into(), self);
        }
        let mut text = String::new();
        for chunk in bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().copied().map(char::from));
        }
        (text.into(), Self::Latin1)
    }

    /// The file's bytes, or the first character that this encoding lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let marked = || {
            let unmarked = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
            format!("{BYTE_ORDER_MARK}{unmarked}")
        };
        match self {
            Self::Utf8 => Ok(text.into()),
            Self::Utf8WithMark => Ok(marked().into()),
            Self::Utf16Le => Ok(marked().encode_utf16().flat_map(u16::to_le_bytes).collect()),
            Self::Utf16Be => Ok(marked().encode_utf16().flat_map(u16::to_be_bytes).collect()),
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).or(Err(c))).collect(),
        }
    }

    /// How many of `bytes` can be decoded now, when the last character may go on in later ones.
    pub fn whole_len(self, bytes: &[u8]) -> usize {
        const HIGH_SURROGATES: std::ops::Range<u16> = 0xd800..0xdc00;
        const FIRST_UTF8_LEAD_BYTE: u8 = 0xc0;
        if self.is_utf16() {
            let even_len = bytes.len() / 2 * 2;
            return match self.utf16_units(bytes).next_back() {
                Some(last) if HIGH_SURROGATES.contains(&last) => even_len - 2,
                _ => even_len,
            };
        }
        let mut last_three = bytes.len().saturating_sub(3)..bytes.len();
        let last_lead = last_three.rfind(|&at| bytes[at] >= FIRST_UTF8_LEAD_BYTE);
        last_lead.unwrap_or(bytes.len())
    }

    fn utf16_units(self, bytes: &[u8]) -> impl DoubleEndedIterator<Item = u16> {
        let (pairs, _odd_byte) = bytes.as_chunks();
        pairs.iter().map(move |&pair| match self {
            Self::Utf16Be => u16::from_be_bytes(pair),
            _ => u16::from_le_bytes(pair),
        })
    }
}
