//! Text files in the encodings that they come in, such that unchanged text keeps its bytes.

use std::path::Path;
use std::{fs, io};

use toolbay_sdk::Error;

use crate::paths;

/// An edit holds a few copies of its file, and they must fit in the default memory limit.
pub const MAX_FILE_BYTES: u64 = 32 << 20;

/// As in git, a NUL among this many leading characters makes a file binary.
const SNIFF_BYTES: usize = 8000;

const BOM: char = '\u{feff}';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8WithBom,
    Utf16Le,
    Utf16Be,
    /// Whatever is not Unicode. Each byte is one character, so every byte survives an edit.
    Latin1,
}

impl Encoding {
    /// The file's bytes, or the first character that this encoding lacks.
    pub fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        let marked = || format!("{BOM}{}", text.strip_prefix(BOM).unwrap_or(text));
        Ok(match self {
            Self::Utf8 => text.into(),
            Self::Utf8WithBom => marked().into(),
            Self::Utf16Le => marked().encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => marked().encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Self::Latin1 => {
                return text
                    .chars()
                    .map(|c| u8::try_from(c).map_err(|_| c))
                    .collect();
            }
        })
    }
}

pub struct TextFile {
    /// Without a byte order mark, and with the line ends that the file has.
    pub text: String,
    pub encoding: Encoding,
}

/// Why a path gives no text.
pub enum Unreadable {
    Io(io::Error),
    Folder,
    Special,
    Binary { bytes: u64 },
    TooLarge { bytes: u64 },
}

impl Unreadable {
    pub fn explain(self, path: &Path) -> Error {
        let what = match self {
            _ if path.as_os_str().is_empty() => {
                return Error::InvalidArguments("file_path is empty".into());
            }
            Self::Io(error) => return paths::explain(path, &error),
            Self::Folder => "a folder; list_files shows what it holds".into(),
            Self::Special => "a pipe, socket or device, not a file".into(),
            Self::Binary { bytes } => format!("a binary file of {bytes} bytes, not text"),
            Self::TooLarge { bytes } => {
                format!("too large: it has {bytes} bytes, and the limit is {MAX_FILE_BYTES}")
            }
        };
        format!("`{}` is {what}", path.display()).into()
    }
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, Unreadable> {
        // Before opening, since opening a pipe waits for a writer.
        let metadata = fs::metadata(path).map_err(Unreadable::Io)?;
        match metadata.len() {
            _ if metadata.is_dir() => Err(Unreadable::Folder),
            _ if !metadata.is_file() => Err(Unreadable::Special),
            bytes if bytes > MAX_FILE_BYTES => Err(Unreadable::TooLarge { bytes }),
            bytes => Self::decode(fs::read(path).map_err(Unreadable::Io)?)
                .ok_or(Unreadable::Binary { bytes }),
        }
    }

    fn decode(bytes: Vec<u8>) -> Option<Self> {
        let (text, encoding) = match bytes.as_slice() {
            [0xff, 0xfe, rest @ ..] => (decode_utf16(rest, u16::from_le_bytes)?, Encoding::Utf16Le),
            [0xfe, 0xff, rest @ ..] => (decode_utf16(rest, u16::from_be_bytes)?, Encoding::Utf16Be),
            other if looks_binary(other) => return None,
            _ => match String::from_utf8(bytes) {
                Ok(text) => match text.strip_prefix(BOM) {
                    Some(rest) => (rest.to_owned(), Encoding::Utf8WithBom),
                    None => (text, Encoding::Utf8),
                },
                Err(error) => (
                    error.into_bytes().into_iter().map(char::from).collect(),
                    Encoding::Latin1,
                ),
            },
        };
        (!looks_binary(text.as_bytes())).then_some(Self { text, encoding })
    }
}

fn looks_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(SNIFF_BYTES)].contains(&0)
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(unit))
        .collect::<Result<_, _>>()
        .ok()
}
