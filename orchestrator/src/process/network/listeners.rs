//! What is listening on this machine, as the kernel tells it. Nothing is connected to.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;

/// The state of a listening socket in `/proc/net/tcp`, and its flags in `/proc/net/unix`.
const TCP_LISTEN: &str = "0A";
const UNIX_LISTEN: &str = "00010000";

pub fn listening_ports() -> BTreeSet<u16> {
    if cfg!(target_os = "macos") {
        let listening = netstat("inet").into_iter().filter(|row| row.last().is_some_and(|state| state == "LISTEN"));
        return listening.filter_map(|row| row.get(3)?.rsplit('.').next()?.parse().ok()).collect();
    }
    let rows = ["tcp", "tcp6"].into_iter().flat_map(table).filter(|row| row.get(3).is_some_and(|it| it == TCP_LISTEN));
    rows.filter_map(|row| u16::from_str_radix(row[1].rsplit(':').next()?, 16).ok()).collect()
}

/// The paths of the Unix sockets.
pub fn listening_sockets() -> BTreeSet<PathBuf> {
    let mut rows = if cfg!(target_os = "macos") { netstat("unix") } else { table("unix") };
    rows.retain(|row| cfg!(target_os = "macos") || row.get(3).is_some_and(|flags| flags == UNIX_LISTEN));
    rows.into_iter().filter_map(|mut row| row.pop()).filter(|path| path.starts_with('/')).map(Into::into).collect()
}

/// A port that nothing listens on at this moment.
pub fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn table(name: &str) -> Vec<Vec<String>> {
    rows(&std::fs::read(format!("/proc/net/{name}")).unwrap_or_default())
}

fn netstat(family: &str) -> Vec<Vec<String>> {
    let mut command = std::process::Command::new("/usr/sbin/netstat");
    command.args(if family == "unix" { ["-an", "-f", "unix"] } else { ["-an", "-p", "tcp"] });
    rows(&command.output().map(|output| output.stdout).unwrap_or_default())
}

fn rows(printed: &[u8]) -> Vec<Vec<String>> {
    String::from_utf8_lossy(printed).lines().map(|line| line.split_whitespace().map(Into::into).collect()).collect()
}
