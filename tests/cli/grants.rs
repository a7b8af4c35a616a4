use std::fs;

use super::*;

const FOLDER: &str = "capabilities: { folders: { data: write } }";
const SECRET: &str = "capabilities:
  http: ['https://api.example.com']
  secrets: { token: { origin: 'https://api.example.com', header: Authorization } }";

fn status(bay: &Bay, tool: &str) -> Value {
    bay.sh(&format!("show {tool} --json")).json()["status"].take()
}

#[test]
fn a_grant_needs_a_yes_and_lasts_until_it_is_revoked() {
    let bay = bay_with(&["read", "write"], FOLDER);
    bay.write("work/note", "hello");
    bay.sh("call read path=note")
        .fails_with("TOOL_UNAVAILABLE")
        .prints("toolbay grant probe");
    bay.feed("grant probe --folder data=work", "y\n")
        .exits(2)
        .says("read and change the folder `data`")
        .says("--yes");
    assert_eq!(status(&bay, "read"), "needs-grant");

    bay.sh("grant probe --folder data=work --read-only --yes")
        .exits(0)
        .says("work as `data`, to read\n");
    assert_eq!(bay.sh("call read path=note").gives(), "hello");
    bay.sh("call write path=note content=x").exits(1);
    assert_eq!(fs::read_to_string(bay.path("work/note")).unwrap(), "hello");

    bay.sh("log --tool probe")
        .prints("work as `data`, to read\n");

    bay.sh("revoke probe").exits(0);
    bay.sh("call read path=note").fails_with("TOOL_UNAVAILABLE");
}

#[test]
fn a_grant_that_cannot_be_made_says_why() {
    let bay = bay_with(&["read"], FOLDER);
    for (line, fault) in [
        ("grant add --yes", "asks for nothing"),
        ("grant read --yes", "name its plugin, `probe`"),
        ("grant probe --yes --folder dta=.", "only `data`"),
        ("grant probe --yes --folder data=nowhere", "not a folder"),
        ("grant probe --yes --folder data=.", "would expose"),
        ("grant probe --yes --folder data", "workspace=./src"),
        (
            "grant probe --yes --http https://example.com",
            "does not ask",
        ),
    ] {
        bay.sh(line).exits(2).says(fault);
    }
}

#[test]
fn an_update_shows_what_changed() {
    let bay = bay_with(&["echo"], "capabilities: { env: [TZ] }");
    bay.sh("grant probe --yes --pin")
        .exits(0)
        .says("only while its component is");
    bay.write(
        "manifests/probe.yaml",
        "name: probe\ntools: [{ name: echo }]\ncapabilities: { env: [TZ, LANG] }",
    );
    let changed =
        "Changed since its last grant:\n  - it asks to read the environment variable `LANG`\n\n";
    bay.sh("grant probe").exits(2).says(changed);
}

#[test]
fn the_command_suggested_after_an_update_withholds_what_was_withheld() {
    let asks =
        |origins| format!("capabilities: {{ folders: {{ data: write }}, http: [{origins}] }}");
    let bay = bay_with(&["read"], &asks("https://a.example, https://b.example"));
    bay.write("work/note", "hello");
    bay.sh("grant probe --yes --folder data=work --read-only --http https://a.example")
        .exits(0);

    let more = asks("https://a.example, https://b.example, https://c.example");
    bay.write(
        "manifests/probe.yaml",
        format!("name: probe\ntools: [{{ name: read }}]\n{more}"),
    );
    let command = "grant probe --http https://a.example --http https://c.example --read-only";
    bay.sh("call read path=note")
        .fails_with("TOOL_UNAVAILABLE")
        .prints(&format!("toolbay {command}"));
    bay.sh(&format!("{command} --yes"))
        .exits(0)
        .says("`data` keeps the path of the last grant");
    assert_eq!(bay.sh("call read path=note").gives(), "hello");

    fs::remove_dir_all(bay.path("work")).unwrap();
    bay.sh("call read path=note")
        .prints("toolbay grant probe --folder data=PATH --http");
}

#[test]
fn what_print_writes_grants_in_the_operator_file() {
    let bay = bay_with(&["read"], FOLDER);
    bay.write("my wörk/note", "hello");
    let yaml = bay
        .run(&[
            "grant",
            "probe",
            "--folder",
            "data=my wörk",
            "--pin",
            "--print",
        ])
        .exits(0)
        .stdout;
    assert_eq!(status(&bay, "read"), "needs-grant");
    assert_eq!(
        bay.operator(&yaml).sh("call read path=note").gives(),
        "hello"
    );
}

