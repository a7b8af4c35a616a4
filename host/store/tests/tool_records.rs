//! The recorded tools of MCP servers.

use super::*;
use crate::model::ServerTools;

fn listing(description: &str) -> ServerTools {
    serde_json::from_value(json!([{ "name": "find", "description": description }])).unwrap()
}

fn record_key(server: usize) -> RecordKey {
    RecordKey {
        plugin: "docs".parse().unwrap(),
        server: Digest::of(server.to_string()),
    }
}

pub(super) async fn a_changed_list_is_held_back_until_it_is_accepted(database: &impl TestDatabase) {
    let (one, other, key) = (database.open(), database.open(), record_key(0));
    let (old, new) = (listing("old"), listing("new"));
    for (event, accepted, held_back) in [
        (ListEvent::Rehearsed(new.clone()), &new, None),
        (ListEvent::Listed(old.clone()), &old, None),
        (ListEvent::Rehearsed(new.clone()), &old, None),
        (ListEvent::Listed(new.clone()), &old, Some(&new)),
        (ListEvent::Listed(old.clone()), &old, None),
        (ListEvent::Accepted(new.clone()), &new, None),
    ] {
        one.change_tool_record(&key, event, None).await.unwrap();
        let record = other.tool_record(key.server).await.unwrap().unwrap();
        assert_eq!(
            (&record.accepted, record.held_back.as_ref()),
            (accepted, held_back)
        );
    }
}

pub(super) async fn only_a_plugins_latest_records_are_kept(database: &impl TestDatabase) {
    let store = database.open();
    for server in 0..=RECORDS_PER_PLUGIN {
        let event = ListEvent::Listed(listing("any"));
        store
            .change_tool_record(&record_key(server), event, None)
            .await
            .unwrap();
    }
    for (server, is_kept) in [(0, false), (1, true), (RECORDS_PER_PLUGIN, true)] {
        let record = store.tool_record(record_key(server).server).await.unwrap();
        assert_eq!(record.is_some(), is_kept, "{server}");
    }
}
