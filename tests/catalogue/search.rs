use serde_json::json;
use toolbay::{ErrorCode, Format, Host, Principal, ToolFilter};

use super::{names, search, with_tools};
use crate::support::{Bay, call};

async fn catalogue(bay: &Bay) -> Host {
    let postcode = json!({ "properties": { "to": { "properties": { "postcode": { "description": "Of the recipient." } } } } });
    let tools = [
        json!({ "name": "closeIssue", "description": "Marks one as done.", "search_hints": ["ticket"] }),
        json!({ "name": "list_issues", "description": "Lists what is open in the tracker." }),
        json!({ "name": "send_parcel", "description": "Ships goods.", "tags": ["logistics"], "input_schema": postcode }),
        json!({ "name": "weatherforecast", "description": "Rain or shine, for a city." }),
        json!({ "name": "crypto", "description": "Prices of coins." }),
        json!({ "name": "notes", "description": "Keeps text about a parcel, a city, a bill or any other thing." }),
        json!({ "name": "lamp_off", "description": "Switches the lamp." }),
        json!({ "name": "lamp_on", "description": "Switches the lamp." }),
        json!({ "name": "who", "description": "Names the user." }),
        json!({ "name": "zh", "description": "查询城市的天气预报" }),
        json!({ "name": "ja", "description": "ファイルを読み込みます" }),
    ];
    with_tools(bay, "mixed", tools);
    bay.host().await
}

fn found(host: &Host, query: &str) -> Vec<String> {
    host.search(query, 5, &ToolFilter::all())
        .unwrap()
        .into_iter()
        .map(|tool| tool.name)
        .collect()
}

#[tokio::test]
async fn the_best_match_comes_first() {
    let bay = Bay::new();
    let host = catalogue(&bay).await;
    for (why, query, best) in [
        ("a name split at its case", "close an issue", "closeIssue"),
        ("a name split at its underscore", "list", "list_issues"),
        ("a stem", "shipping", "send_parcel"),
        ("a hint", "tickets", "closeIssue"),
        ("a tag", "logistics", "send_parcel"),
        ("a nested parameter", "postcode", "send_parcel"),
        ("a parameter's description", "recipient", "send_parcel"),
        ("a name over a description", "parcel", "send_parcel"),
        ("the middle of a word", "fore", "weatherforecast"),
        ("a word that starts the query's", "cryptocurrency", "crypto"),
        ("a small word that decides", "lamp on", "lamp_on"),
        ("nothing but a small word", "who", "who"),
        ("Chinese", "明天天气怎么样", "zh"),
        ("Japanese", "ファイルを開く", "ja"),
        ("full-width letters", "ＣＲＹＰＴＯ", "crypto"),
    ] {
        assert_eq!(
            found(&host, query).first().map(String::as_str),
            Some(best),
            "{why}"
        );
    }
    for query in ["", "?!", "the zeppelin of a"] {
        assert_eq!(found(&host, query), [""; 0], "{query}");
    }
}

#[tokio::test]
async fn only_the_start_of_a_huge_query_is_read() {
    let bay = Bay::new();
    let host = catalogue(&bay).await;
    let noise: String = (0..200_000).map(|n| format!("é{n} ")).collect();
    assert_eq!(found(&host, &format!("coins {noise} tracker")), ["crypto"]);
}

#[tokio::test]
async fn a_search_follows_an_edit() {
    let bay = Bay::new();
    let host = catalogue(&bay).await;
    assert_eq!(found(&host, "coins"), ["crypto"]);
    with_tools(
        &bay,
        "mixed",
        [json!({ "name": "mint", "description": "Strikes a coin." })],
    );
    host.reload();
    host.loaded().await;
    assert_eq!(found(&host, "coins"), ["mint"]);
}

#[tokio::test]
async fn five_hundred_deferred_tools_list_in_two_kilobytes_and_stay_within_reach() {
    let bay = Bay::new();
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] });
    let tool = |n| json!({ "name": format!("tool_{n}"), "deferred": true, "input_schema": schema });
    with_tools(&bay, "many", (0..500).map(tool));
    let (host, operator) = (bay.host().await, Principal::operator());

    let listed = host.describe(&operator, Format::Mcp);
    assert_eq!(names(&listed), ["search_tools", "call_tool"]);
    assert!(listed.to_string().len() < 1900, "{listed}");

    let matches = search(&host, &operator, "tool 317").await;
    assert_eq!(
        (&matches[0]["name"], &matches[0]["inputSchema"]),
        (&json!("tool_317"), &schema)
    );
    for (limit, count) in [(json!(null), 5), (json!(2), 2), (json!(1e9), 50)] {
        let output = call(
            &host,
            "search_tools",
            json!({ "query": "tool", "limit": limit }),
        )
        .await
        .unwrap();
        assert_eq!(names(&output["tools"]).len(), count);
    }
    for arguments in [json!({ "n": 1 }), json!(r#"{"n": 1}"#)] {
        let output = call(
            &host,
            "call_tool",
            json!({ "name": "tool_317", "arguments": arguments }),
        )
        .await;
        assert_eq!(output.unwrap(), json!({ "n": 1 }));
    }
    assert_eq!(host.tool("tool_317").unwrap().stats.call_count, 2);
}

#[tokio::test]
async fn a_wrong_search_or_call_tool_says_why() {
    let bay = Bay::new();
    let host = catalogue(&bay).await;
    for (tool, arguments, code, reason) in [
        (
            "search_tools",
            json!({}),
            ErrorCode::InvalidArguments,
            "/query",
        ),
        (
            "search_tools",
            json!({ "query": "a", "limit": 0 }),
            ErrorCode::InvalidArguments,
            "/limit",
        ),
        (
            "call_tool",
            json!([]),
            ErrorCode::InvalidArguments,
            "object",
        ),
        (
            "call_tool",
            json!({ "name": "who", "city": "Oslo" }),
            ErrorCode::InvalidArguments,
            "city",
        ),
        (
            "call_tool",
            json!({ "name": "note" }),
            ErrorCode::ToolNotFound,
            "notes",
        ),
        (
            "call_tool",
            json!({ "name": "call_tool" }),
            ErrorCode::InvalidArguments,
            "itself",
        ),
    ] {
        let error = call(&host, tool, arguments).await.unwrap_err();
        assert!(
            error.code == code && error.message.contains(reason),
            "{error}"
        );
    }
}
