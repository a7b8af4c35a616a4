//! Asking for approvals, answering them and spending them.

use super::*;

pub(super) async fn an_answer_is_spent_once(database: &impl TestDatabase) {
    let store = database.open();
    let operator = Principal::operator();
    for (verdict, answer) in [
        (Verdict::Approve, ApprovalStatus::Approved),
        (Verdict::Deny, ApprovalStatus::Denied),
    ] {
        let call = format!("{verdict:?}");
        let first = approval(&format!("first {call}"), "ann", MINUTE);
        let repeat = approval(&format!("repeat {call}"), "ann", MINUTE);
        let waiting = ApprovalStatus::Waiting(Box::new(first.clone()));
        assert_eq!(request(&*store, &call, &first).await, waiting);
        assert_eq!(request(&*store, &call, &repeat).await, waiting);
        assert!(store.waiting_approvals().await.unwrap().contains(&first));

        let answered = store.answer_approval(&first.id, verdict, &operator, LogPolicy::default());
        assert_eq!(answered.await.unwrap(), first);
        assert!(!store.waiting_approvals().await.unwrap().contains(&first));
        let again = store.answer_approval(&first.id, verdict, &operator, LogPolicy::default());
        assert_eq!(again.await.unwrap_err().kind(), ErrorKind::NotFound);

        let statuses = in_parallel(database, async |_, store| {
            request(&*store, &call, &repeat).await
        });
        assert_eq!(
            statuses.iter().filter(|status| **status == answer).count(),
            1
        );
    }
    assert_eq!(
        logged_actions(&*store).await,
        [Action::Approve, Action::Deny]
    );
}

pub(super) async fn an_expired_approval_cannot_be_answered(database: &impl TestDatabase) {
    let store = database.open();
    request(&*store, "call", &approval("old", "ann", Duration::ZERO)).await;
    assert_eq!(store.waiting_approvals().await.unwrap(), []);
    let operator = Principal::operator();
    let answered = store.answer_approval("old", Verdict::Approve, &operator, LogPolicy::default());
    assert_eq!(answered.await.unwrap_err().kind(), ErrorKind::NotFound);

    let new = approval("new", "ann", MINUTE);
    assert_eq!(
        request(&*store, "call", &new).await,
        ApprovalStatus::Waiting(Box::new(new))
    );
}

pub(super) async fn each_principal_has_its_own_room_for_approvals(database: &impl TestDatabase) {
    let store = database.open();
    let is_refused = async |id: &str, principal: &str| {
        let status = request(&*store, id, &approval(id, principal, MINUTE)).await;
        status == ApprovalStatus::TooManyWaiting
    };
    for number in 0..MAX_WAITING {
        assert!(!is_refused(&number.to_string(), "ann").await);
    }
    assert!(is_refused("one more", "ann").await);
    assert!(!is_refused("the first", "bob").await);
}

pub(super) async fn approvals_fill_their_room_at_their_parsed_size(database: &impl TestDatabase) {
    let store = database.open();
    let mut heavy = approval("heavy", "ann", MINUTE);
    heavy.arguments = vec![vec![0]; 100_000].into();
    assert!(heavy.arguments.to_string().len() < 1 << 20);
    let status = request(&*store, "heavy", &heavy).await;
    assert!(matches!(status, ApprovalStatus::Waiting(_)));
    let next = request(&*store, "next", &approval("next", "ann", MINUTE)).await;
    assert_eq!(next, ApprovalStatus::TooManyWaiting);
}
