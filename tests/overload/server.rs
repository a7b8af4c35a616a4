//! A real server to put under load, and a plain client for it. The benchmark uses this file too.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

/// The principal that makes the load. Each principal's token is its name.
pub(crate) const GREEDY: &str = "greedy";
const OTHER: &str = "other";
const ADMIN: &str = "admin";

pub(crate) const ROW: &str = r#"{"id":1},"#;
/// The tools `rows` and `text` give as many blocks of about this size as they are asked for.
pub(crate) const BLOCK_LEN: usize = 4000;
/// Generous, since it bounds only a run that is failing anyway.
const PATIENCE: Duration = Duration::from_secs(600);

/// How many times each outcome was seen. An outcome is `ok`, or an error's code.
pub(crate) type Outcomes = BTreeMap<String, usize>;

/// `toolbay serve --http`, with the tools `add`, `rows`, `text`, `sleep`, `spin` and `spare`.
pub(crate) struct Server {
    process: Child,
    address: String,
    home: TempDir,
    /// The length of the large values that floods send and ask for.
    pub(crate) value_len: usize,
}

impl Server {
    /// `settings` are keys of the operator file. `manifests` are more plugins, whose component is `repeat.wasm`.
    pub(crate) fn start(value_len: usize, settings: &str, manifests: &[String]) -> Self {
        raise_open_file_limit();
        let home = TempDir::new().unwrap();
        write_operator_file(home.path(), settings);
        write_plugins(&home.path().join("manifests"), manifests);

        let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache");
        let mut process = Command::new(env!("CARGO_BIN_EXE_toolbay"))
            .args(["serve", "--http", "127.0.0.1:0", "--log-filter", "warn"])
            .env("TOOLBAY_MANIFESTS", home.path().join("manifests"))
            .env("TOOLBAY_CONFIG", home.path().join("toolbay.yaml"))
            .env("TOOLBAY_STATE", home.path().join("state"))
            .env("TOOLBAY_CACHE", cache)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut url = String::new();
        let mut printed = BufReader::new(process.stdout.take().unwrap());
        printed.read_line(&mut url).unwrap();
        let server = Self {
            process,
            address: url.trim().trim_start_matches("http://").to_owned(),
            home,
            value_len,
        };
        assert!(!url.is_empty(), "{}", server.log());

        // The first call of each plugin compiles it.
        server.assert_adds();
        assert_eq!(server.output_of("text", json!({ "blocks": 0 })), "");
        assert_eq!(server.output_of("sleep", json!({ "ms": 0 })), 0);
        server
    }

    /// What the server has written to stderr.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    /// The most memory that has been resident at once.
    pub(crate) fn peak_mib(&self) -> usize {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kib = peak.unwrap().trim().trim_end_matches(" kB");
        kib.parse::<usize>().unwrap() >> 10
    }

    pub(crate) fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    /// Sends a request on a new connection. It is HTTP/1.0, so the reply has no chunks and ends with a close.
    pub(crate) fn send(
        &self,
        principal: &str,
        route: &str,
        headers: &str,
        body: &str,
    ) -> TcpStream {
        let head = format!(
            "{route} HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {principal}\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n{headers}\r\n",
            body.len()
        );
        let mut stream = self.connect();
        stream.write_all(head.as_bytes()).unwrap();
        // The server may have refused the request already. The reply then says so.
        _ = stream.write_all(body.as_bytes());
        stream
    }

