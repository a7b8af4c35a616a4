//! A small front end of its own, built on the public API alone.
//!
//! It turns lines of text into uses of an [`Access`], which applies the user's rights. So it holds no rules
//! about who may do what, and cannot disagree with the CLI, MCP or HTTP.
//!
//! ```sh
//! cargo run --example frontend             # plays a script, and checks each reply
//! cargo run --example frontend -- --stdin  # takes your commands
//! ```

use std::error::Error;
use std::path::Path;
use std::{env, fs, io};

use serde_json::{Value, json};
use toolbay::{Access, Approval, ApprovalDecision, Call, Host, LogFilter, NativeTool, ToolFilter};

const USAGE: &str = "commands: search WORDS, call TOOL JSON, log";

const OPERATOR_FILE: &str = r#"
principals:
  ada: { permissions: ["tool:approve", "tool:audit"] }
  guest: {}
"#;

/// Who types each command of the demonstration, the command, and a part of the reply that it must get.
const SCRIPT: [(&str, &str, &str); 7] = [
    ("ada", "search add two numbers", "add: "),
    ("ada", r#"call add {"a": 2, "b": 3}"#, "5"),
    ("ada", r#"call pay {"amount": 20}"#, r#"{"paid":20}"#),
    ("ada", r#"call pay {"amount": 9000}"#, "PERMISSION_DENIED"),
    // A guest may not approve, so the guest is never asked.
    ("guest", r#"call pay {"amount": 20}"#, "APPROVAL_REQUIRED"),
    ("guest", "log", "lacks the permission"),
    ("ada", "log", "ada Approve pay"),
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Puts a call before the user, and may block until the user has decided.
type AskUser = fn(&Approval) -> ApprovalDecision;

#[tokio::main]
async fn main() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let host = open_host(scratch.path()).await?;
    match env::args().nth(1).as_deref() {
        None => play_script(&host).await,
        Some("--stdin") => read_commands(&host.access(host.principal("ada")?)).await,
        Some(_) => Err("the only option is --stdin".into()),
    }
}

/// A host with the bundled plugins, and a tool `pay` that needs approval.
async fn open_host(scratch: &Path) -> Result<Host> {
    let operator_file = scratch.join("toolbay.yaml");
    fs::write(&operator_file, OPERATOR_FILE)?;
    let host = Host::builder()
        .manifests(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests"))
        .config(operator_file)
        .state(scratch.join("state"))
        .cache(scratch.join("cache"))
        .open()
        .await?;

    let schema = json!({
        "type": "object",
        "properties": { "amount": { "type": "integer" } },
        "required": ["amount"],
    });
    let pay = NativeTool::new("pay", "Pay a bill.", schema, async |arguments: Value| {
        Ok(json!({ "paid": arguments["amount"] }))
    });
    host.register(pay.requires_approval())?;
    Ok(host)
}

async fn play_script(host: &Host) -> Result<()> {
    for (user, command, expected) in SCRIPT {
        println!("{user}> {command}");
        let access = host.access(host.principal(user)?);
        let reply = reply_to(&access, command, approve_small_payments).await;
        println!("{reply}");
        if !reply.contains(expected) {
            return Err(format!("the reply should contain `{expected}`").into());
        }
    }
    Ok(())
}

fn approve_small_payments(approval: &Approval) -> ApprovalDecision {
    let amount = approval.arguments["amount"].as_u64();
    let is_small = amount.is_some_and(|amount| amount <= 100);
    println!(
        "{} {}",
        question(approval),
        if is_small { "y" } else { "n" }
    );
    if is_small {
        ApprovalDecision::Approve
    } else {
        ApprovalDecision::Refuse
    }
}

async fn read_commands(access: &Access) -> Result<()> {
    println!("{USAGE}");
    while let Some(command) = tokio::task::spawn_blocking(read_line).await? {
        println!("{}", reply_to(access, &command, ask_on_stdin).await);
    }
    Ok(())
}

fn ask_on_stdin(approval: &Approval) -> ApprovalDecision {
    println!("{}", question(approval));
    match read_line().as_deref() {
        Some("y") => ApprovalDecision::Approve,
        Some(_) => ApprovalDecision::Refuse,
        None => ApprovalDecision::Unanswered,
    }
}

fn read_line() -> Option<String> {
    io::stdin().lines().next()?.ok()
}

fn question(approval: &Approval) -> String {
    printable(&format!(
        "Run {} with {}? [y/n]",
        approval.tool, approval.arguments
    ))
}

/// Carries out one command, and gives the text to show.
async fn reply_to(access: &Access, command: &str, ask: AskUser) -> String {
    let (verb, rest) = command.split_once(' ').unwrap_or((command, ""));
    let lines = match verb {
        "search" => search(access, rest),
        "call" => call(access, rest, ask).await,
        "log" => log(access),
        _ => Err(USAGE.into()),
    };
    let lines = lines.unwrap_or_else(|error| vec![error.to_string()]);
    let lines: Vec<String> = lines.iter().map(|line| printable(line)).collect();
    lines.join("\n")
}

fn search(access: &Access, words: &str) -> Result<Vec<String>> {
    let tools = access.search(words, 3, &ToolFilter::all())?;
    let lines = tools
        .iter()
        .map(|tool| format!("{}: {}", tool.name, tool.description));
    Ok(lines.collect())
}

async fn call(access: &Access, tool_and_arguments: &str, ask: AskUser) -> Result<Vec<String>> {
    let (tool, arguments) = tool_and_arguments.split_once(' ').ok_or(USAGE)?;
    let call = Call::new(tool, serde_json::from_str(arguments)?);
    let call = call.on_approval(move |approval| async move {
        let decision = tokio::task::spawn_blocking(move || ask(&approval)).await;
        decision.unwrap_or(ApprovalDecision::Unanswered)
    });
    let output = access.call(call).await.outcome?;
    Ok(vec![output.data.to_string()])
}

fn log(access: &Access) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for entry in access.log(&LogFilter::latest(10))? {
        let outcome = entry.outcome.unwrap_or_default();
        lines.push(format!(
            "{} {:?} {} {outcome}",
            entry.principal, entry.action, entry.tool
        ));
    }
    Ok(lines)
}

/// Text from a tool is untrusted, and its control characters must not reach the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
