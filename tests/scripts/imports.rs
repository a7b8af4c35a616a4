//! What a script can import, and that it can read nothing else beside it.

use std::os::unix::fs::symlink;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn packages_load_in_either_format_and_on_demand() {
    let bay = Bay::new();
    for (file, text) in [
        (
            "modern/package.json",
            r#"{ "type": "module", "exports": { "import": "./main.js" } }"#,
        ),
        (
            "modern/main.js",
            "import { lazy } from 'classic'; export const value = await lazy;",
        ),
        (
            "classic/index.js",
            "try { require('optional') } catch {}\nexports.lazy = () => require('./data.json').n;",
        ),
        ("classic/data.json", r#"{ "n": 1 }"#),
    ] {
        bay.write(&format!("manifests/node_modules/{file}"), text);
    }
    bay.write("manifests/sub/later.ts", "export default 2 as number;");
    let execute = "async () => [value(), (await import('./sub/later')).default]";
    let host = bay
        .script("both", "import { value } from 'modern';", execute)
        .host()
        .await;
    assert_eq!(run(&host, "both").await.unwrap(), json!([1, 2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_script_reads_nothing_beside_it_but_code() {
    let bay = Bay::new();
    let secret = r#"{ "name": "private", "description": "s3cret" }"#;
    bay.write("manifests/private.json", secret);
    bay.write("manifests/token.txt", "s3cret");
    bay.write("outside.js", "export default 's3cret';");
    bay.write("manifests/unnamed.js", "export default 's3cret';");
    bay.write("manifests/node_modules/linked/index.js", "");
    symlink("private.json", bay.path("manifests/disguised.js")).unwrap();
    symlink("../outside.js", bay.path("manifests/outward.js")).unwrap();
    symlink(
        "../../private.json",
        bay.path("manifests/node_modules/linked/data.json"),
    )
    .unwrap();

    let attempts = [
        (
            "import('./private.json')",
            "is not JavaScript or TypeScript",
        ),
        ("import('./token.txt')", "is not JavaScript or TypeScript"),
        (
            "import('./disguised.js')",
            "is not JavaScript or TypeScript",
        ),
        (
            "import('linked/data.json')",
            "is not JavaScript or TypeScript",
        ),
        ("import('../outside.js')", "outside the script's folder"),
        ("import('./outward.js')", "cannot find the file"),
        (
            "import('./un' + 'named.js')",
            "only the modules that its code names in full",
        ),
        (
            "fs.readFileSync(import.meta.dirname + '/token.txt', 'utf8')",
            "ENOENT",
        ),
        ("fs.readdirSync(import.meta.dirname)", "ENOENT"),
    ];
    for (index, (attempt, _)) in attempts.iter().enumerate() {
        // The top level runs while the script loads, and again in the call.
        let prelude = format!(
            "import fs from 'node:fs'; const early = (async () => {attempt})(); early.catch(() => {{}});"
        );
        bay.script(&format!("attempt{index}"), &prelude, "() => early");
    }
    let host = bay.host().await;
    for (index, (_, cause)) in attempts.iter().enumerate() {
        let message = run(&host, &format!("attempt{index}"))
            .await
            .unwrap_err()
            .message;
        assert_contains(&message, cause);
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_call_sees_what_another_did_or_drew() {
    let bay = Bay::new();
    bay.write(
        "manifests/node_modules/count/index.js",
        "let n = 0; module.exports = () => ++n;",
    );
    bay.write(
        "manifests/node_modules/pool/index.js",
        "module.exports = require('crypto').randomUUID();",
    );
    bay.script(
        "count",
        "import next from 'count'; const drawn = Math.random();",
        "() => [next(), drawn]",
    );
    bay.script("pool", "import drawn from 'pool';", "() => [1, drawn]");
    let host = bay.host().await;
    for tool in ["count", "pool"] {
        let (first, second) = (
            run(&host, tool).await.unwrap(),
            run(&host, tool).await.unwrap(),
        );
        assert_eq!([&first[0], &second[0]], [1, 1]);
        assert_ne!(first[1], second[1], "{tool}");
    }
}

#[test]
fn a_package_that_reads_a_variable_as_it_loads_gets_the_granted_one() {
    let bay = Bay::new();
    bay.write(
        "manifests/node_modules/zone/index.js",
        "module.exports = process.env.ZONE;",
    );
    bay.write(
        "manifests/main.ts",
        source("zone", "import zone from 'zone';", "() => zone"),
    );
    bay.write(
        "manifests/zone.yaml",
        "{ name: zone, script: main.ts, capabilities: { env: [ZONE] } }",
    );
    bay.run(&["grant", "zone", "--yes"]).exits(0);
    for zone in ["north", "south"] {
        let output = bay
            .command(&["call", "zone"])
            .env("ZONE", zone)
            .env("PATH", "")
            .output();
        assert_eq!(
            crate::support::Ran::from(output.unwrap()).json()["output"],
            zone
        );
    }
}
