//! Compiled code in its two forms, and joining it to the host's imports.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use wasmtime::component::{self, Component, ComponentExportIndex};
use wasmtime::{Engine, Module, Result};

use super::bindings::PluginIndices;
use super::interface::Form;
use super::{Guest, Interface, Kind, linker};
use crate::backend::javascript;

/// Machine code that is in memory.
pub(super) enum Compiled {
    Component(Component),
    Module(Module),
}

impl Compiled {
    /// # Safety
    ///
    /// `code` is run as it is, so it must be the unchanged output of our compiler.
    pub(super) unsafe fn deserialize(engine: &Engine, form: Form, code: &[u8]) -> Result<Self> {
        // SAFETY: the caller vouches for the code. wasmtime refuses code of the other form.
        unsafe {
            match form {
                Form::Component | Form::Engine => {
                    Component::deserialize(engine, code).map(Self::Component)
                }
                Form::Module => Module::deserialize(engine, code).map(Self::Module),
            }
        }
    }

    /// # Safety
    ///
    /// `file` must hold the output of our compiler, and must not change while the code is in use.
    pub(super) unsafe fn deserialize_file(
        engine: &Engine,
        form: Form,
        file: &Path,
    ) -> Result<Self> {
        // SAFETY: the caller vouches for the file. wasmtime refuses code of the other form.
        unsafe {
            match form {
                Form::Component | Form::Engine => {
                    Component::deserialize_file(engine, file).map(Self::Component)
                }
                Form::Module => Module::deserialize_file(engine, file).map(Self::Module),
            }
        }
    }
}

/// Code that is compiled and linked, with its entry points looked up.
pub(in crate::backend) struct Prepared {
    pub(super) linked: Linked,
    pub(in crate::backend) interface: Arc<Interface>,
    /// The exports of a Toolbay plugin.
    pub(in crate::backend) plugin: Option<PluginIndices>,
    /// The functions of any other component, in the order of [`Interface::entry_points`].
    pub(in crate::backend) functions: Vec<ComponentExportIndex>,
}

/// Code whose imports are resolved, so that only instantiating it is left.
pub(super) enum Linked {
    Component(component::InstancePre<Guest>),
    Module(wasmtime::InstancePre<Guest>),
    /// The JavaScript engine, which is linked anew to each image of its memory.
    Engine(Component),
}

impl Prepared {
    /// Code whose exports are looked up only once it is instantiated.
    fn without_entry_points(linked: Linked, interface: Arc<Interface>) -> Self {
        Self {
            linked,
            interface,
            plugin: None,
            functions: Vec::new(),
        }
    }
}

/// The host's imports for each form. Each is built when the first such code is loaded.
#[derive(Default)]
pub(super) struct Linkers {
    components: OnceLock<Result<component::Linker<Guest>>>,
    modules: OnceLock<Result<wasmtime::Linker<Guest>>>,
}

impl Linkers {
    pub(super) fn link(&self, compiled: &Compiled, interface: Arc<Interface>) -> Result<Prepared> {
        match compiled {
            Compiled::Component(engine) if interface.form == Form::Engine => {
                let linked = Linked::Engine(engine.clone());
                Ok(Prepared::without_entry_points(linked, interface))
            }
            Compiled::Component(component) => self.link_component(component, interface),
            Compiled::Module(module) => {
                let linker = built(&self.modules, || linker::module_linker(module.engine()))?;
                let linked = Linked::Module(linker.instantiate_pre(module)?);
                Ok(Prepared::without_entry_points(linked, interface))
            }
        }
    }

    /// Joins the JavaScript `engine` to the host's imports, and to `image` as its memory.
    pub(super) fn link_engine(&self, engine: &Prepared, image: &Module) -> Result<Prepared> {
        let Linked::Engine(component) = &engine.linked else {
            wasmtime::bail!("only the JavaScript engine takes an image");
        };
        let mut linker = built(&self.components, || linker::linker(component.engine()))?.clone();
        javascript::add_to_linker(&mut linker)?;
        linker.root().module("image", image)?;
        let linked = Linked::Component(linker.instantiate_pre(component)?);
        Ok(Prepared::without_entry_points(
            linked,
            engine.interface.clone(),
        ))
    }

    /// Fails if the host lacks one of the imports, or has it with another type. Exports are not looked at.
    pub(super) fn check_imports(&self, compiled: &Compiled) -> Result<()> {
        match compiled {
            Compiled::Component(component) => {
                let linker = built(&self.components, || linker::linker(component.engine()))?;
                linker.instantiate_pre(component)?;
            }
            Compiled::Module(module) => {
                let linker = built(&self.modules, || linker::module_linker(module.engine()))?;
                linker.instantiate_pre(module)?;
            }
        }
        Ok(())
    }

    fn link_component(&self, component: &Component, interface: Arc<Interface>) -> Result<Prepared> {
        let linker = built(&self.components, || linker::linker(component.engine()))?;
        let instance_pre = linker.instantiate_pre(component)?;

        let is_plugin = interface.kind == Kind::Plugin;
        let plugin = is_plugin
            .then(|| PluginIndices::new(&instance_pre))
            .transpose()?;
        let mut functions = Vec::new();
        for (within, name) in interface.entry_points() {
            let within = within.and_then(|within| component.get_export_index(None, within));
            let Some(function) = component.get_export_index(within.as_ref(), name) else {
                wasmtime::bail!("it does not export `{name}`");
            };
            functions.push(function);
        }
        Ok(Prepared {
            linked: Linked::Component(instance_pre),
            interface,
            plugin,
            functions,
        })
    }
}

fn built<T>(linker: &OnceLock<Result<T>>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    let linker = linker.get_or_init(build).as_ref();
    linker.map_err(|error| wasmtime::format_err!("{error}"))
}