    /// The body of the reply to a request that must succeed.
    #[track_caller]
    fn fetch(&self, principal: &str, route: &str, body: &str) -> String {
        let reply = read_all(self.send(principal, route, "", body));
        assert_eq!(status_of(&reply), "200", "{route}: {reply}");
        reply.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    #[track_caller]
    fn output_of(&self, tool: &str, arguments: Value) -> Value {
        let call = json!({ "name": tool, "arguments": arguments }).to_string();
        let result = self.fetch(OTHER, "POST /v1/calls", &call);
        serde_json::from_str::<Value>(&result).unwrap()["output"].take()
    }

    /// Checks that the other principal can make a small call.
    #[track_caller]
    pub(crate) fn assert_adds(&self) {
        assert_eq!(self.output_of("add", json!({ "a": 2, "b": 3 })), 5);
    }

    /// Checks that the other principal can get a large result, whole.
    #[track_caller]
    pub(crate) fn assert_gives_rows(&self) {
        let blocks = self.value_len / BLOCK_LEN;
        let call = json!({ "name": "rows", "arguments": { "blocks": blocks } }).to_string();
        let result = self.fetch(OTHER, "POST /v1/calls", &call);
        let rows = ROW.repeat(BLOCK_LEN / ROW.len() * blocks);
        assert!(result.contains(&format!(r#""output":[{rows}0]"#)));
    }

    #[track_caller]
    pub(crate) fn assert_healthy(&self) {
        self.fetch("nobody", "GET /healthz", "");
    }

    /// Checks that an administrator can switch the tool `spare`. The verb is `enable` or `disable`.
    #[track_caller]
    pub(crate) fn assert_switches(&self, verb: &str) {
        let switched = self.fetch(ADMIN, &format!("POST /v1/tools/spare/{verb}"), "");
        let switched: Value = serde_json::from_str(&switched).unwrap();
        assert_eq!(switched["enabled"], verb == "enable");
    }

    /// How the calls of `tool` have ended so far, and how many calls of any tool are running and waiting.
    pub(crate) fn progress(&self, tool: &str) -> Progress {
        let metrics = self.fetch(ADMIN, "GET /metrics", "");
        let finished = format!(r#"toolbay_calls_total{{tool="{tool}",outcome=""#);
        let mut progress = Progress::default();
        for (series, value) in metrics.lines().filter_map(|line| line.split_once(' ')) {
            if let Some(outcome) = series.strip_prefix(&finished) {
                let outcome = outcome.trim_end_matches("\"}").to_owned();
                progress.finished.insert(outcome, value.parse().unwrap());
            } else if series == "toolbay_calls_in_flight" {
                progress.running = value.parse().unwrap();
            } else if series == "toolbay_calls_queued" {
                progress.waiting = value.parse().unwrap();
            }
        }
        progress
    }

    /// Waits until the calls of `tool` have come as far as `is_reached` wants.
    pub(crate) fn wait_for(&self, tool: &str, is_reached: impl Fn(&Progress) -> bool) -> Progress {
        let start = Instant::now();
        loop {
            let progress = self.progress(tool);
            if is_reached(&progress) {
                return progress;
            }
            assert!(start.elapsed() < PATIENCE, "stuck at {progress:?}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

/// The server's calls, as its metrics show them.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub(crate) finished: Outcomes,
    pub(crate) running: usize,
    pub(crate) waiting: usize,
}

impl Progress {
    pub(crate) fn finished_count(&self) -> usize {
        self.finished.values().sum()
    }
}

/// All that the server says until it hangs up.
pub(crate) fn read_all(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

pub(crate) fn status_of(reply: &str) -> &str {
    reply.split(' ').nth(1).unwrap_or_default()
}

/// A flood has more connections than the usual limit of 1,024 files allows.
fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
}

fn write_operator_file(home: &Path, settings: &str) {
    for name in [GREEDY, OTHER, ADMIN] {
        fs::write(home.join(name), name).unwrap();
    }
    let principals = format!(
        "principals:
  {GREEDY}: {{ token: 'file:{GREEDY}' }}
  {OTHER}: {{ token: 'file:{OTHER}' }}
  {ADMIN}: {{ token: 'file:{ADMIN}', permissions: ['tool:disable', 'tool:enable', 'tool:audit'] }}"
    );
    fs::write(
        home.join("toolbay.yaml"),
        format!("{settings}\n{principals}"),
    )
    .unwrap();
}

fn write_plugins(folder: &Path, more_manifests: &[String]) {
    fs::create_dir(folder).unwrap();
    for source in [
        "manifests/add.yaml",
        "manifests/add.wasm",
        "tests/fixtures/components/probe.wasm",
    ] {
        let source = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(source);
        fs::copy(&source, folder.join(source.file_name().unwrap())).unwrap();
    }
    let repeat = wat::parse_str(include_str!("repeat.wat")).unwrap();
    fs::write(folder.join("repeat.wasm"), repeat).unwrap();

    let repeating = |name: &str, first: &str, item: &str, last: &str| {
        json!({
            "name": name,
            "description": "Give a large value.",
            "args": [first, item.repeat(BLOCK_LEN / item.len()), last, "{blocks}"],
            "input_schema": { "type": "object", "properties": { "blocks": { "type": "integer" } } },
        })
    };
    let tools = [
        repeating("rows", "[", ROW, "0]"),
        repeating("text", "\"", "x", "\""),
    ];
    let repeat = json!({ "name": "repeat", "tools": tools });
    fs::write(folder.join("repeat.yaml"), repeat.to_string()).unwrap();
    let probe = "name: probe
limits: { concurrency: 64, timeout: 5min }
tools: [{ name: sleep }, { name: spin }, { name: spare, export: echo }]";
    fs::write(folder.join("probe.yaml"), probe).unwrap();
    for (index, manifest) in more_manifests.iter().enumerate() {
        fs::write(folder.join(format!("more{index}.yaml")), manifest).unwrap();
    }
}
