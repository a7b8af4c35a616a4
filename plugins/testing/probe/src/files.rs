//! Tools that each do one thing to the file system.

use std::fs::{self, File};
use std::io::{Result, Write};

use toolbay_sdk::{Value, json, tool};

/// Read a file as text.
#[tool]
fn read(path: &str) -> Result<String> {
    fs::read_to_string(path)
}

/// Create or replace a file.
#[tool]
fn write(path: &str, content: &str) -> Result<()> {
    fs::write(path, content)
}

/// Add to the end of a file, creating it if need be.
#[tool]
fn append(path: &str, content: &str) -> Result<()> {
    File::options()
        .append(true)
        .create(true)
        .open(path)?
        .write_all(content.as_bytes())
}

/// Set a file's length.
#[tool]
fn truncate(path: &str, #[serde(default)] size: u64) -> Result<()> {
    File::options().write(true).open(path)?.set_len(size)
}

/// Rename a file or folder.
#[tool]
fn rename(from: &str, to: &str) -> Result<()> {
    fs::rename(from, to)
}

/// Make `to` a hard link to `from`.
#[tool]
fn link(from: &str, to: &str) -> Result<()> {
    fs::hard_link(from, to)
}

/// Make `path` a symbolic link that holds `target`.
#[tool]
#[expect(deprecated, reason = "its replacement for WASI is not stable")]
fn symlink(target: &str, path: &str) -> Result<()> {
    fs::soft_link(target, path)
}

/// Give what a symbolic link holds.
#[tool]
fn read_link(path: &str) -> Result<String> {
    Ok(fs::read_link(path)?.display().to_string())
}

/// Remove a file or an empty folder.
#[tool]
fn remove(path: &str) -> Result<()> {
    match fs::symlink_metadata(path)?.is_dir() {
        true => fs::remove_dir(path),
        false => fs::remove_file(path),
    }
}

/// Make a folder.
#[tool]
fn mkdir(path: &str) -> Result<()> {
    fs::create_dir(path)
}

/// Give the sorted names in a folder.
#[tool]
fn list(path: &str) -> Result<Vec<String>> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(names)
}

/// Give a path's kind and size, following links.
#[tool]
fn stat(path: &str) -> Result<Value> {
    let metadata = fs::metadata(path)?;
    let kind = match (metadata.is_file(), metadata.is_dir()) {
        (true, _) => "file",
        (_, true) => "folder",
        _ => "other",
    };
    Ok(json!({ "kind": kind, "size": metadata.len() }))
}

/// Hold a file open that many times, or ever more.
#[tool]
fn open_many(path: &str, count: Option<usize>) -> Result<usize> {
    let mut held = Vec::new();
    while Some(held.len()) != count {
        held.push(File::open(path)?);
    }
    Ok(held.len())
}

/// Write that many bytes to a file, or ever more.
#[tool]
fn write_flood(path: &str, bytes: Option<u64>) -> Result<u64> {
    let mut source = std::io::Read::take(std::io::repeat(b'x'), bytes.unwrap_or(u64::MAX));
    std::io::copy(&mut source, &mut File::create(path)?)
}
