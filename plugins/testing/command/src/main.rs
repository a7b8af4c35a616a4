//! An ordinary command-line program, which knows nothing of Toolbay.

mod probe;

use std::io::{self, Write};
use std::process::ExitCode;
use std::{env, fs};

const USAGE: &str = "usage: command [cat [FILE] | count | args ARG... | env NAME | write FILE TEXT | exit CODE MESSAGE [OUTPUT] | fail-after LINES | yes | probe ... [then ...]]";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    run(&arguments).unwrap_or_else(|error| {
        eprintln!("command: {error}");
        ExitCode::FAILURE
    })
}

fn run(arguments: &[&str]) -> io::Result<ExitCode> {
    let mut stdout = io::stdout();
    match arguments {
        [] | ["cat"] => write!(stdout, "{}", io::read_to_string(io::stdin())?)?,
        ["cat", file] => stdout.write_all(&fs::read(file)?)?,
        ["count"] => writeln!(stdout, "{} bytes", io::read_to_string(io::stdin())?.len())?,
        ["args", rest @ ..] => writeln!(stdout, "{rest:?}")?,
        ["env", name] => writeln!(stdout, "{}", env::var(name).map_err(io::Error::other)?)?,
        ["write", file, text] => fs::write(file, text)?,
        ["exit", code, message, rest @ ..] => {
            write!(stdout, "{}", rest.join(" "))?;
            stdout.flush()?;
            eprintln!("{message}");
            return code
                .parse::<u8>()
                .map(ExitCode::from)
                .map_err(io::Error::other);
        }
        ["fail-after", lines] => {
            probe::run(&["print", lines])?;
            return Ok(ExitCode::FAILURE);
        }
        ["yes"] => loop {
            stdout.write_all("y\n".repeat(2048).as_bytes())?;
        },
        ["probe", steps @ ..] => {
            let mut last = String::new();
            for step in steps.split(|word| *word == "then") {
                last = probe::run(step)?;
            }
            write!(stdout, "{last}")?;
        }
        _ => return Err(io::Error::other(USAGE)),
    }
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}
