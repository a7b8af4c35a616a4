//! An MCP client on stdio that does as little as it can, so that the server is what is measured.

use std::fs;
use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// ACT refuses whole numbers where it expects floats.
pub(crate) const ADD: &str = r#"{"name":"add","arguments":{"a":2.5,"b":2.5}}"#;
/// Calls in flight while throughput is measured.
const WINDOW: usize = 16;

pub(crate) fn is_five(reply: &str) -> bool {
    (reply.contains(r#""text":"5""#) || reply.contains(r#""text":"5.0""#))
        && !reply.contains(r#""isError":true"#)
}

pub(crate) struct Client {
    server: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    line: String,
    last_id: u64,
}

impl Client {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut server = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (input, output) = (server.stdin.take().unwrap(), server.stdout.take().unwrap());
        let output = BufReader::with_capacity(64 << 10, output);
        let mut client = Self {
            server,
            input,
            output,
            line: String::new(),
            last_id: 0,
        };
        let hello = json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {},
            "clientInfo": { "name": "bench", "version": "1" },
        });
        client.request("initialize", &hello.to_string());
        client
            .input
            .write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")
            .unwrap();
        client
    }

    pub(crate) fn send(&mut self, method: &str, params: &str) {
        self.last_id += 1;
        let line = format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{},\"method\":\"{method}\",\"params\":{params}}}\n",
            self.last_id
        );
        self.input.write_all(line.as_bytes()).unwrap();
    }

    /// The next reply. Notifications are passed over.
    pub(crate) fn receive(&mut self) -> &str {
        loop {
            self.line.clear();
            assert!(
                self.output.read_line(&mut self.line).unwrap() > 0,
                "the server closed its output"
            );
            if !self.line[..self.line.floor_char_boundary(64)].contains(r#""method""#) {
                return &self.line;
            }
        }
    }

    pub(crate) fn request(&mut self, method: &str, params: &str) -> &str {
        self.send(method, params);
        self.receive()
    }

    pub(crate) fn count_tools(&mut self) -> usize {
        let reply: Value = serde_json::from_str(self.request("tools/list", "{}")).unwrap();
        reply["result"]["tools"].as_array().unwrap().len()
    }

    pub(crate) fn add(&mut self) {
        let reply = self.request("tools/call", ADD);
        assert!(is_five(reply), "{reply}");
    }

    pub(crate) fn adds_per_second(&mut self, period: Duration) -> f64 {
        let (start, mut sent, mut done) = (Instant::now(), 0, 0);
        while done < sent || sent == 0 {
            while sent < done + WINDOW && start.elapsed() < period {
                self.send("tools/call", ADD);
                sent += 1;
            }
            let reply = self.receive();
            assert!(is_five(reply), "{reply}");
            done += 1;
        }
        done as f64 / start.elapsed().as_secs_f64()
    }

    pub(crate) fn id(&self) -> u32 {
        self.server.id()
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        cpu_time(self.id())
    }

    pub(crate) fn peak_mib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.server.id())).unwrap();
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap();
        peak.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
    }

    pub(crate) fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.server.id()))
            .unwrap()
            .count()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        _ = self.server.kill();
        _ = self.server.wait();
    }
}

/// A process's user and system time, which Linux gives in steps of 10 ms.
pub(crate) fn cpu_time(process: u32) -> Duration {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let ticks = stat
        .rsplit_once(") ")
        .unwrap()
        .1
        .split(' ')
        .skip(11)
        .take(2);
    ticks
        .map(|ticks| Duration::from_millis(10) * ticks.parse().unwrap())
        .sum()
}
