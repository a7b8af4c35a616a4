//! Recognising the command lines that only run a package from npm.

use crate::install::Source;

/// The package that clients use to reach a remote server from a command line.
const BRIDGE: &str = "mcp-remote";
/// Flags of `npx` that make no difference here.
const IGNORED_FLAGS: [&str; 8] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--prefer-online",
    "--no-install",
    "--",
];

pub(super) enum Launch {
    Package {
        source: Source,
        bin: Option<String>,
        args: Vec<String>,
    },
    /// It only passes messages on to a remote server.
    Bridge {
        url: String,
        headers: Vec<(String, String)>,
    },
    Other(Vec<String>),
}

impl Launch {
    pub(super) fn of(command: Vec<String>) -> Result<Self, String> {
        let mut words = command.as_slice();
        if let [shell, flag, rest @ ..] = words
            && program_name(shell) == "cmd"
            && flag.eq_ignore_ascii_case("/c")
        {
            words = rest;
        }
        let Some((program, args)) = words.split_first() else {
            return Err("its `command` is empty".to_owned());
        };
        let runner_args = match (program_name(program).as_str(), args) {
            ("toolbay", _) => return Err("it is Toolbay itself".to_owned()),
            ("npx" | "bunx" | "pnpx", args) => Some(args),
            ("pnpm" | "yarn", [verb, args @ ..]) if verb == "dlx" => Some(args),
            _ => None,
        };
        Ok(runner_args
            .and_then(package_run_by)
            .unwrap_or(Self::Other(command)))
    }
}

/// A program's name without its folder or its extension on Windows.
fn program_name(path: &str) -> String {
    let name = path
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(path)
        .to_lowercase();
    name.trim_end_matches(".cmd")
        .trim_end_matches(".exe")
        .to_owned()
}

/// What `npx ARGS` runs, if that is one package of a registry and no flag changes how.
fn package_run_by(args: &[String]) -> Option<Launch> {
    let mut words = args.iter().map(String::as_str);
    let mut package = None;
    let first = loop {
        let word = words.next()?;
        let named = match word {
            "-p" | "--package" => words.next(),
            _ => word.strip_prefix("--package="),
        };
        match named {
            Some(_) if package.is_some() => return None,
            Some(named) => package = Some(named),
            None if IGNORED_FLAGS.contains(&word) => {}
            None if word.starts_with('-') => return None,
            None => break word,
        }
    };
    let source = Source::Npm(package.unwrap_or(first).parse().ok()?);
    let args: Vec<String> = words.map(str::to_owned).collect();
    match source.identity().strip_prefix("npm:")? {
        BRIDGE => bridge(&args),
        // These run the user's own files, which the sandbox would not have.
        "tsx" | "ts-node" | "node" => None,
        _ => Some(Launch::Package {
            source,
            bin: package.map(|_| first.to_owned()),
            args,
        }),
    }
}

/// Reads `URL [--header NAME:VALUE]...`. With any other flag, the bridge does more than Toolbay would.
fn bridge(args: &[String]) -> Option<Launch> {
    let (url, flags) = args.split_first()?;
    let header = |pair: &[String]| match pair {
        [flag, header] if flag == "--header" => {
            let (name, value) = header.split_once(':')?;
            Some((name.trim().to_owned(), value.trim().to_owned()))
        }
        _ => None,
    };
    let headers = flags.chunks(2).map(header).collect::<Option<_>>()?;
    // An address that ends so is of the older transport, for which the bridge is still needed.
    (!url.ends_with("/sse")).then(|| Launch::Bridge {
        url: url.clone(),
        headers,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_usual_way_to_run_a_package_is_recognised() {
        for (line, expected) in [
            (
                "npx -y @s/a@latest --port 1",
                "npm:@s/a@latest None --port 1",
            ),
            (r"cmd /c C:\node\NPX.CMD --yes a", "npm:a None "),
            ("/usr/bin/npx -p a@1 serve -y", "npm:a@1 Some(\"serve\") -y"),
            ("pnpm dlx a", "npm:a None "),
            (
                "npx mcp-remote@1 https://h/mcp --header K:v",
                "https://h/mcp [(\"K\", \"v\")]",
            ),
            ("npx mcp-remote https://h/sse", "other"),
            ("npx --registry=https://h a", "other"),
            ("npx -y github:owner/repo", "other"),
            ("npx tsx server.ts", "other"),
            ("uvx a", "other"),
        ] {
            let found = match Launch::of(line.split(' ').map(str::to_owned).collect()).unwrap() {
                Launch::Package { source, bin, args } => {
                    format!("{source} {bin:?} {}", args.join(" "))
                }
                Launch::Bridge { url, headers } => format!("{url} {headers:?}"),
                Launch::Other(_) => "other".to_owned(),
            };
            assert_eq!(found, expected, "{line}");
        }
    }
}
