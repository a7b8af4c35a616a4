//! Reading a file within a size limit, and decoding its text.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use crate::base::units::Size;

/// Reads an ordinary file of at most `limit` bytes. `key` names the setting that raises the limit.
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
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks::<2>();
        let text =
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        text.ok().filter(|_| odd.is_empty())
    };
    let text = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8(bytes).ok(),
    };
    // UTF-32 reads as UTF-16 with a null after each character.
    let text = text
        .filter(|text| !text.contains('\0'))
        .ok_or("the text is neither UTF-8 nor UTF-16: save it as UTF-8")?;
    Ok(match text.strip_prefix('\u{feff}') {
        Some(rest) => rest.to_owned(),
        None => text,
    })
}
