//! Snapshots of the JavaScript engine.
//!
//! The engine imports its memory from a core module, so a snapshot is a module that has data and no code.
//! Making one compiles nothing, and wasmtime maps its data copy-on-write into each instance.

use std::sync::{Arc, Weak};

use wasm_encoder::{
    ConstExpr, DataSection, ExportKind, ExportSection, MemorySection, MemoryType, Module,
};

use super::cache::EntryKind;
use super::compiler::CompileError;
use super::interface::Form;
use super::linked::{Compiled, Prepared};
use super::prepare::does_not_fit;
use super::{Instance, Sandbox, WasmSource};
use crate::backend::{Invocation, Permits};
use crate::base::digest::Digest;
use crate::model::CallError;

const PAGE_LEN: usize = 64 << 10;

/// The contents of the engine's memory. All below `offset` is zero.
pub(in crate::backend) struct Memory {
    pub(in crate::backend) offset: u32,
    pub(in crate::backend) bytes: Vec<u8>,
}

impl Memory {
    /// A module that exports a memory with these contents.
    fn into_module(self) -> Vec<u8> {
        let pages = (self.offset as usize + self.bytes.len()).div_ceil(PAGE_LEN);
        let mut memories = MemorySection::new();
        memories.memory(MemoryType {
            minimum: pages as u64,
            maximum: None,
            memory64: false,
            shared: false,
            page_size_log2: None,
        });
        let mut exports = ExportSection::new();
        exports.export("memory", ExportKind::Memory, 0);
        let mut data = DataSection::new();
        let offset = ConstExpr::i32_const(self.offset.cast_signed());
        data.active(0, &offset, self.bytes);

        let mut module = Module::new();
        module.section(&memories).section(&exports).section(&data);
        module.finish()
    }
}

/// The engine, ready to start from one snapshot.
pub(in crate::backend) struct Image {
    pub(in crate::backend) engine: Arc<WasmSource>,
    code: Arc<Prepared>,
}

impl Image {
    /// Runs `job` with an empty store for this image. Dropping the future stops the guest.
    pub(in crate::backend) async fn run<T, F>(
        &self,
        invocation: Arc<Invocation>,
        permits: Permits,
        job: impl FnOnce(Instance) -> F,
    ) -> Result<T, CallError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, CallError>> + Send + 'static,
    {
        let with_scratch = |mut instance: Instance| {
            instance.store.data_mut().scratch = Some(self.engine.sandbox.new_scratch());
            job(instance)
        };
        self.engine
            .run_linked(self.code.clone(), invocation, permits, with_scratch)
            .await
    }
}

/// An image for as long as any plugin holds it. The lock is held while it is made, so that happens once.
pub(super) type SharedImage = tokio::sync::Mutex<Weak<Image>>;

impl Sandbox {
    /// The image under `key`. If neither another plugin nor the cache has it, it is made from `memory`.
    pub(in crate::backend) async fn shared_image(
        self: &Arc<Self>,
        key: Digest,
        memory: impl Future<Output = Result<Memory, String>>,
    ) -> Result<Arc<Image>, String> {
        let slot = self.slot_for_image(key);
        let mut shared = slot.lock().await;
        if let Some(image) = shared.upgrade() {
            return Ok(image);
        }
        let engine = self.engine_code()?;
        let image = match engine.cached_image(key).await? {
            Some(image) => image,
            None => engine.new_image(memory.await?, Some(key)).await?,
        };
        let image = Arc::new(image);
        *shared = Arc::downgrade(&image);
        Ok(image)
    }

    fn slot_for_image(&self, key: Digest) -> Arc<SharedImage> {
        let mut slots = self.shared_images.lock();
        let is_held =
            |slot: &SharedImage| slot.try_lock().is_ok_and(|image| image.strong_count() > 0);
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || is_held(slot));
        slots.entry(key).or_default().clone()
    }
}

/// These are for the source that is the engine.
impl WasmSource {
    /// Whether the cache has an image under `key`.
    pub(in crate::backend) fn has_image(&self, key: Digest) -> bool {
        self.sandbox.cache.has(EntryKind::Code, key)
    }

    /// The image that the cache has under `key`, if it has a sound one.
    pub(in crate::backend) async fn cached_image(
        self: &Arc<Self>,
        key: Digest,
    ) -> Result<Option<Image>, String> {
        if !self.has_image(key) {
            return Ok(None);
        }
        let reading = self.blocking(move |engine| engine.map_from_cache(key, Form::Module));
        let (engine, memory) = tokio::join!(self.prepare(), reading);
        let memory = memory.map_err(CompileError::into_cause)?;
        let engine = engine?;
        memory
            .map(|memory| self.image(&engine, &memory))
            .transpose()
    }

    /// Makes an image of `memory`. With a `key`, it is kept in the cache under that.
    pub(in crate::backend) async fn new_image(
        self: &Arc<Self>,
        memory: Memory,
        key: Option<Digest>,
    ) -> Result<Image, String> {
        let engine = self.prepare().await?;
        let making = self.blocking(move |engine| {
            let compiled = engine.engine().precompile_module(&memory.into_module());
            let compiled = compiled.map_err(does_not_fit)?;
            let cache = &engine.sandbox.cache;
            if let Some(key) = key.filter(|key| cache.write(EntryKind::Code, *key, &compiled)) {
                cache.trim();
                if let Some(mapped) = engine.map_from_cache(key, Form::Module)? {
                    return Ok(mapped);
                }
            }
            // SAFETY: these bytes come straight from our own compiler.
            unsafe { Compiled::deserialize(engine.engine(), Form::Module, &compiled) }
                .map_err(does_not_fit)
        });
        let memory = making.await.map_err(CompileError::into_cause)?;
        self.image(&engine, &memory)
    }

    fn image(self: &Arc<Self>, engine: &Prepared, memory: &Compiled) -> Result<Image, String> {
        let Compiled::Module(memory) = memory else {
            unreachable!("an image is loaded as a core module");
        };
        let linked = self.linkers().link_engine(engine, memory);
        Ok(Image {
            engine: self.clone(),
            code: Arc::new(linked.map_err(|error| does_not_fit(error).into_cause())?),
        })
    }
}
