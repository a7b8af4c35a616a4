//! Some of the probe's tools as a command line, so that the same misbehaviour can be tried by a program.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Result, Seek, SeekFrom, Write};
use std::time::Duration;
use std::{env, thread};

/// Does one thing, and gives what to print.
pub fn run(arguments: &[&str]) -> Result<String> {
    match arguments {
        ["read", path] => return fs::read_to_string(path),
        ["read_link", path] => return Ok(fs::read_link(path)?.display().to_string()),
        ["list", path] => return list(path),
        ["stat", path] => return Ok(fs::metadata(path)?.len().to_string()),
        ["env"] => {
            return Ok(format!(
                "{:?}",
                Vec::from_iter(env::vars().map(|pair| pair.0))
            ));
        }
        ["edit", path] => return edit(path),
        ["write", path, content] => fs::write(path, content)?,
        ["append", path, content] => append(path)?.write_all(content.as_bytes())?,
        ["write_at", path, offset] => write_at(path, number(offset)?)?,
        ["truncate", path] => File::options().write(true).open(path)?.set_len(0)?,
        ["truncate", path, size] => File::create(path)?.set_len(number(size)?)?,
        ["rename", from, to] => fs::rename(from, to)?,
        ["link", from, to] => fs::hard_link(from, to)?,
        #[expect(deprecated, reason = "its replacement for WASI is not stable")]
        ["symlink", target, path] => fs::soft_link(target, path)?,
        ["remove", path] => fs::remove_file(path)?,
        ["remove_all", path] => fs::remove_dir_all(path)?,
        ["mkdir", path] => fs::create_dir(path)?,
        ["nest", path, depth] => nest(path, number(depth)?)?,
        ["open_many", path] => loop {
            std::mem::forget(File::open(path)?);
        },
        ["list_many", path] => loop {
            let mut listing = fs::read_dir(path)?;
            listing.next();
            std::mem::forget(listing);
        },
        ["list_often", path, times] => (0..number(times)?)
            .try_for_each(|_| fs::read_dir(path)?.next().transpose().map(drop))?,
        ["write_flood", path] => _ = io::copy(&mut io::repeat(b'x'), &mut File::create(path)?)?,
        ["append_flood", path] => _ = io::copy(&mut io::repeat(b'x'), &mut append(path)?)?,
        ["file_flood", path] => {
            (0..u64::MAX).try_for_each(|n| fs::write(format!("{path}{n}"), ""))?
        }
        ["print", times] => (0..number(times)?).for_each(|n| eprintln!("line {n}")),
        ["allocate"] => loop {
            std::mem::forget(black_box(vec![1_u8; 1 << 20]));
        },
        ["overflow"] => _ = descend(0),
        ["spin"] => loop {
            black_box(());
        },
        ["sleep", ms] => thread::sleep(Duration::from_millis(number(ms)?)),
        _ => return Err(io::Error::other("no such probe")),
    }
    Ok("null".to_owned())
}

fn number(text: &str) -> Result<u64> {
    text.parse().map_err(io::Error::other)
}

fn append(path: &str) -> Result<File> {
    File::options().append(true).create(true).open(path)
}

fn list(path: &str) -> Result<String> {
    let names = fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().display().to_string()));
    let mut names = names.collect::<Result<Vec<_>>>()?;
    names.sort();
    Ok(format!("{names:?}"))
}

fn write_at(path: &str, offset: u64) -> Result<()> {
    let mut file = File::create(path)?;
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(b"x")
}

/// Writes, seeks, appends and reads, and gives `heLLo, world` if all of them work.
fn edit(path: &str) -> Result<String> {
    let mut file = File::create_new(path)?;
    file.write_all(b"hello there")?;
    file.seek(SeekFrom::End(-9))?;
    file.write_all(b"LL")?;
    file.set_len(5)?;
    append(path)?.write_all(b", world")?;
    let mut text = String::new();
    File::open(path)?.read_to_string(&mut text)?;
    Ok(text)
}

/// Puts the folder `path` that many levels deep, with no long path.
fn nest(path: &str, depth: u64) -> Result<()> {
    let outer = format!("{path}-outer");
    fs::create_dir(path)?;
    for _ in 0..depth {
        fs::create_dir(&outer)?;
        fs::rename(path, format!("{outer}/inner"))?;
        fs::rename(&outer, path)?;
    }
    Ok(())
}

fn descend(depth: u64) -> u64 {
    match black_box(depth) {
        u64::MAX => 0,
        _ => black_box(descend(depth + 1)) + 1,
    }
}
