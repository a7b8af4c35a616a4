//! Statistics, and the log of calls and changes.

use super::*;
use crate::model::ActivityQuery;

pub(super) async fn statistics_add_up_across_processes(database: &impl TestDatabase) {
    in_parallel(database, async |_, store| {
        let failed = CallRecord {
            error: Some(ErrorCode::Timeout),
            ..call_record("a", "2")
        };
        let calls = vec![call_record("a", "1"), failed, call_record("b", "3")];
        record(&*store, calls, LogPolicy::default()).await;
    });
    let store = database.open();
    let all = store.tallies(None).await.unwrap().by_tool();
    assert_eq!((all["a"].call_count, all["a"].error_count), (16, 8));
    assert_eq!((all["b"].call_count, all["b"].total_duration_ms), (8, 16.0));
    let only_b = store.tallies(Some("b")).await.unwrap().by_tool();
    assert_eq!((only_b.len(), &only_b["b"]), (1, &all["b"]));
}

pub(super) async fn the_log_is_filtered_and_paged(database: &impl TestDatabase) {
    let store = database.open();
    let an_hour_ago = SystemTime::now() - 60 * MINUTE;
    let calls = vec![
        CallRecord {
            finished: an_hour_ago,
            ..call_record("a", "old")
        },
        CallRecord {
            principal: Principal::new("ann", ["any"]),
            ..call_record("b", "ann's")
        },
        CallRecord {
            error: Some(ErrorCode::Timeout),
            ..call_record("a", "failed")
        },
    ];
    record(&*store, calls, LogPolicy::default()).await;
    let first = whole_log(&*store).await[0].position;
    let a_minute_ago = Timestamp::now() - MINUTE;

    let ids = async |narrow: &dyn Fn(&mut LogFilter)| {
        let mut filter = everything();
        narrow(&mut filter);
        let entries = store.log(&filter, LogPolicy::default()).await.unwrap();
        Vec::from_iter(entries.into_iter().filter_map(|entry| entry.call_id))
    };
    assert_eq!(ids(&|f| f.tool = Some("a".into())).await, ["old", "failed"]);
    assert_eq!(ids(&|f| f.principal = Some("ann".into())).await, ["ann's"]);
    assert_eq!(
        ids(&|f| f.outcome = Some("ok".into())).await,
        ["old", "ann's"]
    );
    assert_eq!(ids(&|f| f.outcome = Some("error".into())).await, ["failed"]);
    assert_eq!(
        ids(&|f| f.outcome = Some("timeout".into())).await,
        ["failed"]
    );
    assert_eq!(
        ids(&|f| f.since = Some(a_minute_ago)).await,
        ["ann's", "failed"]
    );
    assert_eq!(ids(&|f| f.until = Some(a_minute_ago)).await, ["old"]);
    assert_eq!(ids(&|f| f.limit = 2).await, ["ann's", "failed"]);
    let next_page = |filter: &mut LogFilter| {
        filter.after = Some(first);
        filter.limit = 1;
    };
    assert_eq!(ids(&next_page).await, ["ann's"]);
}

pub(super) async fn the_log_is_trimmed_and_its_positions_go_on(database: &impl TestDatabase) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(4 * KIB),
        ..LogPolicy::default()
    };
    let old_call = |id: u32| CallRecord {
        finished: SystemTime::now() - 2 * MINUTE,
        ..call_record("tool", &id.to_string())
    };
    record(&*store, (0..100).map(old_call).collect(), small).await;
    let kept = whole_log(&*store).await;
    let newest = kept.last().unwrap();
    assert!((25..50).contains(&kept.len()), "{}", kept.len());
    assert_eq!(newest.call_id.as_deref(), Some("99"));

    let brief = LogPolicy {
        max_age: Span(MINUTE),
        ..LogPolicy::default()
    };
    assert_eq!(store.log(&everything(), brief).await.unwrap(), []);
    store.prune(brief).await.unwrap();
    assert_eq!(whole_log(&*store).await, []);

    record(&*store, vec![call_record("tool", "next")], brief).await;
    assert!(whole_log(&*store).await[0].position > newest.position);
}

