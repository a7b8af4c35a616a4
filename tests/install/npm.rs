//! Resolving, checking and unpacking npm packages.

use serde_json::json;

use super::contents;
use super::registry::Registry;
use crate::support::{Bay, Ran};

#[test]
fn each_package_finds_the_versions_that_it_asked_for() {
    let bay = Bay::new();
    let npm = Registry::npm_for(&bay);
    for id in ["core@1.0.0", "core@1.5.0", "core@2.0.0", "lonely@1.0.0"] {
        npm.library(id, json!({}));
    }
    npm.library(
        "addon@1.0.0",
        json!({ "peerDependencies": { "core": "*" } }),
    );
    npm.library(
        "needy@1.0.0",
        json!({ "peerDependencies": { "lonely": "1" } }),
    );
    npm.library(
        "old@1.0.0",
        json!({ "dependencies": { "core": "^1.0", "addon": "1", "cycle": "1" } }),
    );
    npm.library("cycle@1.0.0", json!({ "dependencies": { "old": "1" } }));
    npm.library("native@1.0.0", json!({ "cpu": ["x64"] }));
    let keys = json!({
        "dependencies": { "core": "0.x || >=2", "old": "1", "needy": "1", "first": "npm:core@1.0.0" },
        "optionalDependencies": { "native": "1", "missing": "1" },
        "scripts": { "postinstall": format!("touch {}", bay.path("script-ran").display()) },
    });
    let versions = "{ versions: () => { const old = require('old'); return [require('core').id, require('first').id,
        old.core.id.slice(0, 6), old.addon.core === old.core, old.cycle.old === old, require('needy').lonely.id] } }";
    npm.server("@demo/mcp-server@1.0.0", versions, keys);

    bay.sh("install npm:@demo/mcp-server")
        .exits(0)
        .prints("Installed `demo` 1.0.0, with 1 tool: versions.");
    let expected = json!([
        "core@2.0.0",
        "core@1.0.0",
        "core@1",
        true,
        true,
        "lonely@1.0.0"
    ]);
    assert_eq!(bay.sh("call versions").gives()["value"], expected);
    assert!(!bay.path("script-ran").exists());
    let lock = bay.text("manifests/toolbay.lock");
    assert!(
        !lock.contains("native") && !lock.contains(&npm.host),
        "{lock}"
    );
}

#[test]
fn a_lock_gives_another_folder_the_same_files_and_then_needs_no_network() {
    let bay = Bay::new();
    let npm = Registry::npm_for(&bay);
    npm.library("core@1.0.0", json!({}));
    npm.server(
        "demo@1.0.0",
        "{ id: () => [require('core').id, ...process.argv.slice(2)] }",
        json!({ "dependencies": { "core": "1" } }),
    );
    bay.sh("install npm:demo -- --loud 007").exits(0);
    npm.library("core@1.1.0", json!({}));

    let other = bay.colleague();
    other.write("manifests/.npmrc", bay.text("home/.npmrc"));
    other
        .sh("sync --cache cache")
        .exits(0)
        .prints("Installed `demo`.");
    assert_eq!(
        other.sh("call id").gives()["value"],
        json!(["core@1.0.0", "--loud", "007"])
    );

    drop(npm);
    other
        .sh("sync --cache empty")
        .exits(0)
        .prints("`demo` matches the lock.");
    std::fs::remove_file(other.path("manifests/.npmrc")).unwrap();
    assert_eq!(contents(&other), contents(&bay));

    // A file that was changed is put back, from the cache.
    let changed = contents(&other)
        .into_keys()
        .find(|path| path.ends_with("core/index.js"))
        .unwrap();
    std::fs::write(other.path("manifests").join(changed), "changed").unwrap();
    other
        .sh("sync --cache cache")
        .exits(0)
        .prints("Installed `demo`.");
    assert_eq!(contents(&other), contents(&bay));
}

