//! The console: web pages on which people approve, watch and stop agents. It does nothing but through `admin`.
//!
//! `routes` serves a static shell to anyone, and `pages` and `actions` only to those whom the `door` lets in. A page is
//! HTML that `render` makes, which the shell's script fetches with the person's token. `local` is `fsgate console`.

mod actions;
mod cached;
mod door;
mod local;
mod pages;
mod render;
mod routes;
mod state;

pub(crate) use local::LocalConsole;
pub(crate) use routes::on_gateway;
