//! Wasmtime with nothing around it: a new store, an instance, one call, and no limits or checks.

use std::path::Path;

use http::{Request, Response};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, ResourceTable,
    ResourceType,
};
use wasmtime::{
    Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig, Store,
};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

/// The ways to reuse a pool's slot: how much memory stays mapped, and whether only dirty pages are reset.
const POOLS: [(usize, Enabled); 4] = [
    (0, Enabled::No),
    (2 << 20, Enabled::No),
    (4 << 20, Enabled::Auto),
    (64 << 20, Enabled::Auto),
];

#[derive(Default)]
struct Data {
    wasi: Option<WasiCtx>,
    http: WasiHttpCtx,
    table: ResourceTable,
    offline: Offline,
}

impl WasiView for Data {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: self.wasi.get_or_insert_default(),
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for Data {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.offline,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}

#[derive(Default)]
struct Offline;

type Later<T> = Box<dyn Future<Output = Result<T, Error>> + Send>;

impl WasiHttpHooks for Offline {
    fn send_request(
        &mut self,
        _: Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Later<()>,
    ) -> Later<(Response<WasiBody>, Later<()>)> {
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct Media {
    #[component(name = "mime-type")]
    _mime_type: String,
    #[component(name = "bytes")]
    _bytes: Vec<u8>,
    #[component(name = "uri")]
    _uri: Option<String>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
struct Output {
    data: String,
    messages: Vec<String>,
    media: Vec<Media>,
}

#[derive(ComponentType, Lift)]
#[component(variant)]
enum Failure {
    #[component(name = "invalid-arguments")]
    InvalidArguments(String),
    #[component(name = "failed")]
    Failed(String),
}

pub(crate) struct Raw {
    pub(crate) label: String,
    instance: InstancePre<Data>,
    call: ComponentExportIndex,
}

impl Raw {
    /// The component under each kind of pool.
    pub(crate) fn all(component: &Path) -> Vec<Self> {
        let mut config = Config::new();
        config.concurrency_support(false);
        let code = Engine::new(&config)
            .unwrap()
            .precompile_component(&std::fs::read(component).unwrap())
            .unwrap();
        let each = POOLS.map(|(resident, scan)| {
            let mut pool = PoolingAllocationConfig::new();
            pool.total_memories(16)
                .total_tables(64)
                .table_elements(100_000)
                .table_keep_resident(1 << 20);
            pool.max_component_instance_size(16 << 20)
                .max_core_instance_size(4 << 20);
            pool.linear_memory_keep_resident(resident)
                .pagemap_scan(scan);
            let engine =
                Engine::new(config.allocation_strategy(InstanceAllocationStrategy::Pooling(pool)))
                    .unwrap();
            // SAFETY: the code was compiled just above, with the same settings.
            let component = unsafe { Component::deserialize(&engine, &code) }.unwrap();
            Self::link(
                format!("{} MiB resident, page scan {scan:?}", resident >> 20),
                &engine,
                &component,
            )
        });
        each.into()
    }

    fn link(label: String, engine: &Engine, component: &Component) -> Self {
        let mut linker = Linker::new(engine);
        wasmtime_wasi::p2::add_to_linker_sync(&mut linker).unwrap();
        wasmtime_wasi_http::p2::add_only_http_to_linker_sync(&mut linker).unwrap();
        let mut host = linker.instance("toolbay:tool/host@1.0.0").unwrap();
        let context = r#"{"callId":"1","principal":"p","config":{},"folders":[],"cwd":null,"remainingMs":1000}"#;
        host.func_wrap("context", move |_, (): ()| Ok((context,)))
            .unwrap();
        for unused in ["log", "progress", "call"] {
            host.func_new(unused, move |_, _, _, _| {
                wasmtime::bail!("`add` called `{unused}`")
            })
            .unwrap();
        }
        stub_key_value(&mut linker, component);
        let tools = component.get_export_index(None, "toolbay:tool/tools@1.0.0");
        let call = component.get_export_index(tools.as_ref(), "call").unwrap();
        Self {
            label,
            instance: linker.instantiate_pre(component).unwrap(),
            call,
        }
    }

    pub(crate) fn add(&self) {
        let mut store = Store::new(self.instance.engine(), Data::default());
        let instance = self.instance.instantiate(&mut store).unwrap();
        let call = instance
            .get_typed_func::<(&str, &str), (Result<Output, Failure>,)>(&mut store, self.call)
            .unwrap();
        match call
            .call(&mut store, ("add", r#"{"a":2.5,"b":2.5}"#))
            .unwrap()
            .0
        {
            Ok(output) => assert!(
                matches!(&*output.data, "5" | "5.0")
                    && output.messages.len() + output.media.len() == 0
            ),
            Err(Failure::InvalidArguments(message) | Failure::Failed(message)) => {
                panic!("{message}")
            }
        }
    }
}

/// The SDKs import `wasi:keyvalue`, which `add` never calls.
fn stub_key_value(linker: &mut Linker<Data>, component: &Component) {
    let engine = component.engine();
    for (interface, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(items) = import.ty else {
            continue;
        };
        if !interface.starts_with("wasi:keyvalue/") {
            continue;
        }
        let mut stubs = linker.instance(interface).unwrap();
        for (name, item) in items.exports(engine) {
            let defined = match item.ty {
                ComponentItem::Resource(_) => {
                    stubs.resource(name, ResourceType::host::<()>(), |_, _| Ok(()))
                }
                ComponentItem::ComponentFunc(_) => {
                    stubs.func_new(name, |_, _, _, _| wasmtime::bail!("`add` used a key"))
                }
                _ => Ok(()),
            };
            defined.unwrap();
        }
    }
}
