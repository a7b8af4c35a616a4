//! Making a plugin from its manifest and its component. What the manifest says wins.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use heck::ToSnakeCase as _;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::advice::advice;
use crate::backend::{Body, Entry, Kind, Plugin, Source};
use crate::base::document;
use crate::base::document::{Document, KeyError, KeyPath};
use crate::base::error::Problem;
use crate::base::json::weight;
use crate::base::name::Name;
use crate::base::text::{excerpt, near, quoted_list};
use crate::config::{Manifest, ToolEntry, ToolKeys};
use crate::model::{LimitChanges, ManifestPath, PluginMetadata, PluginRequest, ToolDefinition};
use crate::schema::{Budget, Schema};

const MAX_WARNINGS: usize = 20;
const MAX_CHECKED_EXAMPLES: usize = 64;

/// Something that a component can do, as far as it tells.
struct Offer {
    export: String,
    /// The end of a tool's name, where the manifest gives none.
    suffix: String,
    /// The export in snake case, without its interface.
    function: String,
    entry: Entry,
    display_name: Option<String>,
    description: Option<String>,
    tags: Vec<String>,
    limits: LimitChanges,
    keys: ToolKeys,
}

impl Offer {
    fn bare(export: &str, entry: Entry) -> Self {
        let function = export
            .rsplit('#')
            .next()
            .unwrap_or_default()
            .to_snake_case();
        let (export, suffix) = (export.to_owned(), export.to_snake_case());
        let (display_name, description, tags, limits, keys) = Default::default();
        Self {
            export,
            suffix,
            function,
            entry,
            display_name,
            description,
            tags,
            limits,
            keys,
        }
    }

    /// `wanted` is in snake case, and may leave the interface out.
    fn answers_to(&self, wanted: &str) -> bool {
        wanted == self.suffix || wanted == self.function
    }
}

/// The plugin, which stands in as loading or broken if it must, and what is wrong with it.
pub(super) fn plugin(
    manifest: Manifest,
    path: &ManifestPath,
    document: &Document,
    source: Result<Arc<Source>, String>,
) -> (Plugin, Vec<Problem>) {
    let (mut warnings, mut budget) = (Vec::new(), Budget::new());
    let config_schema = manifest
        .config_schema
        .clone()
        .map(|schema| Schema::compile_within(schema, &mut budget))
        .transpose();
    let built = match &config_schema {
        Ok(_) => load(&manifest, source, &mut budget, &mut warnings),
        Err(error) => Err(KeyPath::of("config_schema").error(error)),
    };
    let (body, tools, problems) = match built {
        Ok((body, tools)) => (
            body,
            tools,
            warnings
                .iter()
                .take(MAX_WARNINGS)
                .map(|w| document.warning(w))
                .collect(),
        ),
        Err(fault) => (
            Body::Broken(fault.to_string()),
            stand_ins(&manifest),
            vec![document.error(&fault)],
        ),
    };

    let Manifest {
        name,
        display_name,
        description,
        version,
        author,
        category,
        runtime,
        dependencies,
        ..
    } = manifest;
    let request = PluginRequest {
        capabilities: manifest.capabilities,
        dependencies: dependencies
            .iter()
            .map(|dependency| dependency.name.clone())
            .collect(),
        tools: tools
            .iter()
            .map(|tool| (tool.name.clone(), tool.guard()))
            .collect(),
    };
    let plugin = Plugin {
        name,
        manifest: Some(path.clone()),
        about: PluginMetadata {
            display_name,
            description,
            version,
            author,
            category,
            runtime,
        },
        enabled: manifest.enabled.unwrap_or(true),
        dependencies,
        request,
        config: manifest.config,
        config_schema: config_schema.ok().flatten(),
        limits: manifest.limits,
        body,
        has_fallback: false,
        tools: tools.into_iter().map(Arc::new).collect(),
    };
    (plugin, problems)
}

