//! Gives a worktree what the checkout has: dependencies, variables, a network and throwaway services.

mod checkout;
mod copy;
mod environment;
mod networks;
mod reach;
mod server;
mod services;
mod setup;
mod temp;

pub(crate) use checkout::Checkout;
pub(crate) use copy::{can_clone_files, clone_large_files};
pub(crate) use networks::Networks;
pub(crate) use reach::Reach;
pub(crate) use server::how_to_get;
pub(crate) use services::Serving;
pub(crate) use setup::Installed;
pub(crate) use temp::{TempRoot, remove_abandoned};