pub(super) async fn calls_and_changes_are_read_as_one_log(database: &impl TestDatabase) {
    let store = database.open();
    let policy = LogPolicy::default();
    for by in [Principal::operator(), Principal::new("ann", ["any"])] {
        disable_as(&store, &by, policy).await.unwrap();
        record(&*store, vec![call_record("tool", "1")], policy).await;
    }
    let all = whole_log(&*store).await;
    assert_eq!(
        logged_actions(&*store).await,
        [Action::Disable, Action::Call].repeat(2)
    );

    let read = async |narrow: &dyn Fn(&mut LogFilter)| {
        let mut filter = everything();
        narrow(&mut filter);
        store.log(&filter, policy).await.unwrap()
    };
    assert_eq!(read(&|f| f.limit = 3).await, all[1..]);
    assert_eq!(read(&|f| f.principal = Some("ann".into())).await, all[2..3]);
    assert_eq!(
        read(&|f| f.outcome = Some("ok".into())).await,
        [all[1].clone(), all[3].clone()]
    );
    for pair in all.windows(2) {
        let next = |filter: &mut LogFilter| {
            filter.after = Some(pair[0].position);
            filter.limit = 1;
        };
        assert_eq!(read(&next).await, pair[1..]);
    }
}

pub(super) async fn no_flood_of_calls_removes_a_change(database: &impl TestDatabase) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(4 * KIB),
        ..LogPolicy::default()
    };
    disable_as(&store, &Principal::operator(), small)
        .await
        .unwrap();
    record(
        &*store,
        (0..1000).map(|_| call_record("tool", "1")).collect(),
        small,
    )
    .await;
    store.prune(small).await.unwrap();
    let actions = logged_actions(&*store).await;
    assert!(actions.len() < 50, "{}", actions.len());
    assert_eq!(actions[0], Action::Disable);
}

pub(super) async fn a_principal_that_fills_its_room_is_refused_and_erases_nothing(
    database: &impl TestDatabase,
) {
    let store = database.open();
    let small = LogPolicy {
        max_size: Size(KIB),
        changes_max_size: Size(KIB),
        ..LogPolicy::default()
    };
    let operator = Principal::operator();
    let ann = Principal::new("ann", ["any"]);
    let mut accepted = 0;
    for _ in 0..30 {
        disable_as(&store, &operator, small).await.unwrap();
        match disable_as(&store, &ann, small).await {
            Ok(()) => accepted += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::Refused),
        }
    }
    assert!((8..13).contains(&accepted), "{accepted}");

    let waiting = approval("id", "bob", MINUTE);
    request(&*store, "call", &waiting).await;
    let refusal = store
        .answer_approval("id", Verdict::Approve, &ann, small)
        .await
        .unwrap_err();
    assert!(
        refusal.to_string().contains("`log.changes_max_size`"),
        "{refusal}"
    );
    assert_eq!(store.waiting_approvals().await.unwrap(), [waiting]);

    disable_as(&store, &Principal::new("bob", ["any"]), small)
        .await
        .unwrap();
    store.prune(small).await.unwrap();
    assert_eq!(whole_log(&*store).await.len(), 30 + accepted + 1);
}

