//! What a plugin's code offers, and finding the export that a manifest names.

use heck::ToSnakeCase as _;

use crate::base::text::{excerpt, near, quoted_list};
use crate::config::ToolKeys;
use crate::model::{Annotations, LimitChanges};

/// How many exports a message lists.
const MAX_LISTED: usize = 20;

/// All that a plugin's code offers.
#[derive(Default)]
pub(crate) struct Exports {
    pub(crate) list: Vec<Export>,
    /// Why each of the code's other functions cannot be a tool.
    pub(crate) skipped: Vec<String>,
    /// The code has one entry point with no name of its own, so every tool goes to the one export.
    is_nameless: bool,
    /// They are an MCP server's tools, which keep their own names.
    pub(super) are_servers: bool,
    /// They are a script's tools, which also keep their own names.
    pub(super) are_scripts: bool,
}

/// Something in a plugin's code that can be a tool, with what the code says about it.
#[derive(Default)]
pub(crate) struct Export {
    /// The full name, such as `example:maps/route@1.0.0#find`.
    pub(crate) name: String,
    /// The end of the tool's name, where the manifest gives no name.
    pub(crate) tool_suffix: String,
    /// The name in snake case, without its interface.
    short_name: String,
    pub(crate) display_name: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) tags: Vec<String>,
    pub(crate) limits: LimitChanges,
    pub(crate) keys: ToolKeys,
    pub(crate) hints: Annotations,
}

impl Export {
    /// An export of which only the name is known.
    pub(crate) fn named(name: &str) -> Self {
        let function = name.rsplit('#').next().unwrap_or(name);
        Self {
            name: name.to_owned(),
            tool_suffix: name.to_snake_case(),
            short_name: function.to_snake_case(),
            ..Self::default()
        }
    }
}

impl FromIterator<Export> for Exports {
    fn from_iter<I: IntoIterator<Item = Export>>(exports: I) -> Self {
        Self {
            list: exports.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Exports {
    /// The exports of code that has just one way in, such as a command's `main`.
    pub(crate) fn single_entry_point() -> Self {
        Self {
            list: vec![Export::named("run")],
            is_nameless: true,
            ..Self::default()
        }
    }

    /// The tools of an MCP server.
    pub(crate) fn of_server(tools: impl Iterator<Item = Export>) -> Self {
        Self {
            are_servers: true,
            ..tools.collect()
        }
    }

    /// These exports, as the tools of a script.
    pub(crate) fn of_script(self) -> Self {
        Self {
            are_scripts: true,
            ..self
        }
    }

    /// The export that a manifest calls `name`, which may be in another case and leave the interface out.
    pub(super) fn find(&self, name: &str) -> Result<&Export, String> {
        let exact = self
            .list
            .iter()
            .find(|export| self.is_nameless || export.name == name);
        if let Some(export) = exact {
            return Ok(export);
        }

        let wanted = name.to_snake_case();
        let is_wanted =
            |export: &&Export| wanted == export.tool_suffix || wanted == export.short_name;
        let candidates: Vec<&Export> = self.list.iter().filter(is_wanted).collect();
        match candidates[..] {
            [export] => Ok(export),
            [] => Err(self.not_found(name)),
            _ => Err(format!(
                "`{}` could be several functions: set `export` to one of {}",
                excerpt(name),
                list_names(candidates)
            )),
        }
    }

    /// The name under which the code itself knows `export`, if it has one.
    pub(super) fn name_in_code(&self, export: &Export) -> Option<String> {
        let name = export.keys.export.as_ref().unwrap_or(&export.name);
        (!self.is_nameless).then(|| name.clone())
    }

    fn not_found(&self, name: &str) -> String {
        let known = self.list.iter().map(|export| export.tool_suffix.as_str());
        let remedy = match near(name, known).first() {
            Some(nearest) => format!("did you mean `export: {nearest}`?"),
            None => format!("set `export` to one of {}", list_names(&self.list)),
        };
        let name = excerpt(name);
        if self.are_servers {
            return format!("the server has no tool `{name}`; {remedy}");
        }
        if self.are_scripts {
            return format!("the script has no tool `{name}`; {remedy}");
        }
        format!("the component has no function `{name}` that can be a tool; {remedy}")
    }
}

fn list_names<'a>(exports: impl IntoIterator<Item = &'a Export>) -> String {
    let listed = exports.into_iter().take(MAX_LISTED);
    quoted_list(listed.map(|export| excerpt(&export.name)))
}
