//! `write_file`, and replacing a file in one step.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use toolbay_sdk::{Output, Result, json, tool};

use crate::text::{Encoding, TextFile, Unreadable};
use crate::{paths, resolve};

/// Create a file and its folders, or replace all of a file, which keeps its encoding and line ends.
/// To change part of a file, use edit_file.
#[tool(destructive, search_hints = ["create", "save", "overwrite"])]
fn write_file(
    /// Absolute, or relative to the workspace.
    file_path: &str,
    /// The whole text of the file.
    mut content: String,
) -> Result<Output> {
    let path = resolve::required("file_path", file_path)?;
    let mut encoding = Encoding::Utf8;
    let mut created = false;
    match TextFile::read(&path) {
        Ok(old) => {
            encoding = old.encoding;
            if ends_every_line_with_crlf(&old.text) && !content.contains('\r') {
                content = content.replace('\n', "\r\n");
            }
        }
        Err(Unreadable::Binary { .. } | Unreadable::TooLarge { .. }) => {}
        Err(Unreadable::Io(error)) if error.kind() == ErrorKind::NotFound => {
            if file_path.ends_with('/') {
                let remedy = "create_directory makes one";
                return Err(format!("`{file_path}` names a folder, not a file; {remedy}").into());
            }
            create_parents(&path)?;
            created = true;
        }
        Err(why) => return Err(why.explain(&path)),
    }

    let encoded = encoding.encode(&content);
    let bytes = encoded.as_deref().unwrap_or(content.as_bytes());
    replace(&path, bytes).map_err(|error| paths::explain(&path, &error))?;
    let mut output = Output::new(json!({
        "path": paths::display(&path),
        "bytes": bytes.len(),
        "created": created,
    }))?;
    if let Err(lacking) = encoded {
        let remark = format!("The file is now UTF-8, since Latin-1 has no `{lacking}`.");
        output.messages.push(remark);
    }
    Ok(output)
}

fn ends_every_line_with_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count()
}

/// Creates whichever of the folders above `path` are missing.
pub fn create_parents(path: &Path) -> Result<()> {
    let Some(parent) = path.parent() else {
        return Ok(());
    };
    fs::create_dir_all(parent).map_err(|error| paths::explain(path, &error))
}

/// Writes beside the file and renames, so that no reader and no failure sees half of it. The host
/// carries the owner and the permission bits over, which WASI cannot.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = follow_links(path);
    // A rename would replace even a write-protected file.
    if let Err(error) = File::options().write(true).open(&path)
        && error.kind() != ErrorKind::NotFound
    {
        return Err(error);
    }
    let random = RandomState::new().hash_one(&path);
    let temporary = path.with_file_name(format!(".toolbay-{random:016x}.tmp"));
    let mut file = File::create_new(&temporary)?;
    let written = file.write_all(bytes).and_then(|()| file.sync_data());
    drop(file);
    let replaced = written.and_then(|()| fs::rename(&temporary, &path));
    if replaced.is_err() {
        // The first error is the one worth reporting.
        let _ = fs::remove_file(&temporary);
    }
    replaced
}

/// The file behind any symbolic links, so that a rename replaces it and not the link.
fn follow_links(path: &Path) -> PathBuf {
    // Still a link after this many is a loop, which opening the file then reports.
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}
