//! OCI registries: the layouts of other publishers, signing in, and signatures.

use std::fs;

use data_encoding::BASE64;
use rcgen::{KeyPair, SigningKey as _};
use serde_json::{Value, json};

use super::author;
use super::registry::{Registry, digest_of, tar_gz};
use crate::support::{Bay, Ran, component};

const SIGNATURE: &str = "https://sigstore.dev/cosign/sign/v1";

#[test]
fn each_publishers_layout_gives_the_same_plugin() {
    let oci = Registry::start();
    let wasm = fs::read(component("add")).unwrap();
    let layer = oci.blob("application/wasm", &wasm);
    let policy = oci.blob("application/vnd.wasm.policy.v1+yaml", b"permissions: {}");
    let image_layer = |files: &[(&str, &[u8])]| {
        oci.blob(
            "application/vnd.oci.image.layer.v1.tar+gzip",
            &tar_gz(files),
        )
    };
    let layers = [
        image_layer(&[("plugin.wasm", b"old")]),
        image_layer(&[("./plugin.wasm", &wasm)]),
        image_layer(&[("etc/x", b"")]),
    ];
    oci.manifest("artifact", json!({ "layers": [layer] }));
    oci.manifest("wassette", json!({ "layers": [layer, policy] }));
    let image = oci.manifest("image", json!({ "layers": layers }));
    let entry = |architecture: &str, digest: &str| json!({ "digest": digest, "platform": { "os": "linux", "architecture": architecture } });
    oci.manifest(
        "index",
        json!({ "manifests": [entry("arm64", &digest_of("")), entry("amd64", &image)] }),
    );

    for tag in [
        "artifact",
        "wassette",
        "image",
        "index",
        &format!("any@{image}"),
    ] {
        let bay = Bay::new();
        bay.run(&["install", &oci.reference(tag)]).exits(0);
        assert_eq!(bay.sh("call demo a=2 b=3").gives(), 5, "{tag}");
    }

    let bay = Bay::new();
    oci.manifest("other", json!({ "layers": [layers[2]] }));
    oci.manifest(
        "junk",
        json!({ "layers": [oci.blob("application/wasm", b"\0asm junk")] }),
    );
    let forged = oci.blob("application/wasm", b"\0asm real");
    let path = format!(
        "/v2/tools/demo/blobs/{}",
        forged["digest"].as_str().unwrap()
    );
    oci.contents().files.insert(path, b"\0asm fake".to_vec());
    oci.manifest("forged", json!({ "layers": [forged] }));
    for (tag, cause) in [
        ("other", "it is not a plugin"),
        ("junk", "it does not load"),
        ("forged", "does not have the digest"),
        ("absent", "no tag `absent`"),
    ] {
        bay.refuses(&format!("install {}", oci.reference(tag)), cause);
    }
}

