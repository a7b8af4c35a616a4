//! Asking the client's user to approve a call.

use serde_json::{Value, json};

use super::client::{Client, Mode, token};
use super::{STATELESS_HTTP, STATELESS_STDIO, STDIO, add_as, bay, code, connect_with_forms, text};
use crate::support::{component, wait_until};

on_every_transport_and_era!(
    the_user_is_asked_for_approval,
    a_caller_without_the_right_is_not_asked,
);

/// The retry that answers the question in `asked`.
fn retry(arguments: &Value, asked: &Value, action: &str) -> Value {
    let key = asked["inputRequests"]
        .as_object()
        .unwrap_or_else(|| panic!("{asked}"))
        .keys()
        .next()
        .unwrap();
    json!({
        "name": "guarded",
        "arguments": arguments,
        "inputResponses": { key: { "action": action } },
        "requestState": asked["requestState"],
    })
}

/// Calls `guarded` and answers its question. Gives the question's text and the call's result.
fn answer(client: &mut Client, arguments: &Value, action: &str) -> (String, Value) {
    let id = client.send(
        "tools/call",
        json!({ "name": "guarded", "arguments": arguments }),
    );
    let (question, mut reply) = if client.mode.has_session() {
        let question = client.heard("elicitation/create");
        client.write(json!({ "id": question["id"], "result": { "action": action } }));
        (question, client.reply(id))
    } else {
        let asked = &client.reply(id)["result"];
        let reply = client.request("tools/call", retry(arguments, asked, action));
        (
            asked["inputRequests"]
                .as_object()
                .unwrap()
                .values()
                .next()
                .unwrap()
                .clone(),
            reply,
        )
    };
    (
        question["params"]["message"].as_str().unwrap().to_owned(),
        reply["result"].take(),
    )
}

fn the_user_is_asked_for_approval(mode: Mode) {
    let bay = bay();
    let arguments = json!({ "id": 7 });
    let mut client = connect_with_forms(&bay, mode, "owner");
    let (question, result) = answer(&mut client, &arguments, "accept");
    assert_eq!(question, "Allow `guarded` to run?\n\"id\": 7");
    assert_eq!(result["structuredContent"], arguments);
    assert_eq!(
        code(&answer(&mut client, &arguments, "decline").1),
        "PERMISSION_DENIED"
    );
    assert_eq!(
        code(&answer(&mut client, &arguments, "cancel").1),
        "APPROVAL_REQUIRED"
    );
}

fn a_caller_without_the_right_is_not_asked(mode: Mode) {
    let bay = bay();
    let arguments = json!({ "id": 7 });
    let mut client = connect_with_forms(&bay, mode, "guest");
    let waiting = client.call("guarded", arguments.clone());
    assert_eq!(code(&waiting), "APPROVAL_REQUIRED");

    bay.run(&[
        "approve",
        waiting["_meta"]["toolbay/error"]["details"]["approvalId"]
            .as_str()
            .unwrap(),
    ])
    .exits(0);
    assert_eq!(
        code(&client.call("guarded", json!({ "id": 8 }))),
        "APPROVAL_REQUIRED"
    );
    assert_eq!(
        client.call("guarded", arguments.clone())["structuredContent"],
        arguments
    );
    assert_eq!(
        code(&client.call("guarded", arguments)),
        "APPROVAL_REQUIRED"
    );
    assert!(client.unread.is_empty(), "{:?}", client.unread);
}

#[test]
fn a_client_that_shows_no_forms_is_not_asked() {
    let bay = bay();
    for (mode, capabilities) in [
        (STDIO, json!({})),
        (STATELESS_STDIO, json!({ "elicitation": { "url": {} } })),
    ] {
        let mut client = Client::connect(&bay, mode, "owner", capabilities);
        assert_eq!(
            code(&client.call("guarded", json!({}))),
            "APPROVAL_REQUIRED"
        );
    }
}

#[test]
fn a_question_is_withdrawn_when_its_call_is_cancelled() {
    let bay = bay();
    let mut client = connect_with_forms(&bay, STDIO, "owner");
    let id = client.send("tools/call", json!({ "name": "guarded" }));
    let question = client.heard("elicitation/create");
    client.cancel(id);
    assert_eq!(
        client.heard("notifications/cancelled")["params"]["requestId"],
        question["id"]
    );
}

#[test]
fn an_answer_holds_for_one_call_of_one_component_by_one_principal() {
    let bay = bay();
    let arguments = json!({ "a": 2, "b": 3 });
    std::fs::remove_file(bay.path("manifests/probe.yaml")).unwrap();
    bay.plugin(
        "guarded",
        "add",
        &add_as("guarded", "requires_approval: true"),
    );
    let mut client = connect_with_forms(&bay, STATELESS_HTTP, "owner");
    let send = |client: &mut Client, params: &Value| client.request("tools/call", params.clone());
    let asks_again =
        |reply: Value| assert_eq!(reply["result"]["resultType"], "input_required", "{reply}");
    let approved = retry(
        &arguments,
        &client.call("guarded", arguments.clone()),
        "accept",
    );
    let altered = |key: &str, value: Value| {
        let mut params = approved.clone();
        params[key] = value;
        params
    };

    asks_again(send(
        &mut client,
        &altered("arguments", json!({ "a": 2, "b": 4 })),
    ));
    asks_again(send(
        &mut client,
        &altered("inputResponses", json!({ "other": { "action": "accept" } })),
    ));
    assert_eq!(
        send(&mut client, &altered("requestState", json!("forged")))["error"]["code"],
        -32602
    );
    client.header("authorization", &format!("Bearer {}", token("guest")));
    assert_eq!(
        code(&send(&mut client, &approved)["result"]),
        "APPROVAL_REQUIRED"
    );
    client.header("authorization", &format!("Bearer {}", token("owner")));

    assert_eq!(text(&send(&mut client, &approved)["result"]), "5");
    asks_again(send(&mut client, &approved));

    let asked = client.call("guarded", arguments.clone());
    let original = std::fs::read(component("add")).unwrap();
    let custom_section = b"\0\x02\x01x";
    bay.write(
        "manifests/guarded.wasm",
        [&original[..], custom_section].concat(),
    );
    wait_until("the question is about the new component", || {
        let again = client.call("guarded", arguments.clone());
        again
            .get("inputRequests")
            .is_some_and(|questions| *questions != asked["inputRequests"])
    });
    asks_again(send(&mut client, &retry(&arguments, &asked, "accept")));
}
