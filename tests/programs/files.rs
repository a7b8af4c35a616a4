//! The files that a program sees: its folders, and its private `/tmp`.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolbay::{Call, GrantOptions, Host};

use super::{FORMS, assert_fails, manifest, run};
use crate::support::{Bay, eventually};

/// A host on which `run` may write in `work`, with `keys` added to its manifest.
async fn with_folder(bay: &Bay, form: &str, keys: &str) -> Host {
    bay.write("work/note", "note");
    let keys = format!("capabilities: {{ folders: {{ work: write }} }}\n{keys}");
    let host = bay.plugin("run", form, &manifest(&keys)).host().await;
    let options = GrantOptions::new().folder("work", bay.path("work"));
    host.grant("run", &options).unwrap();
    host
}

fn scratch_folders(bay: &Bay) -> usize {
    let entries = fs::read_dir(bay.path("cache")).unwrap().flatten();
    let names = entries.map(|entry| entry.file_name());
    names
        .filter(|name| name.to_string_lossy().contains("scratch"))
        .count()
}

#[tokio::test]
async fn files_are_written_read_and_listed_as_on_any_system() {
    for form in FORMS {
        let bay = Bay::new();
        let host = with_folder(&bay, form, "").await;
        assert_eq!(
            run(&host, "probe edit new").await,
            Ok(json!("heLLo, world"))
        );

        let large = "0123456789 ".repeat(50_000);
        bay.write("work/large", &large);
        assert_eq!(run(&host, "cat large").await, Ok(json!(large)));

        // These take many buffers to list, and are removed while the listing goes on.
        let names: Vec<String> = (1000..1300).map(|n| format!("a-long-name-{n}")).collect();
        for name in &names {
            bay.write(&format!("work/many/{name}"), "");
        }
        assert_eq!(run(&host, "probe list many").await, Ok(json!(names)));
        assert_eq!(run(&host, "probe remove_all many").await, Ok(Value::Null));
        assert!(!bay.path("work/many").exists(), "{form}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_module_follows_absolute_links_and_keeps_a_saved_files_mode() {
    use std::os::unix::fs::{PermissionsExt as _, symlink};

    let bay = Bay::new();
    let host = with_folder(&bay, "command-p1", "").await;
    let note = bay.path("work/note");
    symlink(&note, bay.path("work/link")).unwrap();
    assert_eq!(run(&host, "cat link").await, Ok(json!("note")));
    assert_eq!(run(&host, "probe read_link link").await, Ok(json!("note")));

    fs::set_permissions(&note, fs::Permissions::from_mode(0o751)).unwrap();
    let saved = run(&host, "probe write new x then rename new note").await;
    assert_eq!(saved, Ok(Value::Null));
    assert_eq!(note.metadata().unwrap().permissions().mode() & 0o777, 0o751);
}

#[tokio::test]
async fn a_folder_is_where_the_manifest_mounts_it() {
    for form in FORMS {
        let bay = Bay::new();
        let host = with_folder(&bay, form, "mounts: { /: work, /data/in/: work }").await;
        bay.write("work/work/note", "inner");
        for (path, text) in [
            ("/note", "note"),
            ("note", "note"),
            ("/data/in/note", "note"),
            ("/work/note", "inner"),
        ] {
            assert_eq!(run(&host, &format!("cat {path}")).await, Ok(json!(text)));
        }
        assert_fails(run(&host, "cat /../toolbay.yaml").await, "leads outside");
    }
}

#[tokio::test]
async fn the_root_need_not_be_the_first_folder() {
    let bay = Bay::new();
    bay.write("first/note", "first");
    bay.write("second/note", "second");
    let keys = "capabilities: { folders: { a: read, b: read } }\nmounts: { /: b }";
    let host = bay
        .plugin("run", "command-p1", &manifest(keys))
        .host()
        .await;
    let options = GrantOptions::new().folder("a", bay.path("first"));
    host.grant("run", &options.folder("b", bay.path("second")))
        .unwrap();
    assert_eq!(run(&host, "cat /note").await, Ok(json!("second")));
    assert_eq!(run(&host, "cat /a/note").await, Ok(json!("first")));
}

#[tokio::test]
async fn each_call_has_an_empty_tmp_within_its_limits() {
    for form in FORMS {
        let bay = Bay::new();
        let manifest = manifest("read_only: true\nlimits: { writes: 1MiB }");
        let host = bay.plugin("run", form, &manifest).host().await;
        let written = run(&host, "probe write /tmp/a text then read /tmp/a").await;
        assert_eq!(written, Ok(json!("text")), "{form}");
        assert_eq!(run(&host, "probe list /tmp").await, Ok(json!([])));
        assert_fails(run(&host, "probe list /tmp/..").await, "leads outside");
        for flood in ["write_flood", "append_flood", "file_flood"] {
            assert_fails(
                run(&host, &format!("probe {flood} /tmp/a")).await,
                "`writes`",
            );
        }
    }
}

#[tokio::test]
async fn a_granted_folder_wins_over_tmp() {
    for form in FORMS {
        let bay = Bay::new();
        let host = with_folder(&bay, form, "").await;
        run(&host, "write /tmp/private x").await.unwrap();
        assert!(!bay.path("work/tmp").exists());

        bay.write("work/tmp/old", "");
        run(&host, "write tmp/kept x").await.unwrap();
        assert!(bay.path("work/tmp/kept").exists(), "{form}");

        let bay = Bay::new();
        let host = with_folder(&bay, form, "mounts: { /tmp: work }").await;
        assert_eq!(run(&host, "cat /tmp/note").await, Ok(json!("note")));
    }
}

#[tokio::test]
async fn tmp_stays_private_beside_a_folder_at_the_root() {
    for form in FORMS {
        let bay = Bay::new();
        let host = with_folder(&bay, form, "mounts: { /: work }").await;
        let steps = "probe write /tmp/a x then write /tmpl x then list /tmp";
        assert_eq!(run(&host, steps).await, Ok(json!(["a"])), "{form}");
        assert_eq!(
            run(&host, "probe list /").await,
            Ok(json!(["note", "tmpl"]))
        );
        assert_fails(run(&host, "probe list /tmp/..").await, "leads outside");
    }
}

#[tokio::test]
async fn a_module_has_the_usual_devices_and_no_other() {
    let bay = Bay::new();
    let host = with_folder(&bay, "command-p1", "stdin: piped\nstdout: text").await;
    assert_eq!(run(&host, "cat /dev/stdin").await, Ok(json!("piped")));
    let twice = run(&host, "probe read /dev/stdin then read /dev/stdin").await;
    assert_eq!(twice, Ok(json!("piped")));
    assert_eq!(run(&host, "write /dev/stdout out").await, Ok(json!("out")));
    assert_eq!(run(&host, "write /dev/null gone").await, Ok(json!("")));
    assert_eq!(run(&host, "cat /dev/null").await, Ok(json!("")));
    assert_fails(run(&host, "cat /dev/zero").await, "No such file");
    assert_fails(
        run(&host, "probe write_flood /dev/stdout").await,
        "`output`",
    );
    assert_fails(
        run(&host, "probe open_many /dev/urandom").await,
        "`handles`",
    );

    bay.write("work/dev/null", "granted");
    assert_eq!(run(&host, "cat dev/null").await, Ok(json!("granted")));
}

#[tokio::test(flavor = "multi_thread")]
async fn tmp_is_removed_however_the_call_ends() {
    let bay = Bay::new();
    bay.plugin("run", "command-p1", &manifest("limits: { timeout: 5min }"));
    let abandoned = bay.write("cache/.toolbay-scratch-old/tmp/file", "");
    let abandoned = fs::File::open(abandoned.ancestors().nth(2).unwrap()).unwrap();
    let yesterday = SystemTime::now() - Duration::from_secs(86_400);
    abandoned.set_modified(yesterday).unwrap();
    let host = bay.builder().cache(bay.path("cache")).open().await.unwrap();

    assert_eq!(
        run(&host, "probe nest /tmp/deep 1500").await,
        Ok(Value::Null)
    );
    eventually("no folder is left", async || scratch_folders(&bay) == 0).await;
    assert_fails(
        run(&host, "probe mkdir /tmp/a then overflow").await,
        "crashed",
    );
    assert_eq!(scratch_folders(&bay), 0);

    let words = json!({ "words": ["probe", "mkdir", "/tmp/a", "then", "spin"] });
    let spinning = tokio::spawn({
        let host = host.clone();
        async move { host.call(Call::new("run", words)).await }
    });
    eventually("it has a folder", async || scratch_folders(&bay) == 1).await;
    assert_eq!(run(&host, "probe list /tmp").await, Ok(json!([])));
    spinning.abort();
    eventually("that is removed", async || scratch_folders(&bay) == 0).await;
}

#[tokio::test]
async fn listings_count_as_memory_while_they_are_held() {
    for form in FORMS {
        let bay = Bay::new();
        let host = with_folder(&bay, form, "limits: { memory: 4MiB }").await;
        for number in 0..400 {
            bay.write(&format!("work/many/{number:0>250}"), "");
        }
        assert_fails(run(&host, "probe list_many many").await, "`memory`");
        let one_after_another = run(&host, "probe list_often many 50").await;
        assert_eq!(one_after_another, Ok(Value::Null), "{form}");
    }
}

#[tokio::test]
async fn a_status_that_follows_a_limit_is_no_answer() {
    let text = r#"(module
        (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (memory (export "memory") 1)
        (func (export "_start") (drop (memory.grow (i32.const 60000))) (call $exit (i32.const 1))))"#;
    let bay = Bay::new();
    bay.write("manifests/run.wasm", wat::parse_str(text).unwrap());
    bay.write("manifests/run.yaml", manifest("ok_exit_codes: [0, 1]"));
    assert_fails(run(&bay.host().await, "").await, "`memory`");
}