fn load(
    manifest: &Manifest,
    source: Result<Arc<Source>, String>,
    budget: &mut Budget,
    warnings: &mut Vec<KeyError>,
) -> Result<(Body, Vec<ToolDefinition>), KeyError> {
    let at_component = || {
        if manifest.component.is_some() {
            KeyPath::of("component")
        } else {
            KeyPath::default()
        }
    };
    let source = source.map_err(|error| at_component().error(error))?;
    if manifest
        .sha256
        .is_some_and(|pinned| pinned != source.digest)
    {
        let message = format!(
            "the component's digest is {}: restore the pinned file, or update the pin",
            source.digest
        );
        return Err(KeyPath::of("sha256").error(message));
    }
    if let Some(failure) = source.failure() {
        return Err(at_component().error(failure));
    }
    let Some(offers) = offers(manifest, &source).map_err(|error| at_component().error(error))?
    else {
        return Ok((Body::Loading(source), stand_ins(manifest)));
    };
    if manifest.tools.is_none() && manifest.defaults.export.is_none() {
        warnings.extend(
            source
                .interface()
                .skipped
                .iter()
                .map(|skipped| at_component().error(skipped)),
        );
    }

    let (mut tools, mut names, mut examples_left) =
        (Vec::new(), HashSet::new(), MAX_CHECKED_EXAMPLES);
    for (at, entry) in entries(manifest, &offers)? {
        if !names.insert(entry.name.clone()) {
            return Err(at.key("name").error(format_args!(
                "two tools are named `{}`: rename one",
                entry.name
            )));
        }
        let definition = define(manifest, entry, &at, &offers, &source, budget)?;
        warnings.extend(
            advice(&definition, &mut examples_left)
                .into_iter()
                .map(|(key, advice)| at.clone().key(key).error(advice)),
        );
        tools.push(definition);
    }
    Ok((Body::Component(source), tools))
}

/// `None` if the component has yet to describe itself.
fn offers(manifest: &Manifest, source: &Source) -> Result<Option<Vec<Offer>>, String> {
    let interface = source.interface();
    let is_spelt_out = |tool: &ToolEntry| {
        tool.description.is_some()
            && (tool.keys.input_schema.is_some() || manifest.defaults.input_schema.is_some())
    };
    Ok(match (interface.kind, &manifest.tools) {
        (Kind::Command, _) => Some(vec![Offer::bare("run", Entry::Command(Arc::default()))]),
        (Kind::Plain, _) => {
            let functions = &interface.functions;
            let offers = functions.iter().enumerate().map(|(index, function)| {
                let is_unique = functions
                    .iter()
                    .filter(|other| other.name == function.name)
                    .count()
                    == 1;
                let (input_schema, output_schema) =
                    (Some(function.input_schema()), function.output_schema());
                Offer {
                    suffix: if is_unique {
                        function.name.to_snake_case()
                    } else {
                        function.short_path().to_snake_case()
                    },
                    description: function.docs.clone(),
                    keys: ToolKeys {
                        input_schema,
                        output_schema,
                        ..ToolKeys::default()
                    },
                    ..Offer::bare(
                        &function.path(),
                        Entry::Function {
                            index,
                            respell: true,
                        },
                    )
                }
            });
            Some(offers.collect())
        }
        // Nothing is left to ask, so nothing need run before the first call.
        (Kind::Plugin, Some(tools)) if tools.iter().all(is_spelt_out) => {
            let exports: IndexSet<&str> =
                tools.iter().map(|tool| export_of(manifest, tool)).collect();
            Some(
                exports
                    .into_iter()
                    .map(|export| Offer::bare(export, Entry::Tool(export.into())))
                    .collect(),
            )
        }
        (Kind::Plugin, _) => source
            .description()
            .map(|description| described(description?))
            .transpose()?,
    })
}

fn described(description: &Value) -> Result<Vec<Offer>, String> {
    let entries: Vec<ToolEntry> = document::from_value(description)
        .map_err(|fault| format!("the component describes its tools wrongly: {fault}"))?;
    let offers = entries.into_iter().map(|entry| {
        let ToolEntry {
            name,
            display_name,
            description,
            tags,
            limits,
            mut keys,
        } = entry;
        // An SDK says `false` where its author said nothing, which must not hide what the sandbox proves.
        keys.read_only = keys.read_only.filter(|flag| *flag);
        keys.concurrency_safe = keys.concurrency_safe.filter(|flag| *flag);
        let entry = Entry::Tool(keys.export.as_deref().unwrap_or(&name).into());
        Offer {
            display_name,
            description,
            tags,
            limits,
            keys,
            ..Offer::bare(&name, entry)
        }
    });
    Ok(offers.collect())
}

