//! The commands, through the real binary. What needs a terminal is in tests/external/test_terminal.py.

mod backup;
mod batch;
mod call;
mod catalogue;
mod check;
mod grants;
mod places;
mod records;
mod serve;
mod settings;

use std::io::{BufRead as _, BufReader, Read, Write as _};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

use crate::support::{Bay, Ran, wait_until};

/// `add`, and the probe's tools of these names with these manifest keys.
fn bay_with(tools: &[&str], keys: &str) -> Bay {
    let tools: Vec<_> = tools
        .iter()
        .map(|name| format!("{{ name: {name} }}"))
        .collect();
    let bay = Bay::new();
    bay.bundled("add").plugin(
        "probe",
        "probe",
        &format!("name: probe\ntools: [{}]\n{keys}", tools.join(", ")),
    );
    bay
}

impl Bay {
    fn start(&self, line: &str) -> Running {
        Running::new(self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    fn feed(&self, line: &str, input: impl AsRef<[u8]>) -> Ran {
        let mut command = self.command(&line.split(' ').collect::<Vec<_>>());
        let file = std::fs::File::open(self.write("stdin", input)).unwrap();
        command.stdin(file).output().unwrap().into()
    }
}

impl Ran {
    fn json_lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// The string at `pointer` in each item, or `-`.
fn column<'a>(items: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Vec<&'a str> {
    items
        .into_iter()
        .map(|item| item.pointer(pointer).and_then(Value::as_str).unwrap_or("-"))
        .collect()
}

/// A process that is talked to line by line.
struct Running {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    fn new(mut command: Command) -> Self {
        fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
            let (sender, receiver) = channel();
            std::thread::spawn(move || {
                BufReader::new(pipe)
                    .lines()
                    .try_for_each(|line| sender.send(line.unwrap()))
            });
            receiver
        }
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            stdout: lines(child.stdout.take().unwrap()),
            stderr: lines(child.stderr.take().unwrap()),
            child,
        }
    }

    fn send(&mut self, line: impl std::fmt::Display) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal)
            .unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_until("the process ends", || {
            self.child.try_wait().unwrap().is_some()
        });
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// The next line that holds `text`.
#[track_caller]
fn line_with(lines: &Receiver<String>, text: &str) -> String {
    let mut lines = std::iter::from_fn(|| lines.recv_timeout(Duration::from_secs(120)).ok());
    lines
        .find(|line| line.contains(text))
        .unwrap_or_else(|| panic!("no line holds {text}"))
}