#[test]
fn dockers_credentials_get_a_token_which_no_redirect_takes_elsewhere() {
    let (bay, oci, storage) = (Bay::new(), Registry::start(), Registry::start());
    oci.contents().required = Some("Bearer granted".to_owned());
    let publish = format!(
        "publish {} {}",
        author(&bay, "1.0.0", &["echo"], ""),
        oci.reference("1")
    );
    bay.refuses(&publish, &format!("docker login {}", oci.host));

    oci.contents()
        .files
        .insert("/token".to_owned(), br#"{"token": "granted"}"#.to_vec());
    let login = BASE64.encode(b"ada:pass:word");
    let last_token_request = |config: Value, path: &str| {
        bay.write("home/.docker/config.json", config.to_string());
        let mut command = bay.command(&publish.split(' ').collect::<Vec<_>>());
        Ran::from(command.env("PATH", path).output().unwrap()).exits(0);
        let requests = oci.contents().requests.clone();
        requests
            .into_iter()
            .rfind(|request| request.contains(" /token"))
            .unwrap()
    };
    let request = last_token_request(json!({ "auths": { &oci.host: { "auth": login } } }), "");
    assert!(
        request.contains("scope=repository%3Atools%2Fdemo%3Apull%2Cpush&service=tests")
            && request.contains(&login),
        "{request}"
    );
    let request = last_token_request(
        json!({ "auths": { &oci.host: { "identitytoken": "refresher" } } }),
        "",
    );
    assert!(
        request.starts_with("POST") && request.contains("refresh_token=refresher"),
        "{request}"
    );
    #[cfg(unix)]
    {
        let helper = "#!/bin/sh\nread host\necho '{\"Username\": \"bob\", \"Secret\": \"helped\"}'";
        let helper = bay.write("bin/docker-credential-demo", helper);
        fs::set_permissions(helper, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
        let request = last_token_request(
            json!({ "credsStore": "demo" }),
            bay.path("bin").to_str().unwrap(),
        );
        assert!(request.contains(&BASE64.encode(b"bob:helped")), "{request}");
    }

    let blob = format!(
        "/v2/tools/demo/blobs/{}",
        digest_of(fs::read(component("probe")).unwrap())
    );
    storage.contents().files = oci.contents().files.clone();
    oci.contents()
        .redirects
        .insert(blob.clone(), format!("http://{}{blob}", storage.host));
    let anonymous = Bay::new();
    anonymous
        .sh(&format!("install {} --cache cache", oci.reference("1")))
        .exits(0);
    assert_eq!(storage.contents().requests, [format!("GET {blob} - ")]);
}

/// Signs `subject` in cosign's older format, and files the signature under `artifact`.
fn sign_legacy(oci: &Registry, key: &KeyPair, artifact: &str, subject: &str) {
    let claim = json!({ "type": "cosign container image signature", "image": { "docker-manifest-digest": subject } });
    let payload = json!({ "critical": claim }).to_string();
    let mut layer = oci.blob(
        "application/vnd.dev.cosign.simplesigning.v1+json",
        payload.as_bytes(),
    );
    let signature = BASE64.encode(&key.sign(payload.as_bytes()).unwrap());
    layer["annotations"] = json!({ "dev.cosignproject.cosign/signature": signature });
    oci.manifest(
        &format!("{}.sig", artifact.replace(':', "-")),
        json!({ "layers": [layer] }),
    );
}

/// Signs a statement of this kind as a bundle, which the referrers API then lists under `artifact`.
fn sign_bundle(oci: &Registry, key: &KeyPair, artifact: &str, subject: &str, kind: &str) {
    let named = json!({ "digest": { "sha256": subject.trim_start_matches("sha256:") } });
    let payload = json!({ "predicateType": kind, "subject": [named] }).to_string();
    let message = format!(
        "DSSEv1 28 application/vnd.in-toto+json {} {payload}",
        payload.len()
    );
    let signature = json!({ "sig": BASE64.encode(&key.sign(message.as_bytes()).unwrap()) });
    let bundle = json!({ "dsseEnvelope": { "payload": BASE64.encode(payload.as_bytes()), "signatures": [signature] } });
    let layer = oci.blob(
        "application/vnd.dev.sigstore.bundle.v0.3+json",
        bundle.to_string().as_bytes(),
    );
    let referrers = json!({ "manifests": [{ "digest": oci.manifest("bundle", json!({ "layers": [layer] })) }] });
    oci.contents().files.insert(
        format!("/v2/tools/demo/referrers/{artifact}"),
        referrers.to_string().into(),
    );
}

#[test]
fn trust_takes_only_the_keys_own_signature_of_that_very_artifact() {
    let (bay, oci) = (Bay::new(), Registry::start());
    let (key, other_key) = (
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
        KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(),
    );
    bay.write("cosign.pub", key.public_key_pem());
    bay.operator(&format!("trust: [{{ source: 'oci://{0}/*' }}, {{ source: 'oci://{0}/tools/*', key: 'file:cosign.pub' }}]", oci.host));
    let publish = |version: &str| {
        bay.run(&[
            "publish",
            &author(&bay, version, &["echo"], ""),
            &oci.reference(version),
        ])
        .exits(0);
        digest_of(oci.manifest_text(version))
    };
    let (first, second) = (publish("1.0.0"), publish("2.0.0"));
    let install = format!("install {} --yes", oci.reference("2.0.0"));

    bay.refuses("install npm:demo", "no entry under `trust`");
    bay.refuses("install author/demo.yaml", "no entry under `trust`");
    bay.refuses(&install, "it has no signature");
    sign_legacy(&oci, &key, &second, &first);
    sign_bundle(&oci, &key, &second, &first, SIGNATURE);
    bay.refuses(&install, "it has no signature");
    sign_bundle(&oci, &key, &second, &second, "https://spdx.dev/Document");
    bay.refuses(&install, "it has no signature");
    sign_legacy(&oci, &other_key, &second, &second);
    sign_bundle(&oci, &other_key, &second, &second, SIGNATURE);
    bay.refuses(&install, "not by a key under `trust`");

    sign_bundle(&oci, &key, &second, &second, SIGNATURE);
    bay.sh(&install)
        .exits(0)
        .prints("2.0.0, signed by a trusted key");

    // Even a signed artifact cannot pass for another version.
    sign_legacy(&oci, &key, &first, &first);
    oci.manifest("2.0.0", oci.manifest_text("1.0.0"));
    bay.refuses(
        "update --yes",
        "the tag `2.0.0` has been moved to what was published as `1.0.0`",
    );
    bay.sh(&format!("install {} --yes", oci.reference("1.0.0")))
        .exits(0)
        .prints("1.0.0, signed");

    // What is in place is checked again once the key is another.
    bay.write("cosign.pub", other_key.public_key_pem());
    bay.refuses("sync", "not by a key under `trust`");
}

#[test]
fn only_update_follows_a_tag_that_has_moved() {
    let (bay, oci) = (Bay::new(), Registry::start());
    let latest = oci.reference("latest");
    bay.run(&["publish", &author(&bay, "1.0.0", &["echo"], ""), &latest])
        .exits(0);
    bay.run(&["install", &latest]).exits(0);
    bay.run(&["publish", &author(&bay, "2.0.0", &["echo"], ""), &latest])
        .exits(0);

    bay.refuses(&format!("install {latest} --yes"), "its tag has been moved");
    let other = bay.colleague();
    other.sh("sync").exits(0);
    assert_eq!(other.standing("echo"), "1.0.0 ready");
    bay.sh("update --yes").exits(0);
    assert_eq!(bay.standing("echo"), "2.0.0 ready");
}

#[test]
fn a_published_manifest_cannot_name_files_outside_its_own() {
    let (bay, oci) = (Bay::new(), Registry::start());
    bay.write("manifests/notes/private.txt", "private");
    let layer = oci.blob("application/wasm", &fs::read(component("probe")).unwrap());
    for keys in [
        r#""assets": {"/x": "../../notes"}"#,
        r#""component": "/etc/passwd""#,
        r#""mcp": {"package": "../../notes"}"#,
    ] {
        let manifest = format!(r#"{{"name": "demo", {keys}}}"#);
        oci.manifest(
            "1",
            json!({ "layers": [layer], "annotations": { "dev.toolbay.manifest": manifest } }),
        );
        bay.refuses(
            &format!("install {}", oci.reference("1")),
            "not among its own files",
        );
    }
}