pub(super) async fn changes_expire_by_their_own_age(database: &impl TestDatabase) {
    let store = database.open();
    let operator = Principal::operator();
    let keeping = |calls, changes| LogPolicy {
        max_age: Span(calls),
        changes_max_age: Span(changes),
        ..LogPolicy::default()
    };
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    let first = whole_log(&*store).await;
    // Times are kept to the millisecond.
    thread::sleep(Duration::from_millis(2));

    for policy in [
        keeping(Duration::ZERO, MINUTE),
        keeping(MINUTE, Duration::ZERO),
    ] {
        store.prune(policy).await.unwrap();
        assert_eq!(store.log(&everything(), policy).await.unwrap(), first);
    }
    store
        .prune(keeping(Duration::ZERO, Duration::ZERO))
        .await
        .unwrap();
    assert_eq!(whole_log(&*store).await, []);
    disable_as(&store, &operator, LogPolicy::default())
        .await
        .unwrap();
    assert!(whole_log(&*store).await[0].position > first[0].position);
}

fn ended(tool: &str, id: &str, error: ErrorCode) -> CallRecord {
    CallRecord {
        error: Some(error),
        ..call_record(tool, id)
    }
}

pub(super) async fn calls_are_summed_by_tool_and_step(database: &impl TestDatabase) {
    let store = database.open();
    let start = SystemTime::now() - 10 * MINUTE;
    let at = |minutes: u32, call| CallRecord {
        finished: start + minutes * MINUTE,
        ..call
    };
    let calls = vec![
        at(0, call_record("a", "1")),
        at(2, ended("a", "2", ErrorCode::ApprovalRequired)),
        at(3, ended("a", "3", ErrorCode::Timeout)),
        at(3, ended("made_up", "4", ErrorCode::ToolNotFound)),
        at(4, call_record("a", "too late")),
    ];
    record(&*store, calls, LogPolicy::default()).await;

    let query = ActivityQuery {
        tool: None,
        since_ms: jiff::Timestamp::try_from(start).unwrap().as_millisecond(),
        step_ms: 120_000,
        steps: 2,
    };
    let mut steps = store.activity(query.clone()).await.unwrap();
    steps.sort_by_key(|step| (step.tool.clone(), step.step));
    let sums = steps
        .iter()
        .map(|step| (&*step.tool, step.step, step.calls, step.errors));
    assert_eq!(
        Vec::from_iter(sums),
        [("", 1, 1, 1), ("a", 0, 1, 0), ("a", 1, 2, 1)]
    );
    assert_eq!((steps[2].total_us, steps[2].max_us), (4000, 2000));
    let timed_out = &whole_log(&*store).await[2];
    let expected = (timed_out.time.as_millisecond(), timed_out.position);
    assert_eq!(steps[2].first_error, Some(expected));

    let tool = Some("a".to_owned());
    let of_one = store.activity(ActivityQuery { tool, ..query }).await;
    assert_eq!(of_one.unwrap().len(), 2);
}

pub(super) async fn errors_and_denials_are_picked_out(database: &impl TestDatabase) {
    let store = database.open();
    let denied = |tool, id| CallRecord {
        detail: Some(r#"{"denied":["a socket"]}"#.to_owned()),
        ..call_record(tool, id)
    };
    let calls = vec![
        ended("a", "failed", ErrorCode::Timeout),
        ended("a", "waits", ErrorCode::ApprovalRequired),
        denied("a", "denied a"),
        denied("b", "denied b"),
    ];
    record(&*store, calls, LogPolicy::default()).await;
    let third = whole_log(&*store).await[2].position;
    let ids = async |change: &dyn Fn(&mut LogFilter)| {
        let mut filter = everything();
        change(&mut filter);
        let entries = store.log(&filter, LogPolicy::default()).await.unwrap();
        Vec::from_iter(entries.into_iter().filter_map(|entry| entry.call_id))
    };

    assert_eq!(
        ids(&|filter| filter.outcome = Some("error".into())).await,
        ["failed"]
    );
    assert_eq!(
        ids(&|filter| filter.denied_only = true).await,
        ["denied a", "denied b"]
    );
    assert_eq!(
        ids(&|filter| filter.among_tools = Some(vec!["b".into()])).await,
        ["denied b"]
    );
    assert_eq!(
        ids(&|filter| (filter.before, filter.limit) = (Some(third), 1)).await,
        ["waits"]
    );
}
