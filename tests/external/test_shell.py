"""The `shell` plugin, built with `toolbay build` and run on a real folder."""

import pytest
from conftest import ROOT, Home

# Building and compiling the plugin takes three minutes.
pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def shell(tmp_path_factory, compiled_code):
    home = Home(tmp_path_factory.mktemp("shell"), compiled_code)
    home.run("build", str(ROOT / "plugins" / "shell"))
    home.run("grant", "shell", "--yes")
    return home


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "outside.txt").write_text("private words\n")
    workspace = tmp_path / "workspace"
    (workspace / "src").mkdir(parents=True)
    (workspace / "src" / "b.txt").write_text("TODO second\ndone\n")
    (workspace / "a.txt").write_text("done\nTODO first\n")
    return workspace


@pytest.fixture
def bash(shell, workspace):
    def bash(command, *flags):
        return shell.call(
            "bash", {"command": command}, "--folder", f"workspace={workspace}", *flags
        )

    return bash


def test_a_pipeline_writes_to_the_granted_folder(bash, workspace):
    result = bash("grep -rn TODO . | sort | head > todo.txt")
    assert result["output"] == {"stdout": "", "stderr": "", "exitCode": 0}
    found = (workspace / "todo.txt").read_text()
    assert found == "./a.txt:2:TODO first\n./src/b.txt:1:TODO second\n"


def test_the_manifests_example_holds(shell):
    shell.run("test", str(ROOT / "plugins" / "shell"))


def test_the_folder_is_at_its_name_and_at_its_host_path(bash, workspace):
    result = bash(f"sed -i s/done/new/ /workspace/a.txt && head -1 '{workspace}/a.txt'")
    assert result["output"]["stdout"] == "new\n"
    assert (workspace / "a.txt").read_text() == "new\nTODO first\n"


def test_nothing_outside_can_be_seen_or_changed(bash, workspace):
    outside = workspace.parent / "outside.txt"
    (workspace / "link").symlink_to(outside)
    for path in ("../outside.txt", outside, "link"):
        output = bash(f"cat '{path}'")["output"]
        assert (output["stdout"], output["exitCode"]) == ("", 1), path
        bash(f"echo changed > '{path}'")
    assert outside.read_text() == "private words\n"
    assert "outside.txt" not in bash("ls ..")["output"]["stdout"]


def test_an_endless_loop_is_stopped(bash):
    assert bash("while true; do :; done", "--timeout", "1s")["error"]["code"] == "TIMEOUT"
    assert bash("echo next")["output"]["stdout"] == "next\n"


def test_long_output_is_cut_but_a_pipe_is_not(bash):
    result = bash("seq 50000")
    assert len(result["output"]["stdout"]) == 100_000
    assert "stdout was cut" in result["messages"][0]
    assert bash("seq 50000 | tail -1")["output"]["stdout"] == "50000\n"
