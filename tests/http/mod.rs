//! The HTTP server, through the real binary and real sockets.

mod access;
mod audit;
mod calls;
mod client;
mod lifecycle;
mod limits;
mod routes;
mod server;
mod sign_in;
