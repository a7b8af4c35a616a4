//! Splits the engine into its code and its memory: `link ENGINE CODE MEMORY`.
//!
//! The code becomes a component that imports a core module named `image`, and takes its memory from an instance of
//! that. An image has data but no functions. So the host compiles the engine once, however many snapshots it takes,
//! and wasmtime maps each snapshot copy-on-write.

use std::{env, fs};

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use wasm_encoder::reencode::{
    self, Reencode, ReencodeComponent, RoundtripReencoder, component_utils,
};
use wasm_encoder::{
    Component, ComponentImportSection, ComponentSectionId, ComponentTypeRef, CoreTypeSection,
    EntityType, ImportSection, InstanceSection, MemoryType, Module, ModuleArg, ModuleType,
    RawSection,
};
use wasmparser::{DataKind, Instance, Operator, Parser, Payload};

const IMAGE: &str = "image";
const PAGE_BYTES: usize = 64 << 10;
const ANY_MEMORY: EntityType = EntityType::Memory(MemoryType {
    minimum: 0,
    maximum: None,
    memory64: false,
    shared: false,
    page_size_log2: None,
});

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [engine, code, memory] = &arguments[..] else {
        bail!("usage: link ENGINE CODE MEMORY");
    };
    let mut splitter = Splitter::default();
    let mut component = component_with_image();
    let split = splitter.parse_component(&mut component, Parser::new(0), &fs::read(engine)?);
    split.map_err(|error| anyhow!("{error}"))?;

    let component = component.finish();
    wasmparser::validate(&component)?;
    fs::write(code, component)?;
    fs::write(memory, splitter.memory.context("the engine has no memory")?)?;
    Ok(())
}

/// A component whose first core module is the imported image, and whose first core instance is of that.
fn component_with_image() -> Component {
    let mut image_type = ModuleType::new();
    image_type.export("memory", ANY_MEMORY);
    let mut types = CoreTypeSection::new();
    types.ty().module(&image_type);
    let mut imports = ComponentImportSection::new();
    imports.import(IMAGE, ComponentTypeRef::Module(0));
    let mut instances = InstanceSection::new();
    instances.instantiate::<_, &str>(0, []);

    let mut component = Component::new();
    component
        .section(&types)
        .section(&imports)
        .section(&instances);
    component
}

/// Copies the engine after [`component_with_image`], which has moved its core modules and instances up by one.
#[derive(Default)]
struct Splitter {
    modules_seen: u32,
    /// The index that the module with the memory has in the engine.
    main_module: Option<u32>,
    memory: Option<Vec<u8>>,
}

impl Reencode for Splitter {
    type Error = anyhow::Error;
}

impl ReencodeComponent for Splitter {
    fn module_index(&mut self, index: u32) -> u32 {
        index + 1
    }

    fn instance_index(&mut self, index: u32) -> u32 {
        index + 1
    }

    /// Names and producers are dropped.
    fn parse_component_custom_section(
        &mut self,
        _: &mut Component,
        _: wasmparser::CustomSectionReader<'_>,
    ) -> Result<(), reencode::Error<Self::Error>> {
        Ok(())
    }

    fn parse_component_submodule(
        &mut self,
        component: &mut Component,
        _: Parser,
        module: &[u8],
    ) -> Result<(), reencode::Error<Self::Error>> {
        let (code, memory) = split_module(module).map_err(reencode::Error::UserError)?;
        if memory.is_some() {
            self.main_module = Some(self.modules_seen);
            self.memory = memory;
        }
        self.modules_seen += 1;
        component.section(&RawSection {
            id: ComponentSectionId::CoreModule.into(),
            data: &code,
        });
        Ok(())
    }

    fn parse_instance(
        &mut self,
        instances: &mut InstanceSection,
        instance: Instance<'_>,
    ) -> Result<(), reencode::Error<Self::Error>> {
        match instance {
            Instance::Instantiate { module_index, args }
                if Some(module_index) == self.main_module =>
            {
                let moved = args
                    .iter()
                    .map(|arg| (arg.name, ModuleArg::Instance(arg.index + 1)));
                let mut args: Vec<_> = moved.collect();
                args.push((IMAGE, ModuleArg::Instance(0)));
                instances.instantiate(module_index + 1, args);
                Ok(())
            }
            other => component_utils::parse_instance(self, instances, other),
        }
    }
}

/// If `module` has a memory, gives the module with an import in its place, and the memory's first contents.
fn split_module(module: &[u8]) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
    let payloads = Parser::new(0)
        .parse_all(module)
        .collect::<Result<Vec<_>, _>>()?;
    if !payloads
        .iter()
        .any(|payload| matches!(payload, Payload::MemorySection(_)))
    {
        return Ok((module.to_vec(), None));
    }

    let mut code = Module::new();
    let mut memory = Vec::new();
    for payload in payloads {
        if let Payload::GlobalSection(globals) = &payload {
            // A snapshot has no globals. The stack pointer needs none, since it ends where it starts.
            let mutable = globals
                .clone()
                .into_iter()
                .flatten()
                .filter(|global| global.ty.mutable);
            ensure!(mutable.count() == 1, "a snapshot would lose a global");
        }
        match payload {
            Payload::ImportSection(section) => {
                let mut imports = ImportSection::new();
                Reencode::parse_import_section(&mut RoundtripReencoder, &mut imports, section)?;
                code.section(imports.import(IMAGE, "memory", ANY_MEMORY));
            }
            Payload::MemorySection(section) => {
                let declared = section
                    .into_iter()
                    .next()
                    .context("no memory is declared")??;
                memory.resize(declared.initial as usize * PAGE_BYTES, 0);
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    write_segment(&mut memory, &segment?)?;
                }
            }
            Payload::DataCountSection { .. } | Payload::CustomSection(_) => {}
            other => {
                if let Some((id, range)) = other.as_section() {
                    code.section(&RawSection {
                        id,
                        data: &module[range],
                    });
                }
            }
        }
    }
    Ok((code.finish(), Some(memory)))
}

fn write_segment(memory: &mut [u8], segment: &wasmparser::Data<'_>) -> Result<()> {
    let DataKind::Active { offset_expr, .. } = &segment.kind else {
        bail!("the engine has passive data");
    };
    let Operator::I32Const { value } = offset_expr.get_operators_reader().read()? else {
        bail!("the engine has data at a computed address");
    };
    memory[value as usize..][..segment.data.len()].copy_from_slice(segment.data);
    Ok(())
}
