//! Read, search and edit the files of a granted folder.
//!
//! The sandbox keeps these tools inside the folder, so nothing here checks a path for safety.

mod edit;
mod grep;
mod list;
mod paths;
mod pattern;
mod read;
mod results;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod write;

/// The most text that one result carries, so that it leaves room in a model's context.
const MAX_RESULT_BYTES: usize = 100_000;
