//! A network of its own for one worktree, on Linux. Its loopback has nothing of the user's on it, and nothing of
//! another worktree's, so tests reach no database but their own and any port is free.
//!
//! Inside, every address counts as local. What connects to one of the open ports there reaches a socket of the run's,
//! which makes the same connection from outside. So package managers work with no proxy to configure.

mod listeners;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg(not(target_os = "linux"))]
#[path = "unsupported.rs"]
mod namespace;
mod relay;

use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;

pub use listeners::{free_port, listening_ports, listening_sockets};
pub use namespace::{create as create_namespace, join};

pub const FLAG: &str = "--network";
/// These lead to other machines, and never to this one.
pub const WEB_PORTS: [u16; 2] = [80, 443];

/// A port of the private network that leads out of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Exit {
    /// To the same port of any other machine.
    Remote(u16),
    /// To the same port of any machine, this one included.
    Anywhere(u16),
    /// From the first port to the second of this machine.
    Local(u16, u16),
}

impl Exit {
    pub fn port(self) -> u16 {
        let (Self::Remote(port) | Self::Anywhere(port) | Self::Local(port, _)) = self;
        port
    }
}

/// How another process finds the namespaces, in the order in which to join them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entrance(Vec<PathBuf>);

/// A folder that takes the place of `/tmp` for a command, since many tests write there by name.
#[derive(Debug, Serialize, Deserialize)]
pub struct PrivateTmp {
    pub folder: PathBuf,
    /// The folders under the real one that stay where they are.
    pub kept: Vec<PathBuf>,
}

/// The network lasts as long as this does.
pub struct Network {
    namespaces: Vec<OwnedFd>,
    _relays: JoinSet<()>,
}

impl Network {
    /// While `is_cut_off` is set, nothing leaves for another machine.
    pub fn open(exits: &[Exit], is_cut_off: Rc<Cell<bool>>) -> Result<Self> {
        let resolvers = resolvers()?;
        let ports: Vec<u16> = exits.iter().map(|exit| exit.port()).collect();
        let (namespaces, mut sockets) = namespace::spawn(&Request { ports, resolvers: resolvers.clone() })?;
        let mut relays = JoinSet::new();
        for (socket, resolver) in sockets.split_off(exits.len()).into_iter().zip(resolvers) {
            relays.spawn_local(relay::queries(UdpSocket::from(socket), resolver)?);
        }
        for (socket, exit) in sockets.into_iter().zip(exits) {
            relays.spawn_local(relay::connections(TcpListener::from(socket), *exit, is_cut_off.clone())?);
        }
        Ok(Self { namespaces, _relays: relays })
    }

    pub fn entrance(&self) -> Entrance {
        let path = |namespace: &OwnedFd| format!("/proc/{}/fd/{}", std::process::id(), namespace.as_raw_fd()).into();
        Entrance(self.namespaces.iter().map(path).collect())
    }
}

/// Leads a port of this machine to another, for as long as the result lives. It fails if the first is taken.
pub fn forward(from: u16, to: u16) -> Result<JoinSet<()>> {
    let mut relay = JoinSet::new();
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, from))?;
    relay.spawn_local(relay::connections(listener, Exit::Local(from, to), Rc::default())?);
    Ok(relay)
}

/// The sockets that are wanted inside a new network.
#[derive(Serialize, Deserialize)]
struct Request {
    ports: Vec<u16>,
    resolvers: Vec<SocketAddr>,
}

impl Request {
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has network namespaces"))]
    fn bind(&self) -> Result<Vec<OwnedFd>> {
        let mut sockets = Vec::new();
        for port in &self.ports {
            let everywhere = [IpAddr::from(Ipv6Addr::UNSPECIFIED), Ipv4Addr::UNSPECIFIED.into()];
            sockets.push(TcpListener::bind(&everywhere.map(|address| SocketAddr::new(address, *port))[..])?.into());
        }
        for resolver in &self.resolvers {
            sockets.push(UdpSocket::bind(resolver)?.into());
        }
        Ok(sockets)
    }
}

/// The name servers that programs will ask.
fn resolvers() -> Result<Vec<SocketAddr>> {
    let settings = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
    let listed: Vec<&str> = settings.lines().filter_map(|line| line.strip_prefix("nameserver")).collect();
    let usable: std::collections::BTreeSet<Ipv4Addr> = listed.iter().filter_map(|it| it.trim().parse().ok()).collect();
    anyhow::ensure!(listed.is_empty() || !usable.is_empty(), "only IPv4 leads out of a private network");
    Ok(usable.into_iter().map(|address| (address, 53).into()).collect())
}
