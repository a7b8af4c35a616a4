//! The tools that the MCP conformance suite calls. Their names are the suite's.

use std::thread;
use std::time::Duration;

use toolbay_sdk::serde_json::Map;
use toolbay_sdk::{Media, Output, Result, Value, log, progress, tool};

const PIXEL: &[u8] = include_bytes!("pixel.png");
const SILENCE: &[u8] = include_bytes!("silence.wav");

/// Spreads notifications out, so that they arrive while the call runs.
const PAUSE: Duration = Duration::from_millis(50);

fn media(mime_type: &str, bytes: &[u8], uri: Option<&str>) -> Media {
    Media {
        mime_type: mime_type.into(),
        bytes: bytes.into(),
        uri: uri.map(Into::into),
    }
}

/// Give text.
#[tool]
fn test_simple_text() -> &'static str {
    "Some text."
}

/// Give an image.
#[tool]
fn test_image_content() -> Result<Output> {
    Ok(Output::new("One red pixel.")?.with_media(media("image/png", PIXEL, None)))
}

/// Give a sound.
#[tool]
fn test_audio_content() -> Result<Output> {
    Ok(Output::new("A millisecond of silence.")?.with_media(media("audio/wav", SILENCE, None)))
}

/// Give a resource.
#[tool]
fn test_embedded_resource() -> Result<Output> {
    let resource = media(
        "text/plain",
        b"A resource's text.",
        Some("test://embedded-resource"),
    );
    Ok(Output::new("A resource.")?.with_media(resource))
}

/// Give text, an image and a resource.
#[tool]
fn test_multiple_content_types() -> Result<Output> {
    let resource = media(
        "application/json",
        br#"{"value":1}"#,
        Some("test://mixed-content-resource"),
    );
    Ok(test_image_content()?.with_media(resource))
}

/// Log three lines.
#[tool]
fn test_tool_with_logging() -> &'static str {
    for stage in ["Started", "Working", "Finished"] {
        log::info(stage);
        thread::sleep(PAUSE);
    }
    "Logged three lines."
}

/// Report progress three times.
#[tool]
fn test_tool_with_progress() -> &'static str {
    for done in [0.0, 50.0, 100.0] {
        progress(done, Some(100.0), None);
        thread::sleep(PAUSE);
    }
    "Reported progress three times."
}

/// Fail.
#[tool]
fn test_error_handling() -> Result<(), &'static str> {
    Err("this tool always fails")
}

/// Give back the arguments, under whatever schema the manifest has.
#[tool]
fn echo(#[serde(flatten)] arguments: Map<String, Value>) -> Map<String, Value> {
    arguments
}