#[test]
fn a_folder_is_bound_for_one_process_and_an_idle_binding_warns() {
    let bay = bay_with(&["read"], FOLDER);
    bay.write("one/note", "1");
    bay.write("two/note", "2");
    bay.sh("list --folder data=one")
        .exits(0)
        .says("binds nothing: `probe` has no grant");
    bay.sh("grant probe --yes")
        .exits(0)
        .says("--folder data=PATH");
    assert!(
        !bay.sh("list --folder data=one")
            .prints("ready")
            .stderr
            .contains("binds nothing")
    );
    assert_eq!(bay.sh("call read path=note --folder data=one").gives(), "1");
    bay.sh("call read path=note --folder dta=one")
        .fails_with("TOOL_UNAVAILABLE")
        .says("only for `data`");

    bay.sh("grant probe --yes --folder data=one").exits(0);
    assert_eq!(
        bay.sh("call read path=note --folder data=two")
            .says("--folder probe.data=PATH")
            .gives(),
        "1"
    );
    assert_eq!(
        bay.sh("call read path=note --folder probe.data=two")
            .gives(),
        "2"
    );
}

#[test]
fn a_piped_secret_is_kept_privately_for_as_long_as_its_grant() {
    let bay = bay_with(&["echo"], SECRET);
    let kept = || -> Vec<_> {
        fs::read_dir(bay.path("state/secrets"))
            .unwrap()
            .map(|e| e.unwrap().path())
            .collect()
    };
    bay.sh("grant probe --yes")
        .exits(2)
        .says("--secret token=env:VARIABLE");
    bay.feed("grant probe --yes --secret token=-", "\n")
        .exits(2)
        .says("empty");
    assert_eq!(kept().len(), 0);

    for secret in ["first-secret", "second-secret"] {
        let ran = bay
            .feed(
                "grant probe --yes --secret token=-",
                format!("{secret}\r\n"),
            )
            .exits(0);
        assert!(!format!("{ran:?}").contains(secret));
        assert_eq!(
            kept()
                .iter()
                .map(|file| fs::read_to_string(file).unwrap())
                .collect::<Vec<_>>(),
            [secret]
        );
    }
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&kept()[0].metadata().unwrap()) & 0o777,
        0o600
    );
    assert_eq!(status(&bay, "echo"), "ready");
    bay.sh("revoke probe").exits(0);
    assert_eq!(kept().len(), 0);
}

#[test]
fn a_secret_may_be_named_but_never_pasted() {
    let bay = bay_with(&["echo"], SECRET);
    for pasted in ["token=hunter2", "hunter2", "token=sk-hunter2", "hunter2=="] {
        let ran = bay
            .sh(&format!("grant probe --yes --secret {pasted}"))
            .exits(2)
            .says("env:VARIABLE");
        assert!(!ran.stderr.contains("hunter2"), "{ran:#?}");
    }
    let unset = bay
        .sh("grant probe --yes --secret token=env:NOT_SET")
        .exits(0);
    unset
        .says("`NOT_SET` is not set")
        .says("toolbay grant probe --secret token=env:VARIABLE");
    bay.write("token", "secret\n");
    bay.sh("grant probe --yes --secret token=file:token")
        .exits(0);
    assert_eq!(status(&bay, "echo"), "ready");
    bay.sh("revoke probe").exits(0);
    assert!(bay.path("token").exists());
}

#[test]
fn revoking_deletes_a_piped_secret_even_once_the_manifest_is_gone() {
    let bay = bay_with(&["echo"], SECRET);
    let kept = || fs::read_dir(bay.path("state/secrets")).unwrap().count();
    bay.feed("grant probe --yes --secret token=-", "a-secret\n")
        .exits(0);
    bay.remove("manifests/probe.yaml");
    assert_eq!(kept(), 1);
    bay.sh("revoke probe").exits(0);
    assert_eq!(kept(), 0);
}

#[test]
fn the_config_is_shown_only_to_those_who_may_change_it() {
    let bay = bay_with(&["echo"], "config: {colour: turquoise}");
    bay.operator("principals: {auditor: {permissions: ['tool:audit']}, admin: {permissions: ['tool:audit', 'tool:configure']}}");
    for name in ["probe", "echo", "probe --json", "echo --json"] {
        let shown = bay.sh(&format!("show {name} --as auditor"));
        assert!(!format!("{shown:?}").contains("turquoise"), "{shown:?}");
    }
    bay.sh("show probe --as admin").exits(0).prints("turquoise");
}

#[test]
fn whoever_approves_sees_the_invisible_characters_of_a_call() {
    let bay = bay_with(&["echo"], "requires_approval: true");
    // A zero-width joiner, a variation selector, a tag, a no-break space and a Hangul filler.
    let hidden = "a\u{200d}\u{fe0f}\u{e0041}\u{a0}\u{3164}é";
    bay.run(&["call", "echo", &format!("text={hidden}")])
        .exits(1);
    bay.sh("approvals")
        .prints(r"a\u{200d}\u{fe0f}\u{e0041}\u{a0}\u{3164}é");
    let listed = bay.sh("approvals --json");
    assert!(
        listed
            .stdout
            .contains(r"a\u200d\ufe0f\udb40\udc41\u00a0\u3164é"),
        "{listed:?}"
    );
    assert_eq!(listed.json()[0]["arguments"]["text"], hidden);
}
