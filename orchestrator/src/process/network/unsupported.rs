//! Only Linux has network namespaces.

use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Entrance, Request};

pub(super) fn spawn(_: &Request) -> Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
    bail!("only Linux has network namespaces")
}

pub fn create(_: &[OsString]) -> Result<i32> {
    bail!("only Linux has network namespaces")
}

pub fn join(entrance: &Entrance, _: &[PathBuf], _: Option<&super::PrivateTmp>) -> Result<()> {
    bail!("only Linux has network namespaces, so {:?} cannot be joined", entrance.0)
}
