//! Text files in the encodings that they come in.
//!
//! A change reads its file whole, as a [`TextFile`], so that the text it does not touch keeps its
//! bytes. Reading and searching use a [`TextReader`], which takes a file of any size.

mod encoding;
mod reader;

use std::path::Path;
use std::{fs, io};

use toolbay_sdk::Error;

use self::encoding::BYTE_ORDER_MARK;
pub use self::encoding::Encoding;
pub use self::reader::TextReader;
use crate::paths;

/// An edit holds a few copies of its file, and they must fit in the default memory limit.
pub const MAX_EDITED_BYTES: u64 = 32 << 20;

/// As in git, a NUL among this many leading bytes makes a file binary.
const SNIFF_BYTES: usize = 8000;

/// The whole text of a file.
pub struct TextFile {
    /// Without a byte order mark, and with the line ends that the file has.
    pub text: String,
    pub encoding: Encoding,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self, Unreadable> {
        let size = file_size(path)?;
        if size > MAX_EDITED_BYTES {
            return Err(Unreadable::TooLarge { size });
        }
        let bytes = fs::read(path)?;
        let (marked, _) = Encoding::from_mark(&bytes);
        let (text, encoding) = marked.decode(&bytes);
        // Decoding replaces what is malformed, and saving that would damage the file.
        let is_damaged = encoding.is_utf16() && encoding.encode(&text).as_ref() != Ok(&bytes);
        if is_damaged || looks_binary(&text) {
            return Err(Unreadable::Binary { size });
        }
        Ok(Self {
            text: text
                .strip_prefix(BYTE_ORDER_MARK)
                .unwrap_or(&text)
                .to_owned(),
            encoding,
        })
    }
}

/// Why a path gives no text.
#[derive(Debug)]
pub enum Unreadable {
    Io(io::Error),
    Folder,
    Special,
    Binary { size: u64 },
    TooLarge { size: u64 },
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Unreadable {
    pub fn explain(self, path: &Path) -> Error {
        let what = match self {
            Self::Io(error) => return paths::explain(path, &error),
            Self::Folder => "a folder; list_files shows what it holds".into(),
            Self::Special => "a pipe, socket or device, not a file".into(),
            Self::Binary { size } => format!("a binary file of {size} bytes, not text"),
            Self::TooLarge { size } => {
                format!(
                    "too large to edit: it has {size} bytes, and the limit is {MAX_EDITED_BYTES}"
                )
            }
        };
        format!("`{}` is {what}", path.display()).into()
    }
}

/// The size of a regular file. This comes before opening, since opening a pipe waits for a writer.
fn file_size(path: &Path) -> Result<u64, Unreadable> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(Unreadable::Folder);
    }
    if !metadata.is_file() {
        return Err(Unreadable::Special);
    }
    Ok(metadata.len())
}

fn looks_binary(text: &str) -> bool {
    let head = &text.as_bytes()[..text.len().min(SNIFF_BYTES)];
    memchr::memchr(0, head).is_some()
}