#[test]
fn a_token_goes_only_to_its_own_registry() {
    let bay = Bay::new();
    let (public, private, storage) = (Registry::start(), Registry::start(), Registry::start());
    // With a description that no earlier run had, neither tarball is in the shared cache.
    let unique = bay.path("").display().to_string();
    public.library("core@1.0.0", json!({ "description": unique }));
    private.server(
        "@corp/demo@1.0.0",
        "{ id() {} }",
        json!({ "description": unique, "dependencies": { "core": "1" } }),
    );
    private.contents().required = Some("Bearer s3cret".to_owned());
    let tarball = "/files/@corp/demo@1.0.0.tgz".to_owned();
    storage.contents().files = private.contents().files.clone();
    private
        .contents()
        .redirects
        .insert(tarball.clone(), format!("http://{}{tarball}", storage.host));
    let (public_host, private_host) = (&public.host, &private.host);
    let npmrc = format!(
        "\u{feff}; comment\r\nregistry = http://{public_host}\r\n@corp:registry=http://{private_host}/\r\n//{private_host}/:_authToken=${{TOKEN}}\r\n"
    );
    bay.write("home/.npmrc", npmrc);

    bay.refuses(
        "install npm:@corp/demo",
        "401 Unauthorized: check its `_authToken`",
    );
    let mut install = bay.command(&["install", "npm:@corp/demo"]);
    Ran::from(install.env("TOKEN", "s3cret").output().unwrap()).exits(0);
    for other in [&public, &storage] {
        let requests = other.contents().requests.concat();
        assert!(
            requests.contains(".tgz") && !requests.contains("s3cret"),
            "{requests}"
        );
    }
    assert!(!bay.text("manifests/toolbay.lock").contains("s3cret"));
}

#[test]
fn a_bad_package_is_refused_and_leaves_the_folder_as_it_was() {
    let bay = Bay::new();
    bay.operator("host: { package: 1MiB }");
    let npm = Registry::npm_for(&bay);
    npm.package(
        "climbs@1.0.0",
        json!({}),
        &[("package/../../../../../escaped", b"x")],
    );
    npm.package("absolute@1.0.0", json!({}), &[("/escaped", b"x")]);
    npm.package(
        "bomb@1.0.0",
        json!({}),
        &[("package/zeros", &vec![0; 2 << 20])],
    );
    npm.library("swapped@1.0.0", json!({}));
    npm.contents()
        .files
        .get_mut("/files/swapped@1.0.0.tgz")
        .unwrap()
        .push(0);
    npm.library(
        "git@1.0.0",
        json!({ "dependencies": { "x": "git+https://example.invalid/x.git" } }),
    );
    npm.library(
        "alias@1.0.0",
        json!({ "dependencies": { "../../x": "npm:bomb@1" } }),
    );
    npm.library("needs@1.0.0", json!({ "dependencies": { "nothing": "1" } }));
    npm.library("downgrade@1.0.0", json!({}));
    let insecure = "http://example.invalid/x.tgz".to_owned();
    npm.contents()
        .redirects
        .insert("/files/downgrade@1.0.0.tgz".to_owned(), insecure);
    npm.contents()
        .files
        .insert("/html".to_owned(), b"<html>".to_vec());

    for (package, cause) in [
        ("climbs", "leads out of its folder"),
        ("absolute", "leads out of its folder"),
        ("bomb", "expands to more than 1MiB"),
        ("swapped", "does not have the digest"),
        ("git", "not a registry's package"),
        ("alias", "not the name of an npm package"),
        ("needs", "the registry has no package `nothing`"),
        ("bomb@2", "matching '2'"),
        ("downgrade", "plain HTTP"),
        ("html", "not a list of versions"),
    ] {
        bay.refuses(&format!("install npm:{package} --cache cache"), cause);
    }
    assert!(!bay.path("escaped").exists());
}

#[test]
fn a_link_in_a_package_is_left_out() {
    let bay = Bay::new();
    let npm = Registry::npm_for(&bay);
    let link = format!("package/out -> {}", bay.path("home").display());
    npm.package(
        "links@1.0.0",
        json!({}),
        &[(&link, b""), ("package/out/planted", b"x")],
    );
    npm.server(
        "demo@1.0.0",
        "{ id() {} }",
        json!({ "dependencies": { "links": "1" } }),
    );

    bay.sh("install npm:demo").exits(0);
    assert!(!bay.path("home/planted").exists());
    assert!(
        contents(&bay)
            .keys()
            .any(|path| path.ends_with("links/out/planted"))
    );
}