fn export_of<'a>(manifest: &'a Manifest, tool: &'a ToolEntry) -> &'a str {
    tool.keys
        .export
        .as_deref()
        .or(manifest.defaults.export.as_deref())
        .unwrap_or(&tool.name)
}

/// The plugin as its own one tool.
fn sole_entry(manifest: &Manifest) -> ToolEntry {
    let Manifest {
        name,
        display_name,
        description,
        ..
    } = manifest;
    let (tags, limits, keys) = Default::default();
    ToolEntry {
        name: name.clone(),
        display_name: display_name.clone(),
        description: description.clone(),
        tags,
        limits,
        keys,
    }
}

/// The tools to offer, each with its place in the manifest.
fn entries(manifest: &Manifest, offers: &[Offer]) -> Result<Vec<(KeyPath, ToolEntry)>, KeyError> {
    let exporting = |offer: &Offer| ToolKeys {
        export: Some(offer.export.clone()),
        ..ToolKeys::default()
    };
    match (&manifest.tools, offers) {
        (Some(tools), _) => Ok(tools
            .iter()
            .enumerate()
            .map(|(at, tool)| (KeyPath::of("tools").index(at), tool.clone()))
            .collect()),
        (None, _) if manifest.defaults.export.is_some() => {
            Ok(vec![(KeyPath::default(), sole_entry(manifest))])
        }
        (None, []) => {
            Err(KeyPath::default().error("the component describes no tools: give it one"))
        }
        (None, [only]) => Ok(vec![(
            KeyPath::default(),
            ToolEntry {
                keys: exporting(only),
                ..sole_entry(manifest)
            },
        )]),
        (None, several) => {
            let entries = several.iter().map(|offer| {
                let name: Name = format!("{}_{}", manifest.name.to_snake_case(), offer.suffix)
                    .parse()
                    .map_err(|error| {
                        KeyPath::of("name")
                            .error(format_args!("{error}; or name each tool under `tools`"))
                    })?;
                let entry = ToolEntry {
                    name,
                    display_name: None,
                    description: None,
                    keys: exporting(offer),
                    ..sole_entry(manifest)
                };
                Ok((KeyPath::default(), entry))
            });
            entries.collect()
        }
    }
}

fn offer_for<'a>(export: &str, offers: &'a [Offer], source: &Source) -> Result<&'a Offer, String> {
    let exact = offers
        .iter()
        .find(|offer| offer.export == export || source.interface().kind == Kind::Command);
    let wanted = export.to_snake_case();
    let matching = || {
        offers
            .iter()
            .filter(|offer| offer.answers_to(&wanted))
            .collect::<Vec<_>>()
    };
    let exports =
        |offers: &[&Offer]| quoted_list(offers.iter().take(20).map(|offer| excerpt(&offer.export)));
    match exact.map_or_else(matching, |offer| vec![offer])[..] {
        [offer] => Ok(offer),
        [] => {
            let remedy = match near(export, offers.iter().map(|offer| &*offer.suffix)).first() {
                Some(nearest) => format!("did you mean `export: {nearest}`?"),
                None => format!(
                    "set `export` to one of {}",
                    exports(&offers.iter().collect::<Vec<_>>())
                ),
            };
            Err(format!(
                "the component has no function `{}` that can be a tool; {remedy}",
                excerpt(export)
            ))
        }
        ref several => Err(format!(
            "`{}` could be several functions: set `export` to one of {}",
            excerpt(export),
            exports(several)
        )),
    }
}

