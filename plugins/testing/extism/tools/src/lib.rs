//! The tools that the Extism and hyper-mcp test guests share. Where the probe has a tool of the same
//! name, it takes the same arguments. `tests/fixtures/components/README.md` lists them.

use std::fs::{self, File};
use std::hint::black_box;
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use extism_pdk::memory::internal::memory_alloc;
use extism_pdk::{Error, HttpRequest, config, http, var};
use serde_json::{Value, json};

/// The names that [`run`] knows.
#[rustfmt::skip]
pub const TOOLS: &[&str] = &[
    "add", "identity", "counter", "fail", "trap", "exit", "config", "env", "tally", "hoard", "log", "print",
    "read", "write", "list", "write_flood", "open_many", "http",
    "spin", "sleep", "allocate", "allocate_blocks", "output",
];

/// Runs the tool `name`.
pub fn run(name: &str, arguments: &Value) -> Result<Value, Error> {
    static CALLS: AtomicU32 = AtomicU32::new(0);

    let text = |key: &str| arguments[key].as_str().unwrap_or_default();
    let count = |key: &str| arguments[key].as_u64().unwrap_or(1);
    let number = |key: &str| arguments[key].as_f64().unwrap_or_default();
    Ok(match name {
        "add" => json!(number("a") + number("b")),
        "identity" => arguments["value"].clone(),
        "counter" => json!(CALLS.fetch_add(1, Ordering::Relaxed) + 1),
        "fail" => return Err(Error::msg(text("message").to_owned())),
        "trap" => std::process::abort(),
        "exit" => std::process::exit(number("code") as i32),
        "config" => json!(config::get(text("key"))?),
        "env" => std::env::vars().collect(),
        "tally" => json!(tally()?),
        "hoard" => hoard()?,
        "log" => {
            for _ in 0..count("times") {
                extism_pdk::warn!("{}", text("message"));
            }
            json!("logged")
        }
        "print" => {
            for _ in 0..count("times") {
                println!("{}", text("stdout"));
            }
            json!("printed")
        }
        "read" => json!(fs::read_to_string(text("path"))?),
        "write" => json!(fs::write(text("path"), text("content"))?),
        "list" => json!(fs::read_dir(text("path"))?.count()),
        "write_flood" => json!(io::copy(
            &mut io::repeat(b'x'),
            &mut File::create(text("path"))?
        )?),
        "open_many" => loop {
            std::mem::forget(File::open(text("path"))?);
        },
        "http" => request(arguments)?,
        "spin" => loop {
            black_box(());
        },
        "sleep" => json!(std::thread::sleep(Duration::from_millis(count("ms")))),
        "allocate" => loop {
            std::mem::forget(black_box(vec![1_u8; 1 << 20]));
        },
        "allocate_blocks" => allocate_blocks(count("bytes"))?,
        "output" => json!("x".repeat(count("bytes") as usize)),
        _ => return Err(Error::msg(format!("there is no tool `{name}`"))),
    })
}

/// Adds one to a variable.
fn tally() -> Result<u32, Error> {
    let tally = var::get::<u32>("tally")?.unwrap_or(0) + 1;
    var::set("tally", tally)?;
    Ok(tally)
}

/// Sets ever more variables.
fn hoard() -> Result<Value, Error> {
    for index in 0_u64.. {
        var::set(index.to_string(), "x")?;
    }
    Ok(Value::Null)
}

/// Takes blocks of the host's memory until it is refused one.
fn allocate_blocks(len: u64) -> Result<Value, Error> {
    while memory_alloc(len).offset != 0 {}
    Err(Error::msg("the host has no more memory"))
}

fn request(arguments: &Value) -> Result<Value, Error> {
    let mut request = HttpRequest::new(arguments["url"].as_str().unwrap_or_default());
    request.method = arguments["method"].as_str().map(str::to_owned);
    request.headers = serde_json::from_value(arguments["headers"].clone()).unwrap_or_default();
    let response = http::request(&request, arguments["body"].as_str())?;
    let text = String::from_utf8(response.body())?;
    // No filter on the output recognises a secret that is spelt out.
    let body = match arguments["spell"].as_bool() {
        Some(true) => json!(text.chars().collect::<Vec<_>>()),
        _ => json!(text),
    };
    Ok(json!({ "status": response.status_code(), "headers": response.headers(), "body": body }))
}

/// An answer to MCP's `tools/list` with all the [`TOOLS`].
pub fn tool_list() -> Value {
    let describe = |name: &&str| {
        let mut schema = json!({ "type": "object" });
        if *name == "add" {
            schema["properties"] = json!({ "a": { "type": "number" }, "b": { "type": "number" } });
            schema["required"] = json!(["a", "b"]);
        }
        json!({ "name": name, "description": format!("The test tool {name}."), "inputSchema": schema })
    };
    json!({ "tools": TOOLS.iter().map(describe).collect::<Vec<_>>() })
}

/// An MCP result with one text.
pub fn text_result(text: &str, is_error: bool) -> Value {
    json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
}
