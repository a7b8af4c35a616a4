//! A running host follows its files, however they arrive, break or go.

mod arrivals;
mod breakage;
mod operator;
mod owners;
#[cfg(unix)]
mod symlinks;
