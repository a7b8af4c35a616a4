//! The `toolbay` command.

fn main() -> std::process::ExitCode {
    toolbay::run_as_compiler().unwrap_or_default()
}