fn define(
    manifest: &Manifest,
    entry: ToolEntry,
    at: &KeyPath,
    offers: &[Offer],
    source: &Source,
    budget: &mut Budget,
) -> Result<ToolDefinition, KeyError> {
    entry
        .name
        .clone()
        .unreserved()
        .map_err(|error| at.clone().key("name").error(error))?;
    let place = |is_own: bool, key: &str| {
        if is_own {
            at.clone().key(key)
        } else {
            KeyPath::of(key)
        }
    };
    let at_export = match (&entry.keys.export, &manifest.defaults.export) {
        (None, None) => at.clone().key("name"),
        (own, _) => place(own.is_some(), "export"),
    };
    let offer = offer_for(export_of(manifest, &entry), offers, source)
        .map_err(|error| at_export.error(error))?;
    let at_input = place(entry.keys.input_schema.is_some(), "input_schema");
    let at_output = place(entry.keys.output_schema.is_some(), "output_schema");
    let at_args = place(entry.keys.args.is_some(), "args");

    let written = entry.keys.clone().or(&manifest.defaults);
    let start = match (&offer.entry, &written.args) {
        (Entry::Command(_), args) => Entry::Command(args.clone().unwrap_or_default().into()),
        (_, Some(_)) => {
            return Err(
                at_args.error("only a WASI command takes `args`, and this component is not one")
            );
        }
        // Respelling keys could break a schema of the author's own.
        (Entry::Function { index, .. }, None) => Entry::Function {
            index: *index,
            respell: written.input_schema.is_none(),
        },
        (tool @ Entry::Tool(_), None) => tool.clone(),
    };
    let mut keys = written.or(&offer.keys);
    let input = keys
        .input_schema
        .take()
        .map(|schema| Schema::compile_input(schema, budget))
        .transpose()
        .map_err(|error| at_input.error(error))?;
    let output = keys
        .output_schema
        .take()
        .map(|schema| Schema::compile_within(schema, budget))
        .transpose()
        .map_err(|error| at_output.error(error))?;

    let entry = ToolEntry {
        display_name: entry.display_name.or_else(|| offer.display_name.clone()),
        description: entry.description.or_else(|| offer.description.clone()),
        tags: if entry.tags.is_empty() {
            offer.tags.clone()
        } else {
            entry.tags
        },
        limits: entry.limits.or(&offer.limits.without(&manifest.limits)),
        keys,
        name: entry.name,
    };
    let definition =
        definition(manifest, entry, budget).map_err(|error| at.clone().error(error))?;
    let input = input.map_or(definition.input, Arc::new);
    Ok(ToolDefinition {
        input,
        output: output.map(Arc::new),
        entry: Some(start),
        ..definition
    })
}

/// All of a tool but its schemas and its entry.
fn definition(
    manifest: &Manifest,
    entry: ToolEntry,
    budget: &mut Budget,
) -> Result<ToolDefinition, String> {
    static ANY_OBJECT: LazyLock<Arc<Schema>> = LazyLock::new(|| {
        Arc::new(
            Schema::compile(json!({ "type": "object" })).expect("the simplest schema compiles"),
        )
    });
    let ToolEntry {
        name,
        display_name,
        description,
        tags,
        limits,
        keys,
    } = entry;
    let tags: IndexSet<String> = manifest.tags.iter().cloned().chain(tags).collect();
    let description = description
        .or_else(|| manifest.description.clone())
        .unwrap_or_default();
    budget.spend(weight(&json!([display_name, description, tags, keys])))?;
    Ok(ToolDefinition {
        display_name,
        tags: tags.into_iter().collect(),
        search_hints: keys.search_hints.unwrap_or_default(),
        examples: keys.examples.unwrap_or_default(),
        example: keys.example,
        read_only: keys.read_only,
        concurrency_safe: keys.concurrency_safe,
        destructive: keys.destructive.unwrap_or_default(),
        risk: keys.risk_level.unwrap_or_default(),
        requires_approval: keys.requires_approval.unwrap_or_default(),
        roles: keys.roles.unwrap_or_default(),
        deferred: keys.deferred.unwrap_or_default(),
        limits,
        ..ToolDefinition::new(name, description.trim().to_owned(), ANY_OBJECT.clone())
    })
}

/// What to list while the real tools are not known.
fn stand_ins(manifest: &Manifest) -> Vec<ToolDefinition> {
    let entries = manifest
        .tools
        .clone()
        .unwrap_or_else(|| vec![sole_entry(manifest)])
        .into_iter();
    let entries = entries.filter(|entry| entry.name.clone().unreserved().is_ok());
    let entries = entries.map(|entry| ToolEntry {
        keys: entry.keys.or(&manifest.defaults),
        ..entry
    });
    let mut budget = Budget::new();
    entries
        .map_while(|entry| definition(manifest, entry, &mut budget).ok())
        .collect()
}
