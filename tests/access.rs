//! What a front end can do through the public API, and that each principal's rights hold there.

use serde_json::{Map, Value, json};
use toolbay::{
    Access, Action, ApprovalDecision, Call, Error, ErrorCode, ErrorKind, GrantOptions, Host,
    LogFilter, NativeTool, Permission, Principal, Status, ToolFilter,
};

use crate::support::Bay;

const PRINCIPALS: &str = "
principals:
  guest: { token: 'file:guest.token' }
  admin: { roles: [staff], permissions: ['tool:approve', 'tool:audit'] }
";
const GUEST_TOKEN: &str = "a-token-that-is-long-enough-to-be-accepted";

/// A host with the tools `open`, `staff_only` and `guarded`, of which the last needs approval.
async fn host(bay: &Bay) -> Host {
    bay.write("guest.token", GUEST_TOKEN);
    bay.write("toolbay.yaml", PRINCIPALS);
    let host = bay.host().await;
    let tool = |name: &str| {
        let echo = async |arguments: Value| Ok(arguments);
        NativeTool::new(
            name,
            "Echoes its arguments.",
            json!({ "type": "object" }),
            echo,
        )
    };
    host.register(tool("open")).unwrap();
    host.register(tool("staff_only").role("staff")).unwrap();
    host.register(tool("guarded").requires_approval()).unwrap();
    host
}

fn access(host: &Host, name: &str) -> Access {
    host.access(host.principal(name).unwrap())
}

fn error_kind<T>(result: Result<T, Error>) -> Option<ErrorKind> {
    result.err().map(|error| error.kind())
}

#[tokio::test]
async fn a_principal_cannot_borrow_the_operators_rights() {
    let bay = Bay::new();
    let host = host(&bay).await;
    assert_eq!(host.authenticate("another token"), None);
    let guest = host.access(host.authenticate(GUEST_TOKEN).unwrap());

    let as_operator = ToolFilter::all().principal(Principal::operator());
    let listed = guest.list(&as_operator).unwrap();
    let names: Vec<&str> = listed.iter().map(|tool| &*tool.name).collect();
    assert_eq!(names, ["guarded", "open"]);
    assert_eq!(guest.search("echoes", 10, &as_operator).unwrap().len(), 2);
    assert_eq!(
        error_kind(guest.tool("staff_only")),
        Some(ErrorKind::NotFound)
    );

    let call = Call::new("staff_only", json!({})).principal(Principal::operator());
    let mut results = guest.batch(vec![call.clone()]).await;
    results.push(guest.call(call).await);
    for result in results {
        assert_eq!(
            result.outcome.unwrap_err().code,
            ErrorCode::PermissionDenied
        );
    }
}

#[tokio::test]
async fn every_privileged_method_refuses_a_principal_without_permissions() {
    let bay = Bay::new();
    let guest = access(&host(&bay).await, "guest");
    assert_eq!(guest.permissions(), []);
    let refusals = [
        error_kind(guest.enable("open")),
        error_kind(guest.disable("open")),
        error_kind(guest.reset("open")),
        error_kind(guest.config("open")),
        error_kind(guest.configure("open", Map::new())),
        error_kind(guest.approvals()),
        error_kind(guest.approve("id")),
        error_kind(guest.deny("id")),
        error_kind(guest.stats()),
        error_kind(guest.log(&LogFilter::default())),
        error_kind(guest.problems()),
    ];
    assert_eq!(refusals, [Some(ErrorKind::Refused); 11]);
}

#[tokio::test]
async fn only_an_approver_is_asked_and_the_log_shows_both_calls() {
    let bay = Bay::new();
    let host = host(&bay).await;
    let admin = access(&host, "admin");
    assert_eq!(
        admin.permissions(),
        [Permission::Approve, Permission::Audit]
    );
    let tool_use = json!({ "type": "tool_use", "id": "7", "name": "guarded", "input": { "n": 1 } });
    let call = Call::from_json(tool_use)
        .unwrap()
        .on_approval(async |approval| {
            assert_eq!(approval.arguments, json!({ "n": 1 }));
            ApprovalDecision::Approve
        });

    let unasked = access(&host, "guest").call(call.clone()).await;
    assert_eq!(
        unasked.outcome.unwrap_err().code,
        ErrorCode::ApprovalRequired
    );
    assert_eq!(
        admin.call(call).await.outcome.unwrap().data,
        json!({ "n": 1 })
    );

    let succeeded = admin.log(&LogFilter::default().outcome("ok")).unwrap();
    assert_eq!(succeeded.len(), 1);
    assert_eq!(succeeded[0].action, Action::Call);
    assert_eq!(succeeded[0].principal, "admin");
    assert_eq!(succeeded[0].call_id.as_deref(), Some("7"));
    let by_guest = admin.log(&LogFilter::default().principal("guest")).unwrap();
    assert_eq!(by_guest[0].outcome.as_deref(), Some("APPROVAL_REQUIRED"));
}

#[tokio::test]
async fn a_refresh_follows_the_operator_file() {
    let bay = Bay::new();
    let host = host(&bay).await;
    let guest = access(&host, "guest");
    let admin = access(&host, "admin");
    bay.write("toolbay.yaml", "principals: { admin: { roles: [staff] } }");
    host.reload();
    assert_eq!(admin.refresh().unwrap().permissions(), []);
    assert_eq!(error_kind(guest.refresh()), Some(ErrorKind::Refused));
}

#[tokio::test]
async fn accepting_a_preview_grants_no_more_than_it_showed() {
    let manifest = |access: &str| {
        format!(
            "name: command\ncapabilities: {{ folders: {{ work: {access} }} }}\ntools: [{{ name: cat }}]"
        )
    };
    let bay = Bay::new();
    bay.write("work/note.txt", "");
    let host = bay
        .plugin("command", "command", &manifest("read"))
        .host()
        .await;
    let options = GrantOptions::new().folder("work", bay.path("work"));
    let preview = host.preview_grant("command", &options).unwrap();
    assert_eq!(host.tool("cat").unwrap().status, Status::NeedsGrant);

    bay.plugin("command", "command", &manifest("write"));
    host.reload();
    host.loaded().await;
    host.accept_grant(preview).unwrap();
    assert_eq!(host.tool("cat").unwrap().status, Status::NeedsGrant);

    let preview = host.preview_grant("command", &options).unwrap();
    assert_eq!(preview.changes().len(), 1, "{preview:?}");
    host.accept_grant(preview).unwrap();
    assert_eq!(host.tool("cat").unwrap().status, Status::Ready);
}
