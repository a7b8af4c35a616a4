//! A tool is offered exactly when it can be called.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use toolbay::{Call, ErrorCode, Format, GrantOptions, Host, Principal, Status, ToolFilter};

use super::{code, names, search, with_tools};
use crate::support::Bay;

const ROLES: [&str; 3] = ["red", "green", "blue"];
const OPEN_TOOLS: [&str; 6] = ["get_a", "get_b", "get_c", "set_a", "set_b", "set_c"];
/// The tool of a plugin that needs a grant.
const ASKER: &str = "asker";
const PRINCIPALS: [&str; 3] = ["ann", "bob", "cy"];

fn some_of(rng: &mut Rng, all: &[&'static str]) -> Vec<&'static str> {
    all.iter().copied().filter(|_| rng.u8(..3) == 0).collect()
}

fn random_operator_file(rng: &mut Rng) -> Value {
    let mut file = json!({});
    for name in PRINCIPALS {
        let entry = &mut file["principals"][name];
        entry["roles"] = json!(some_of(rng, &ROLES));
        entry["permissions"] = json!(some_of(rng, &["tool:execute", "tool:audit"]));
        if rng.bool() {
            entry["tools"] = json!(some_of(rng, &["get_*", "*_a", "set_b", "ask*", "*"]));
        }
    }
    for tool in OPEN_TOOLS {
        let choices = [
            ("roles", json!(some_of(rng, &ROLES))),
            ("enabled", rng.bool().into()),
            ("deferred", rng.bool().into()),
        ];
        for (key, value) in choices.into_iter().filter(|_| rng.u8(..3) == 0) {
            file["plugins"]["open"]["tools"][tool][key] = value;
        }
    }
    file
}

fn random_change(rng: &mut Rng, host: &Host) {
    let target = rng
        .choice([&OPEN_TOOLS[..], &["open", ASKER]].concat())
        .unwrap();
    let done = match rng.u8(..6) {
        0 | 1 => host.enable(target),
        2 => host.disable(target),
        3 => host.reset(target),
        4 => host.grant(ASKER, &GrantOptions::new()),
        _ => host.revoke(ASKER),
    };
    done.unwrap();
}

/// Checks every way of being offered against both ways of calling, and gives each call's code.
async fn check(host: &Host, principal: &Principal, case: &str) -> Vec<Option<ErrorCode>> {
    let (mut callable, mut codes) = (BTreeSet::new(), Vec::new());
    for tool in OPEN_TOOLS.into_iter().chain([ASKER]) {
        let direct = host
            .call(Call::new(tool, json!({})).principal(principal.clone()))
            .await;
        let carried = host
            .call(Call::new("call_tool", json!({ "name": tool })).principal(principal.clone()))
            .await;
        assert_eq!(direct.outcome, carried.outcome, "{case}: {tool}");
        callable.extend(direct.outcome.is_ok().then(|| tool.to_owned()));
        codes.push(code(&direct));
    }

    let found = names(&search(host, principal, "tool").await);
    assert_eq!(BTreeSet::from_iter(found), callable, "{case}: search_tools");

    let filter = ToolFilter::all().principal(principal.clone());
    for tools in [
        host.list(&filter).unwrap(),
        host.search("tool", 50, &filter).unwrap(),
    ] {
        let ready = tools
            .iter()
            .filter(|tool| tool.status == Status::Ready)
            .map(|tool| tool.name.clone());
        assert_eq!(
            ready.collect::<BTreeSet<_>>(),
            callable,
            "{case}: list and search"
        );
        let refused = codes
            .iter()
            .filter(|code| **code == Some(ErrorCode::PermissionDenied));
        assert_eq!(
            tools.len() + refused.count(),
            codes.len(),
            "{case}: what is refused is not listed"
        );
    }

    let (deferred, mut listed): (Vec<_>, Vec<_>) = callable
        .iter()
        .cloned()
        .partition(|tool| host.tool(tool).unwrap().deferred);
    let finders = ["search_tools", "call_tool"]
        .into_iter()
        .filter(|_| !deferred.is_empty())
        .map(String::from);
    listed.extend(finders.clone());
    for format in [
        Format::Mcp,
        Format::OpenAi,
        Format::OpenAiResponses,
        Format::Gemini,
    ] {
        assert_eq!(
            names(&host.describe(principal, format)),
            listed,
            "{case}: {format}"
        );
    }
    let all: Vec<String> = callable.into_iter().chain(finders).collect();
    assert_eq!(
        names(&host.describe(principal, Format::Anthropic)),
        all,
        "{case}: anthropic"
    );
    let markdown = host.describe(principal, Format::Markdown);
    let sections = markdown
        .as_str()
        .unwrap()
        .lines()
        .filter_map(|line| line.strip_prefix("## "));
    assert_eq!(sections.collect::<Vec<_>>(), listed, "{case}: markdown");
    codes
}

#[tokio::test]
async fn a_tool_is_offered_exactly_when_it_can_be_called() {
    let (bay, mut rng) = (Bay::new(), Rng::with_seed(4));
    let tool =
        |name| json!({ "name": name, "roles": some_of(&mut rng, &ROLES), "deferred": rng.bool() });
    with_tools(&bay, "open", OPEN_TOOLS.map(tool));
    let asker = "{name: asker, export: echo, description: A tool., roles: [red], capabilities: {env: [TZ]}}";
    bay.plugin(ASKER, "probe", asker);
    let host = bay.host().await;

    let mut seen = BTreeSet::new();
    for round in 0..40 {
        let file = random_operator_file(&mut rng);
        bay.operator(&file.to_string());
        host.reload();
        assert_eq!(host.problems(), []);
        (0..3).for_each(|_| random_change(&mut rng, &host));
        let named = PRINCIPALS.map(|name| host.principal(name).unwrap());
        for principal in named.iter().chain([&Principal::operator()]) {
            let codes = check(
                &host,
                principal,
                &format!("round {round}, {}, {file}", principal.name()),
            )
            .await;
            seen.extend(
                codes
                    .into_iter()
                    .map(|code| code.map_or("ok", ErrorCode::as_str)),
            );
        }
    }
    assert_eq!(
        Vec::from_iter(seen),
        [
            "PERMISSION_DENIED",
            "TOOL_DISABLED",
            "TOOL_UNAVAILABLE",
            "ok"
        ]
    );
}

#[tokio::test]
async fn a_refusal_or_a_suggestion_tells_nothing_of_a_hidden_tool() {
    let bay = Bay::new();
    let schema = json!({ "required": ["launch_code"] });
    with_tools(
        &bay,
        "army",
        [json!({ "name": "launch", "roles": ["general"], "input_schema": schema })],
    );
    let host = bay.host().await;
    host.disable("launch").unwrap();
    let as_private = async |name| {
        let call = Call::new(name, json!({})).principal(Principal::new("private", ["cook"]));
        host.call(call).await.outcome.unwrap_err()
    };

    let refusal = as_private("launch").await;
    assert!(
        refusal.code == ErrorCode::PermissionDenied && !refusal.message.contains("launch_code"),
        "{refusal}"
    );
    let slip = as_private("lanuch").await;
    assert!(
        slip.code == ErrorCode::ToolNotFound && !format!("{slip:?}").contains("launch"),
        "{slip}"
    );
}
