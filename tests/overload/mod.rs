//! One principal floods a real server, whose memory stays bounded, and which still serves everyone else.
//!
//! An unoptimised server parses slowly, so most tests shrink the values and `host.buffers`.
//! The benchmark's sections `memory` and `fairness` run the same floods at full size.

mod floods;
mod server;

use self::floods::{ARRAY_LEN, Flood};
use self::server::Server;

const FULL_LEN: usize = 4_000_000;
/// Long enough that no outcome depends on the machine's speed.
const PATIENT: &str = "limits: { timeout: 1h }";
/// The shrunken budget, and room for guests, connections, a thousand MCP sessions and what the allocator keeps.
const MAX_GROWTH_MIB: usize = 192;

/// Runs a flood on a shrunken server, and checks all that must hold whatever the flood is.
fn withstand(flood: impl FnOnce(&Server) -> Flood) -> (Server, Flood) {
    let settings = format!("{PATIENT}\nhost: {{ buffers: 48MiB }}");
    let server = Server::start(FULL_LEN / 16, &settings, &[]);
    let peak_before = server.peak_mib();
    let flood = flood(&server);

    server.assert_adds();
    server.assert_healthy();
    server.assert_switches("disable");
    server.assert_gives_rows();
    let growth = server.peak_mib() - peak_before;
    println!("the peak grew by {growth} MiB: {:?}", flood.outcomes);
    assert!(growth <= MAX_GROWTH_MIB);
    (server, flood)
}

impl Flood {
    /// Checks that there were `total` outcomes, with each of `expected`, and otherwise only `possible` ones.
    #[track_caller]
    fn assert_outcomes(&self, total: usize, expected: &[&str], possible: &[&str]) {
        let outcomes = &self.outcomes;
        assert_eq!(outcomes.values().sum::<usize>(), total, "{outcomes:?}");
        for &outcome in expected {
            assert!(outcomes.get(outcome) > Some(&0), "{outcomes:?}");
        }
        for outcome in outcomes.keys().map(String::as_str) {
            let is_allowed = expected.contains(&outcome) || possible.contains(&outcome);
            assert!(is_allowed, "{outcomes:?}");
        }
    }
}

/// Checks that the log names the limit, and not once for each refusal.
#[track_caller]
fn assert_shed(server: &Server, principal: &str, limit: &str) {
    let log = server.log();
    let warning = format!("shedding load: `{principal}` has reached the limit on {limit}");
    assert!((1..40).contains(&log.matches(&warning).count()), "{log}");
}

#[test]
fn four_megabytes_of_rows_fit_the_default_limits_and_a_heavier_body_is_refused() {
    let server = Server::start(FULL_LEN, PATIENT, &[]);
    floods::nested_bodies(&server, 2).assert_outcomes(2, &["TOO_LARGE"], &[]);
    server.assert_gives_rows();
    floods::queued_large_arguments(&server, 1).assert_outcomes(1, &["ok"], &[]);
    assert!(server.peak_mib() < 512, "{} MiB", server.peak_mib());
}

#[test]
fn an_array_of_large_results_is_answered_in_full() {
    let (_, flood) = withstand(|server| floods::arrays_of_large_results(server, 1));
    flood.assert_outcomes(ARRAY_LEN, &["ok"], &[]);
}

#[test]
fn an_mcp_batch_of_large_results_is_answered_in_full() {
    let (_, flood) = withstand(|server| floods::mcp_batches_of_large_results(server, 1));
    flood.assert_outcomes(ARRAY_LEN, &["ok"], &[]);
}

#[test]
fn repeats_of_a_keyed_call_get_its_large_result_within_the_budget() {
    let (_, flood) = withstand(|server| {
        let mut call = floods::call_for("rows", server.value_len);
        call["idempotencyKey"] = "once".into();
        floods::send_and_read(server, 1, &call.to_string()).assert_outcomes(1, &["ok"], &[]);
        floods::send_and_read(server, 24, &call.to_string())
    });
    flood.assert_outcomes(24, &["ok"], &[]);
}

#[test]
fn large_arguments_do_not_pile_up_in_the_queue() {
    let (server, flood) = withstand(|server| floods::queued_large_arguments(server, 28));
    flood.assert_outcomes(28, &["BUSY"], &["ok"]);
    assert_shed(&server, "greedy", "the host's memory");
}

#[test]
fn bodies_that_are_heavy_once_parsed_are_refused_unparsed() {
    let (_, flood) = withstand(|server| floods::nested_bodies(server, 10));
    flood.assert_outcomes(10, &["TOO_LARGE"], &[]);
}

#[test]
fn unread_replies_to_arrays_stop_only_their_own_principal() {
    let (_, flood) = withstand(|server| floods::unread_arrays(server, 60));
    flood.assert_outcomes(60 * ARRAY_LEN, &["ok", "BUSY"], &["RESOURCE_LIMIT"]);
}

#[test]
fn unread_replies_stop_only_their_own_principal_and_only_until_they_are_dropped() {
    let (server, flood) = withstand(|server| floods::unread_replies(server, 100));
    flood.assert_outcomes(100, &["ok"], &["BUSY", "RESOURCE_LIMIT"]);
    assert!(flood.outcomes["ok"] < 20, "{:?}", flood.outcomes);
    assert_shed(&server, "greedy", "the host's memory");

    drop(flood);
    let call = floods::call_for("text", FULL_LEN).to_string();
    crate::support::wait_until("the principal is served again", || {
        let flood = floods::send_and_read(&server, 1, &call);
        flood.outcomes.contains_key("ok")
    });
}

#[test]
fn mcp_streams_cannot_take_every_connection() {
    let (server, flood) = withstand(|server| floods::mcp_streams(server, 1024));
    flood.assert_outcomes(1024, &["open", "BUSY"], &[]);
    assert_shed(&server, "greedy", "MCP streams");
}

#[test]
fn half_sent_requests_cannot_take_every_connection() {
    let (server, flood) = withstand(|server| floods::half_sent_requests(server, 1100));
    flood.assert_outcomes(1100, &["open", "closed"], &[]);
    assert_shed(&server, "anonymous", "connections without a token");
}

#[test]
fn calls_cannot_take_every_slot_or_the_whole_queue() {
    let (server, flood) = withstand(|server| floods::fill_slots(server, 40, ARRAY_LEN, "sleep"));
    flood.assert_outcomes(40 * ARRAY_LEN, &["running", "waiting", "BUSY"], &[]);
    assert_eq!(flood.outcomes["running"], 48);
    assert_eq!(flood.outcomes["waiting"], 768);
    assert_shed(&server, "greedy", "waiting calls");
}
