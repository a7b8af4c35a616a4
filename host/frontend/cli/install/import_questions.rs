//! What `import` asks about each server. No question shows the value of a variable or a header.

use std::collections::BTreeMap;

use clap::Args;

use crate::api::install::{ImportedServer, ServerKind, VariableChoice};
use crate::base::name::Name;
use crate::base::text::shell_word;
use crate::frontend::cli::text::{BOLD, Text};
use crate::frontend::cli::{CommandError, CommandResult, output, prompt};

/// Answers that are given ahead. Each names a variable as `NAME`, or for one server as `SERVER.NAME`.
#[derive(Args)]
pub(super) struct Answers {
    /// Have the host hold this variable, and add it to requests for ORIGIN, as `install --secret` does
    #[arg(long = "secret", value_name = "[SERVER.]NAME=ORIGIN[,HEADER[,PREFIX]]")]
    secrets: Vec<String>,
    /// This variable is no secret, and may be written out
    #[arg(long, value_name = "[SERVER.]NAME")]
    plain: Vec<String>,
    /// The server must hold this secret itself, and gets it from Toolbay's environment
    #[arg(long, value_name = "[SERVER.]NAME")]
    pass: Vec<String>,
    /// Confirm all arguments and addresses, and ask nothing
    #[arg(short, long)]
    pub(super) yes: bool,
}

/// The answers in the flags, by the names that those give.
pub(super) struct Interview {
    given: BTreeMap<String, VariableChoice>,
    asks: bool,
}

impl Answers {
    pub(super) fn interview(&self) -> CommandResult<Interview> {
        let mut given = BTreeMap::new();
        given.extend(
            self.plain
                .iter()
                .map(|name| (name.clone(), VariableChoice::Plain)),
        );
        given.extend(
            self.pass
                .iter()
                .map(|name| (name.clone(), VariableChoice::Pass)),
        );
        for flag in &self.secrets {
            let (name, target) = flag.split_once('=').unwrap_or((flag, ""));
            let target = target.parse().map_err(CommandError::usage)?;
            given.insert(name.to_owned(), VariableChoice::Secret(target));
        }
        if !self.yes && !prompt::is_interactive() {
            return Err(CommandError::usage(
                "nothing was imported, since there is no terminal to confirm arguments and addresses on: \
                 check that they hold no token, and add `--yes`",
            ));
        }
        Ok(Interview {
            given,
            asks: !self.yes,
        })
    }
}

impl Interview {
    /// What each variable of the server is, or `None` if the operator declines to import it.
    pub(super) async fn about(
        &self,
        name: &Name,
        server: &ImportedServer,
    ) -> CommandResult<Option<BTreeMap<String, VariableChoice>>> {
        let mut choices = BTreeMap::new();
        // A header always goes to the server's own origin, so there is nothing to ask about it.
        let variables = server
            .values
            .keys()
            .filter(|_| !matches!(server.kind, ServerKind::Remote(_)));
        for variable in variables {
            let given = self
                .given
                .get(&format!("{name}.{variable}"))
                .or(self.given.get(variable));
            let choice = match given {
                None if self.asks => ask_about(name, variable, &server.kind).await,
                given => given.cloned(),
            };
            choices.extend(choice.map(|choice| (variable.clone(), choice)));
        }

        let is_secret =
            |variable: &str| !matches!(choices.get(variable), Some(VariableChoice::Plain));
        if let Some(variable) = server.value_in_plain_sight(is_secret) {
            return Err(CommandError::failed(format_args!(
                "`{name}` is left out, since the value of `{variable}` is also in its arguments or address, which \
                 would be written out: remove it there, or add `--plain {}`",
                shell_word(variable)
            )));
        }
        if self.asks {
            output::eprint(&describe(name, &server.kind));
            if prompt::confirm("That will be written out. Is it free of tokens?").await
                != Some(true)
            {
                return Ok(None);
            }
        }
        Ok(Some(choices))
    }
}

async fn ask_about(server: &Name, variable: &str, kind: &ServerKind) -> Option<VariableChoice> {
    let options = match kind {
        ServerKind::Local { .. } => {
            "Type `plain` if it is no secret, or nothing to keep it in a private file"
        }
        _ => {
            "Type the origin that it is a token for, `plain` if it is no secret, `pass` if the server \
             must hold it, or nothing to leave it out"
        }
    };
    loop {
        let answer = prompt::ask_line(format!(
            "`{server}` has the variable `{variable}`. {options}:"
        ))
        .await?;
        match answer.trim() {
            "" => return None,
            "plain" => return Some(VariableChoice::Plain),
            "pass" => return Some(VariableChoice::Pass),
            target => match target.parse() {
                Ok(target) => return Some(VariableChoice::Secret(target)),
                Err(cause) => output::error(cause),
            },
        }
    }
}

fn describe(name: &Name, kind: &ServerKind) -> Text {
    let (what, words) = match kind {
        ServerKind::Package { source, args, .. } => {
            (format!("runs in the sandbox, from {source}"), &args[..])
        }
        ServerKind::Remote(source) => (format!("is the remote server {source}"), &[][..]),
        ServerKind::Local { command, .. } => (
            "is a local process, and NOT sandboxed".to_owned(),
            &command[..],
        ),
    };
    let mut text = Text::new();
    text.line(BOLD, format_args!("`{name}` {what}"));
    if !words.is_empty() {
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        text.plain("  ").message(words.join(" "));
    }
    text
}
