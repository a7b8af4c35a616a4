//! Reading a file within a size limit, and decoding its text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use crate::base::units::Size;

/// Reads an ordinary file of at most `limit` bytes.
///
/// `key` names the setting that raises the limit, and is empty if there is none.
pub(crate) fn read_bounded(file: &Path, limit: Size, key: &str) -> io::Result<Vec<u8>> {
    let too_large = || {
        let remedy = if key.is_empty() {
            String::new()
        } else {
            format!(", or raise `{key}` in the operator file")
        };
        io::Error::other(format!(
            "the file is larger than {limit}: make it smaller{remedy}"
        ))
    };
    // Opening a FIFO would wait for ever.
    let metadata = fs::metadata(file)?;
    if !metadata.is_file() {
        return Err(io::Error::other("not an ordinary file"));
    }
    if metadata.len() > limit.0 {
        return Err(too_large());
    }
    // The file may have grown since, so read one byte past the limit to find out.
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    File::open(file)?
        .take(limit.0 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > limit.bytes() {
        return Err(too_large());
    }
    Ok(bytes)
}

/// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<String, String> {
    // `encoding_rs` goes by the mark, and never guesses UTF-16 without one.
    let unmarked = match bytes[..] {
        [1..=0x7f, 0, ..] => UTF_16LE,
        [0, 1..=0x7f, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, _, is_malformed) = unmarked.decode(&bytes);
    // UTF-32 reads as UTF-16 with a null after each character.
    if is_malformed || text.contains('\0') {
        return Err("the text is neither UTF-8 nor UTF-16: save it as UTF-8".to_owned());
    }
    Ok(text.into_owned())
}
