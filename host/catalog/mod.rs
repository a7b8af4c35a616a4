//! Which tools exist, and for whom. This layer does not know how any of them runs.
//!
//! Data flows one way. `loader` scans the manifests folder into plugins. `resolve` applies the operator
//! file and the run-time settings to those, which gives an immutable [`Snapshot`]. Listings, searches and
//! calls all read the current snapshot, so they cannot disagree.

mod current;
mod dependencies;
pub(crate) mod describe;
mod exposure;
mod inputs;
mod lifetimes;
mod loader;
mod names;
mod operator_file;
mod plugin;
mod resolve;
mod search;
mod servers;
mod snapshot;
mod tool;

pub(crate) use self::current::{Catalog, Wake};
pub(crate) use self::inputs::SnapshotInputs;
pub(crate) use self::loader::{Loader, PackageCheck, Scan, Thoroughness};
pub(crate) use self::plugin::{Obstacle, ResolvedPlugin, merged_config};
pub(crate) use self::resolve::{Resolution, resolve};
pub(crate) use self::search::{Embeddings, MODEL_FILES, SemanticIndex, SentenceModel};
pub(crate) use self::snapshot::{Snapshot, ToolSet};
pub(crate) use self::tool::Tool;
