//! Searching with a model. This one is a BERT with no layers, in which words that mean the same share a vector.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Map, json};
use toolbay::{Call, Host, Principal, Severity, ToolFilter};

use super::{names, search, with_tools};
use crate::support::{Bay, eventually};

const MEANINGS: [&[&str]; 4] = [
    &["weather", "rain", "umbrella"],
    &["money", "coins", "cash"],
    &["secret", "classified"],
    &["music", "songs"],
];
const DIMENSIONS: usize = 20;

fn model_files() -> HashMap<&'static str, Vec<u8>> {
    // An unknown word has no meaning. Each other word points along the axis of its own.
    let mut vocabulary = Map::from_iter([("[UNK]".to_owned(), json!(0))]);
    let mut word_vectors = vec![0.0; DIMENSIONS];
    for (meaning, words) in MEANINGS.iter().enumerate() {
        for word in *words {
            vocabulary.insert(word.to_string(), json!(vocabulary.len()));
            let mut vector = [0.0_f32; DIMENSIONS];
            (vector[6 * meaning], vector[6 * meaning + 1]) = (1.0, -1.0);
            word_vectors.extend(vector);
        }
    }
    let config = json!({
        "model_type": "bert", "vocab_size": vocabulary.len(), "hidden_size": DIMENSIONS, "num_hidden_layers": 0,
        "num_attention_heads": 1, "intermediate_size": 1, "hidden_act": "gelu", "hidden_dropout_prob": 0,
        "max_position_embeddings": 16, "type_vocab_size": 1, "initializer_range": 0, "layer_norm_eps": 1e-6, "pad_token_id": 0,
    });
    let weights = safetensors([
        (
            "word_embeddings.weight",
            vec![vocabulary.len(), DIMENSIONS],
            word_vectors,
        ),
        (
            "position_embeddings.weight",
            vec![16, DIMENSIONS],
            vec![0.0; 16 * DIMENSIONS],
        ),
        (
            "token_type_embeddings.weight",
            vec![1, DIMENSIONS],
            vec![0.0; DIMENSIONS],
        ),
        ("LayerNorm.weight", vec![DIMENSIONS], vec![1.0; DIMENSIONS]),
        ("LayerNorm.bias", vec![DIMENSIONS], vec![0.0; DIMENSIONS]),
    ]);
    let tokenizer = json!({
        "normalizer": { "type": "Lowercase" },
        "pre_tokenizer": { "type": "Whitespace" },
        "model": { "type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]" },
    });
    HashMap::from([
        ("config.json", config.to_string().into()),
        ("tokenizer.json", tokenizer.to_string().into()),
        (
            "1_Pooling/config.json",
            r#"{"pooling_mode_mean_tokens": true}"#.into(),
        ),
        ("model.safetensors", weights),
    ])
}

fn safetensors<const N: usize>(tensors: [(&str, Vec<usize>, Vec<f32>); N]) -> Vec<u8> {
    let (mut header, mut data) = (json!({}), Vec::new());
    for (name, shape, numbers) in tensors {
        let start = data.len();
        data.extend(numbers.into_iter().flat_map(f32::to_le_bytes));
        header[format!("embeddings.{name}")] =
            json!({ "dtype": "F32", "shape": shape, "data_offsets": [start, data.len()] });
    }
    let header = header.to_string().into_bytes();
    [&(header.len() as u64).to_le_bytes()[..], &header, &data].concat()
}

fn with_model() -> Bay {
    let bay = Bay::new();
    for (name, content) in model_files() {
        bay.write(&format!("models/tiny/{name}"), content);
    }
    let tools = [
        json!({ "name": "forecast", "description": "Tells of rain." }),
        json!({ "name": "wallet", "description": "Counts coins." }),
        json!({ "name": "cash", "description": "Plays songs and more songs." }),
        json!({ "name": "vault", "description": "Reads what is classified.", "roles": ["spy"] }),
        json!({ "name": "ping", "description": "Answers.", "search_hints": ["heartbeat"] }),
    ];
    with_tools(&bay, "mixed", tools);
    bay.operator("search: { model: models/tiny }");
    bay
}

fn found(host: &Host, query: &str) -> Vec<String> {
    let tools = host.search(query, 5, &ToolFilter::all()).unwrap();
    tools.into_iter().map(|tool| tool.name).collect()
}

#[tokio::test]
async fn a_tool_is_found_by_meaning_by_its_words_and_first_by_its_name() {
    let bay = with_model();
    let host = bay.host().await;
    assert_eq!(found(&host, "do I need an umbrella"), ["forecast"]);
    assert_eq!(found(&host, "money"), ["wallet", "cash"]);
    assert_eq!(found(&host, "cash"), ["cash", "wallet"]);
    assert_eq!(found(&host, "heartbeat"), ["ping"]);
    assert_eq!(found(&host, &"umbrella ".repeat(10_000)), ["forecast"]);
    for nothing in ["", "?", "xyzzy"] {
        assert!(found(&host, nothing).is_empty(), "{nothing}");
    }
}

