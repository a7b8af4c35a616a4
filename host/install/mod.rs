//! Placing plugins in the manifests folder, where discovery finds them like any other.

pub(crate) mod bundled;
