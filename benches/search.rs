//! How well and how fast tools are found: `cargo bench --bench search -- DATA [MODEL]`.
//!
//! `DATA` is a folder with `tools.json`, an object of names and descriptions, and `queries.csv`, whose rows
//! after the header hold a request and the tool that serves it. MetaTool's ToolE set has this form.
//! `MODEL` is the operator file's `search.model`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde_json::json;
use toolbay::{Call, Host, Severity};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The size of the catalogue that is timed. The data's tools are repeated, each time with a number, to fill it.
const TIMED_TOOLS: usize = 10_000;
const MAX_TOOLS_IN_MANIFEST: usize = 1000;
const TIMED_QUERIES: usize = 500;

#[tokio::main]
async fn main() -> Result<()> {
    // Cargo adds `--bench`.
    let mut arguments = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with("--"));
    let Some(data) = arguments.next().map(PathBuf::from) else {
        eprintln!("search: nothing measured; give a folder with tools.json and queries.csv");
        return Ok(());
    };
    let tools: BTreeMap<String, String> =
        serde_json::from_slice(&fs::read(data.join("tools.json"))?)?;
    let queries: Vec<(String, String)> = csv::Reader::from_path(data.join("queries.csv"))?
        .deserialize()
        .collect::<csv::Result<_>>()?;
    if tools.is_empty() || queries.is_empty() {
        return Err("the data holds no tools or no queries".into());
    }
    let model = arguments.next();
    accuracy(&tools, &queries, model.as_deref()).await?;
    speed(&tools, &queries, model.as_deref()).await
}

async fn accuracy(
    tools: &BTreeMap<String, String>,
    queries: &[(String, String)],
    model: Option<&str>,
) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let host = open(
        scratch.path(),
        tools
            .iter()
            .map(|(name, text)| (valid_name(name), text.clone())),
        model,
    )
    .await?;
    let (mut first, mut in_five) = (0_u32, 0_u32);
    for (query, wanted) in queries {
        let place = search(&host, query)
            .await?
            .iter()
            .position(|name| *name == valid_name(wanted));
        first += u32::from(place == Some(0));
        in_five += u32::from(place.is_some());
    }
    let percent = |count| 100.0 * f64::from(count) / queries.len() as f64;
    println!("{} tools, {} requests", tools.len(), queries.len());
    println!("  right tool first   {:.1}%", percent(first));
    println!("  in the first five  {:.1}%", percent(in_five));
    Ok(())
}

async fn speed(
    tools: &BTreeMap<String, String>,
    queries: &[(String, String)],
    model: Option<&str>,
) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let copies = tools.iter().cycle().zip(0..TIMED_TOOLS);
    let copies = copies.map(|((name, text), copy)| {
        (
            format!("{}_{copy}", valid_name(name)),
            format!("{text} {copy}"),
        )
    });
    let start = Instant::now();
    drop(open(scratch.path(), copies.clone(), model).await?);
    let cold = start.elapsed();
    let host = open(scratch.path(), copies, model).await?;
    println!("{TIMED_TOOLS} tools are ready for a search");
    println!(
        "  with an empty cache  {cold:.2?}\n  with a warm one      {:.2?}",
        start.elapsed() - cold
    );

    let mut times: Vec<Duration> = Vec::new();
    for (query, _) in queries
        .iter()
        .step_by(queries.len().div_ceil(TIMED_QUERIES))
    {
        let start = Instant::now();
        search(&host, query).await?;
        times.push(start.elapsed());
    }
    println!("{TIMED_TOOLS} tools, one call of search_tools");
    println!("  first, with indexing  {:.2?}", times[0]);
    times.sort_unstable();
    println!(
        "  p50  {:.2?}\n  p99  {:.2?}",
        times[times.len() / 2],
        times[times.len() * 99 / 100]
    );
    Ok(())
}

/// A host whose tools have these names and descriptions.
async fn open(
    home: &Path,
    tools: impl Iterator<Item = (String, String)>,
    model: Option<&str>,
) -> Result<Host> {
    let tools = tools.map(|(name, description)| {
        json!({ "name": name, "description": description, "export": "add", "input_schema": { "type": "object" } })
    });
    let manifests = home.join("manifests");
    fs::create_dir_all(&manifests)?;
    for (number, tools) in Vec::from_iter(tools)
        .chunks(MAX_TOOLS_IN_MANIFEST)
        .enumerate()
    {
        let name = format!("data{number}");
        let manifest =
            json!({ "name": name, "component": "data.wasm", "deferred": true, "tools": tools });
        fs::write(manifests.join(name + ".json"), manifest.to_string())?;
    }
    fs::write(
        manifests.join("data.wasm"),
        include_bytes!("../manifests/add.wasm"),
    )?;
    let settings = json!({ "search": { "model": model } });
    fs::write(home.join("toolbay.yaml"), settings.to_string())?;

    let builder = Host::builder()
        .manifests(manifests)
        .config(home.join("toolbay.yaml"));
    let host = builder
        .state(home.join("state"))
        .cache(home.join("cache"))
        .open()
        .await?;
    host.prepare_search().await?;
    match host
        .problems()
        .iter()
        .find(|problem| problem.severity == Severity::Error)
    {
        Some(problem) => Err(problem.to_string().into()),
        None => Ok(host),
    }
}

/// The names of the first five matches.
async fn search(host: &Host, query: &str) -> Result<Vec<String>> {
    let output = host
        .call(Call::new(
            "search_tools",
            json!({ "query": query, "limit": 5 }),
        ))
        .await
        .outcome?;
    let matches = output.data["tools"].as_array().into_iter().flatten();
    Ok(matches
        .filter_map(|tool| tool["name"].as_str())
        .map(str::to_owned)
        .collect())
}

fn valid_name(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric(), "_")
}