#[tokio::test]
async fn a_principal_finds_only_what_it_may_call() {
    let bay = with_model();
    let host = bay.host().await;
    let (spy, guest) = (Principal::new("s", ["spy"]), Principal::new("g", ["guest"]));
    assert_eq!(names(&search(&host, &spy, "a secret").await), ["vault"]);
    assert!(names(&search(&host, &guest, "a secret").await).is_empty());
}

#[tokio::test]
async fn new_tools_and_a_changed_operator_file_are_followed() {
    let bay = with_model();
    let host = bay.builder().watch(true).open().await.unwrap();
    host.prepare_search().await.unwrap();
    with_tools(
        &bay,
        "later",
        [json!({ "name": "almanac", "description": "Past weather." })],
    );
    eventually("the new tool is found", async || {
        found(&host, "umbrella").len() == 2
    })
    .await;
    bay.operator("{}");
    eventually("only words count", async || {
        found(&host, "umbrella").is_empty()
    })
    .await;
}

#[tokio::test]
async fn with_a_broken_model_search_goes_by_words_and_says_so() {
    let other_type = r#"{"model_type": "mpnet"}"#;
    for (file, content, cause) in [
        ("model.safetensors", "cut short", "model.safetensors: "),
        ("tokenizer.json", "{}", "tokenizer.json: "),
        ("config.json", other_type, "choose a BERT model"),
    ] {
        let bay = with_model();
        bay.write(&format!("models/tiny/{file}"), content);
        let host = bay.host().await;
        let error = host.prepare_search().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");

        let call = Call::new("search_tools", json!({ "query": "rain" }));
        let output = host.call(call).await.outcome.unwrap();
        assert_eq!(names(&output.data["tools"]), ["forecast"]);
        assert!(output.messages[0].contains("by words alone"));
        let [problem] = &host.problems()[..] else {
            panic!("{:?}", host.problems());
        };
        assert!(problem.severity == Severity::Warning && problem.message.contains(cause));
    }
}

#[tokio::test]
async fn vectors_are_cached_by_text_and_a_torn_cache_is_mended() {
    let bay = with_model();
    let cache_len = async || {
        let host = bay.builder().cache(bay.path("cache")).open().await.unwrap();
        host.prepare_search().await.unwrap();
        assert_eq!(found(&host, "umbrella")[0], "forecast");
        let file = fs::read_dir(bay.path("cache/models"))
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        (file.path(), file.metadata().unwrap().len())
    };
    let (file, len) = cache_len().await;
    assert_eq!(cache_len().await.1, len);

    // Five tools have ten texts. This one adds only its name.
    with_tools(
        &bay,
        "twin",
        [json!({ "name": "purse", "description": "Counts coins." })],
    );
    assert_eq!(cache_len().await.1, len / 10 * 11);
    fs::write(&file, &fs::read(&file).unwrap()[..len as usize / 2 + 7]).unwrap();
    assert_eq!(cache_len().await.1, len / 10 * 11);
}

#[test]
fn a_model_is_downloaded_once_and_only_if_it_is_named() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let hub = format!("http://{}", listener.local_addr().unwrap());
    let tokens = Arc::<Mutex<Vec<String>>>::default();
    let answer = {
        let tokens = tokens.clone();
        async move |uri: Uri, headers: HeaderMap| {
            tokens
                .lock()
                .unwrap()
                .push(headers["authorization"].to_str().unwrap().to_owned());
            let name = uri.path().trim_start_matches("/acme/tiny/resolve/v1/");
            model_files().remove(name).ok_or(StatusCode::NOT_FOUND)
        }
    };
    runtime.spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await });

    let bay = with_model();
    let run = |line: &str| {
        let mut command = bay.command(&Vec::from_iter(line.split(' ')));
        command
            .env("HF_ENDPOINT", &hub)
            .env("HF_TOKEN", "hf_1")
            .env("TOOLBAY_CACHE", bay.path("cache"));
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    bay.operator("{}");
    assert!(!run("search umbrella").contains("forecast"));
    bay.operator("search: { model: acme/tiny@v1 }");
    run("list");
    assert!(tokens.lock().unwrap().is_empty());

    run("check --compile --strict");
    assert_eq!(*tokens.lock().unwrap(), ["Bearer hf_1"; 4]);
    assert!(run("search umbrella").contains("forecast"));
    assert_eq!(tokens.lock().unwrap().len(), 4);

    bay.operator("search: { model: acme/missing }");
    let printed = run("search rain");
    for expected in [
        "forecast",
        "by words alone",
        "404",
        "check the model's name",
    ] {
        assert!(printed.contains(expected), "{printed}");
    }
}
