//! What is taken from an author's folder, whether it is installed from there or published first.

use serde_json::json;

use super::registry::Registry;
use super::{author, contents};
use crate::servers::package;
use crate::support::Bay;

/// Installs the plugin at `path` both ways, and gives the two hosts. Neither has any file but the plugin's own.
fn installed_both_ways(writer: &Bay, path: &str) -> [Bay; 2] {
    let oci = Registry::start();
    writer.write("author/unrelated.js", "secret");
    writer.write("author/.env", "secret");
    writer
        .run(&["publish", path, &oci.reference("1")])
        .exits(0)
        .prints("/tools/demo@sha256:");
    [writer.path(path).display().to_string(), oci.reference("1")].map(|source| {
        let bay = Bay::new();
        bay.run(&["install", &source]).exits(0);
        assert!(
            !contents(&bay)
                .values()
                .any(|checksum| *checksum == crc32fast::hash(b"secret"))
        );
        bay.sh("check --strict").exits(0);
        bay
    })
}

#[test]
fn a_component_comes_with_its_assets_and_its_exact_version() {
    let writer = Bay::new();
    writer.write("author/share/deep/data.json", "{}");
    author(&writer, "1.10", &["read"], "assets: { /share: ./share }");
    for bay in installed_both_ways(&writer, "author") {
        assert_eq!(bay.sh("call read path=/share/deep/data.json").gives(), "{}");
        assert_eq!(bay.standing("read"), "1.10 ready");
    }

    let manifest = author(&writer, "1", &["read"], "tags: [1.10]");
    writer.refuses(&format!("install {manifest}"), "put that in quotes");
    let manifest = author(&writer, "1", &["read"], "assets: { /all: .. }");
    writer.refuses(&format!("install {manifest}"), "not a plain subfolder");
}

#[test]
fn a_script_comes_with_all_that_it_imports() {
    let writer = Bay::new();
    writer.write(
        "author/node_modules/word/package.json",
        r#"{"exports": "./lib/word.js", "type": "module"}"#,
    );
    writer.write(
        "author/node_modules/word/lib/word.js",
        "export default 'Hello';",
    );
    writer.write("author/parts/mark.ts", "export const mark: string = '!';");
    let script = "import { buildTool } from 'toolbay'; import word from 'word'; import { mark } from './parts/mark.ts';
        buildTool({ name: 'greet', description: 'Greets.', inputSchema: { type: 'object' }, execute: () => word + mark });";
    writer.write("author/greet.tool.ts", script);
    for bay in installed_both_ways(&writer, "author/greet.tool.ts") {
        assert_eq!(bay.sh("call greet").gives(), "Hello!");
    }
}

#[test]
fn a_server_comes_with_its_package() {
    let writer = Bay::new();
    package(
        &writer,
        "demo",
        "serve({ args: () => process.argv.slice(2) });",
        json!({ "mcp": { "args": ["a"] } }),
    );
    for bay in installed_both_ways(&writer, "manifests/demo.yaml") {
        assert_eq!(bay.sh("call args").gives()["value"], json!(["a"]));
    }
}
