//! Reads the text of a file of any size in bounded memory, however long its lines are.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::Path;

use super::{Encoding, Unreadable, file_size, looks_binary};

/// How much is read and decoded at a time.
const CHUNK_BYTES: u64 = 1 << 20;

/// One of [`Encoding`]'s ways to turn bytes into text.
type Decode = fn(Encoding, &[u8]) -> (Cow<'_, str>, Encoding);

/// A place in a file's text, and some of the text after that place.
pub struct TextReader {
    /// Ends where the file did when it was opened, so that a growing log holds still.
    file: Take<File>,
    size: u64,
    encoding: Encoding,
    mark_len: u64,
    /// Bytes that were read but not decoded, since their character may go on in the next chunk.
    undecoded: Vec<u8>,
    text: String,
    met_latin1: bool,
    decode: Decode,
}

impl TextReader {
    pub fn open(path: &Path) -> Result<Self, Unreadable> {
        let size = file_size(path)?;
        Self::new(File::open(path)?, size, Encoding::decode)
    }

    /// A reader for searching, in which one stray byte does not hide the UTF-8 around it.
    pub fn open_mixed(path: &Path) -> Result<Self, Unreadable> {
        let size = file_size(path)?;
        Self::new(File::open(path)?, size, Encoding::decode_mixed)
    }

    /// As [`Self::open_mixed`], for a path that a listing has shown to be a regular file. That spares one lookup.
    pub fn open_listed(path: &Path) -> Result<Self, Unreadable> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        Self::new(file, size, Encoding::decode_mixed)
    }

    fn new(file: File, size: u64, decode: Decode) -> Result<Self, Unreadable> {
        let mut reader = Self {
            file: file.take(size),
            size,
            encoding: Encoding::Utf8,
            mark_len: 0,
            undecoded: Vec::new(),
            text: String::new(),
            met_latin1: false,
            decode,
        };
        reader.read_chunk()?;
        let (encoding, mark_len) = Encoding::from_mark(&reader.undecoded);
        reader.encoding = encoding;
        reader.mark_len = mark_len as u64;
        reader.undecoded.drain(..mark_len);
        reader.decode();
        if looks_binary(&reader.text) {
            return Err(Unreadable::Binary { size });
        }
        Ok(reader)
    }

    /// The size of the file, in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether any of the text so far was not UTF-8.
    pub fn met_latin1(&self) -> bool {
        self.met_latin1
    }

    /// The text from here on. It is shorter than `len` bytes only if the file ends there.
    pub fn look_ahead(&mut self, len: usize) -> io::Result<&str> {
        while self.text.len() < len && self.file.limit() > 0 {
            self.read_chunk()?;
            self.decode();
        }
        Ok(&self.text)
    }

    /// Moves past the first `len` bytes of what [`Self::look_ahead`] gave.
    pub fn advance(&mut self, len: usize) {
        self.text.drain(..len);
    }

    /// Moves past `count` lines, or all if there are fewer, and says how many those were.
    pub fn skip_lines(&mut self, count: u64) -> io::Result<u64> {
        let mut skipped = 0;
        let mut is_inside_line = false;
        while skipped < count {
            let text = self.look_ahead(1)?;
            if text.is_empty() {
                return Ok(skipped + u64::from(is_inside_line));
            }
            is_inside_line = !text.ends_with('\n');
            let mut len = text.len();
            for (line_feed, _) in text.match_indices('\n') {
                skipped += 1;
                if skipped == count {
                    len = line_feed + 1;
                    break;
                }
            }
            self.advance(len);
        }
        Ok(skipped)
    }

    /// Moves up to `len` bytes along the line, but not into a character or past the line's last
    /// one. Says how far it moved.
    pub fn skip_in_line(&mut self, len: u64) -> io::Result<u64> {
        let mut skipped = 0;
        loop {
            let text = self.look_ahead(CHUNK_BYTES as usize)?;
            let last_in_line = text.find('\n').unwrap_or(text.len().saturating_sub(1));
            let wanted = usize::try_from(len - skipped).unwrap_or(usize::MAX);
            let step = text.floor_char_boundary(wanted.min(last_in_line));
            if step == 0 {
                return Ok(skipped);
            }
            self.advance(step);
            skipped += step as u64;
        }
    }

    /// The end of the text, without reading what comes before it. That is all of the text, or
    /// more than `len` bytes of it.
    pub fn look_at_end(&mut self, len: usize) -> io::Result<&str> {
        // In UTF-16, two bytes of the file may give just one of text.
        let wanted = 2 * (len as u64 + 4);
        let start = (self.size.saturating_sub(wanted) / 2 * 2).max(self.mark_len);
        self.file.get_mut().seek(SeekFrom::Start(start))?;
        self.file.set_limit(self.size - start);
        self.undecoded.clear();
        self.text.clear();

        self.read_chunk()?;
        if start > self.mark_len && !self.encoding.is_utf16() {
            let is_utf8_continuation = |byte: &&u8| (0x80..0xc0).contains(*byte);
            let head = self.undecoded.iter().take(3);
            let split_character_len = head.take_while(is_utf8_continuation).count();
            self.undecoded.drain(..split_character_len);
        }
        self.decode();
        self.look_ahead(usize::MAX)
    }

    fn read_chunk(&mut self) -> io::Result<()> {
        let wanted = self.file.limit().min(CHUNK_BYTES);
        // `read_to_end` would start with small reads, and each read is a call to the host.
        let mut filled = self.undecoded.len();
        self.undecoded.resize(filled + wanted as usize, 0);
        while filled < self.undecoded.len() {
            let read = self.file.read(&mut self.undecoded[filled..])?;
            // A file that has shrunk ends here.
            if read == 0 {
                self.file.set_limit(0);
                self.undecoded.truncate(filled);
            }
            filled += read;
        }
        Ok(())
    }

    fn decode(&mut self) {
        let len = if self.file.limit() == 0 {
            self.undecoded.len()
        } else {
            self.encoding.whole_len(&self.undecoded)
        };
        let (text, encoding) = (self.decode)(self.encoding, &self.undecoded[..len]);
        self.text.push_str(&text);
        self.met_latin1 |= encoding == Encoding::Latin1;
        self.undecoded.drain(..len);
    }
}
