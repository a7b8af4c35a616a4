//! Read, search and change the files of a granted folder.
//!
//! The sandbox keeps these tools inside the folder, so no check of a path here is a security
//! measure. The checks are there to spare an agent from its own mistakes.

mod edit;
mod glob;
mod grep;
mod list;
mod manage;
mod paths;
mod read;
mod resolve;
mod results;
#[cfg(test)]
mod tests;
mod text;
mod walk;
mod write;
