//! How long a running server goes on answering calls of a tool that has been disabled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use jiff::Timestamp;
use rusqlite::Connection;
use serde_json::json;

use crate::bay::Bay;
use crate::client::Client;
use crate::scale::{component, manifest};
use crate::{median, millis, percentile};

const MANY: usize = 10_000;
/// Each round disables one tool. With many manifests a command takes seconds to start, so there are few.
const ROUNDS: usize = 7;

pub(crate) fn run() {
    let mut server = Server::start(MANY);
    let folder = server.bay.path("manifests");
    thread::scope(|scope| {
        let (_stop, stopped) = mpsc::channel::<()>();
        // Each edit makes the server scan the whole folder, so it does nothing else.
        scope.spawn(move || {
            let mut edit = 0;
            while stopped.recv_timeout(Duration::from_millis(20)) == Err(RecvTimeoutError::Timeout)
            {
                edit += 1;
                let text = manifest(MANY - 1, &format!("Edit {edit}."));
                fs::write(folder.join(format!("tool{}.yaml", MANY - 1)), text).unwrap();
            }
        });
        server.report(
            "`disable`, while 10,000 manifests are scanned",
            Server::disable_by_command,
        );
        server.report(
            "the operator file, while 10,000 are scanned",
            Server::disable_in_file,
        );
    });
    drop(server);

    let mut server = Server::start(2 * ROUNDS + 1);
    let other_process = server.database();
    other_process
        .execute_batch("BEGIN; SELECT count(*) FROM settings")
        .unwrap();
    server.report(
        "`disable`, while a reader holds the state",
        Server::disable_by_command,
    );
    other_process
        .execute_batch("COMMIT; BEGIN IMMEDIATE")
        .unwrap();
    server.report(
        "the operator file, while a writer holds it",
        Server::disable_in_file,
    );
}

struct Server {
    client: Client,
    bay: Bay,
    /// How many of its tools have been used up.
    disabled: usize,
}

impl Server {
    fn start(plugins: usize) -> Self {
        let bay = Bay::new();
        let component = component(1);
        for index in 1..plugins {
            bay.add(&format!("tool{index}"), &manifest(index, ""), &component);
        }
        Self {
            client: Client::start(bay.command(&["serve"])),
            bay,
            disabled: 0,
        }
    }

    fn database(&self) -> Connection {
        Connection::open(self.bay.path("state/state.db")).unwrap()
    }

    /// `disable` gives the milliseconds that it took for one tool to be refused.
    fn report(&mut self, situation: &str, disable: fn(&mut Self, &str) -> f64) {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            self.disabled += 1;
            let tool = format!("tool{}", self.disabled);
            assert!(self.answers(&tool));
            times.push(disable(self, &tool));
        }
        println!(
            "{situation:46} median {:4.0} ms   worst {:4.0} ms",
            median(times.clone()),
            percentile(times, 100)
        );
    }

    /// Counts from the time that the log gives the change, which leaves out the start of the command.
    fn disable_by_command(&mut self, tool: &str) -> f64 {
        let mut command = self.bay.command(&["disable", tool]);
        let command = thread::spawn(move || command.output().unwrap());
        self.wait_until_refused(tool);
        let refused = Timestamp::now().as_millisecond();
        assert!(command.join().unwrap().status.success());

        let query = "SELECT time FROM changes WHERE tool = ?1";
        let changed: i64 = self
            .database()
            .query_one(query, [tool], |row| row.get(0))
            .unwrap();
        (refused - changed) as f64
    }

    fn disable_in_file(&mut self, tool: &str) -> f64 {
        let start = Instant::now();
        let text = json!({ "plugins": { tool: { "enabled": false } } }).to_string();
        fs::write(self.bay.path("toolbay.yaml"), text).unwrap();
        self.wait_until_refused(tool);
        millis(start.elapsed())
    }

    fn wait_until_refused(&mut self, tool: &str) {
        while self.answers(tool) {
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn answers(&mut self, tool: &str) -> bool {
        let call = json!({ "name": tool, "arguments": { "id": 1 } }).to_string();
        let reply = self.client.request("tools/call", &call);
        let has_answered = reply.contains(r#""text":"1""#);
        assert!(has_answered || reply.contains("TOOL_DISABLED"), "{reply}");
        has_answered
    }
}
