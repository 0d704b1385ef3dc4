//! Makes and joins Linux's namespaces. A short-lived process makes them, since one with threads cannot, and hands
//! them to the run as open files.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_bind_recursive, mount_change};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketType,
};
use rustix::thread::UnshareFlags;

use super::{Entrance, FLAG, PrivateTmp, Request};

/// The kernel's limit for one message.
const MOST_FILES: usize = 253;

/// Returns the namespaces, and the sockets that `request` asks for.
pub(super) fn spawn(request: &Request) -> Result<(Vec<OwnedFd>, Vec<OwnedFd>)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(crate::process::program());
    command.arg(FLAG).arg(serde_json::to_string(request)?).stdin(OwnedFd::from(theirs)).stdout(Stdio::null());
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: ")
    );

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = message {
            files.extend(received);
        }
    }
    let sockets = request.ports.len() + request.resolvers.len();
    ensure!(files.len() > sockets, "too many files are open");
    let sockets = files.split_off(files.len() - sockets);
    Ok((files, sockets))
}

/// The other end of [`spawn`].
pub fn create(arguments: &[OsString]) -> Result<i32> {
    let request = arguments.first().and_then(|request| request.to_str());
    let request: Request =
        serde_json::from_str(request.with_context(|| format!("{FLAG} is for nightloop's own use"))?)?;
    let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
    let mut files: Vec<OwnedFd> = Vec::new();
    // Root needs no user namespace, and in one it could no longer hand a file to another user.
    if !user.is_root() {
        unshare(UnshareFlags::NEWUSER).context("user namespaces are not allowed")?;
        let (user, group) = (user.as_raw(), group.as_raw());
        let maps = [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{user} {user} 1")),
            ("gid_map", format!("{group} {group} 1")),
        ];
        for (name, text) in maps {
            std::fs::write(format!("/proc/self/{name}"), text).context("user namespaces are restricted")?;
        }
        files.push(File::open("/proc/self/ns/user")?.into());
    }
    unshare(UnshareFlags::NEWNET).context("network namespaces are not allowed")?;
    files.push(File::open("/proc/self/ns/net")?.into());
    make_every_address_local().context("the loopback cannot be set up")?;
    files.extend(request.bind()?);

    let borrowed: Vec<_> = files.iter().map(AsFd::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    ensure!(control.push(SendAncillaryMessage::ScmRights(&borrowed)), "too many ports are to be opened");
    rustix::net::sendmsg(std::io::stdin(), &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(0)
}

/// Moves this process into a network, and covers the Unix sockets that would lead out of it.
pub fn join(entrance: &Entrance, sockets: &[PathBuf], tmp: Option<&PrivateTmp>) -> Result<()> {
    // All are opened first, since the run's files are out of reach from inside a user namespace.
    for namespace in entrance.0.iter().map(File::open).collect::<Result<Vec<_>, _>>()? {
        rustix::thread::move_into_link_name_space(namespace.as_fd(), None)?;
    }
    if !sockets.is_empty() || tmp.is_some() {
        unshare(UnshareFlags::NEWNS)?;
        mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
        for socket in sockets.iter().filter(|socket| socket.exists()) {
            mount_bind("/dev/null", socket)?;
        }
    }
    tmp.map_or(Ok(()), replace_tmp)
}

fn replace_tmp(tmp: &PrivateTmp) -> Result<()> {
    for kept in tmp.kept.iter().filter(|kept| kept.exists()) {
        let mut inside = tmp.folder.clone();
        for name in kept.strip_prefix("/tmp")? {
            inside.push(name);
            // An earlier command may have left a link here, to have a folder made elsewhere.
            if inside.is_symlink() {
                std::fs::remove_file(&inside)?;
            }
            std::fs::create_dir_all(&inside)?;
        }
        mount_bind(kept, inside)?;
    }
    Ok(mount_bind_recursive(&tmp.folder, "/tmp")?)
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only unsharing the table of open files is unsound, and no caller asks for that.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

/// Does what `ip link set lo up` and `ip route add local default dev lo` would, which may not be installed.
fn make_every_address_local() -> Result<()> {
    const NEW_LINK: u16 = 16;
    const NEW_ROUTE: u16 = 24;
    const REQUEST_WITH_ANSWER: u16 = 0x5;
    const CREATE: u16 = 0x400;
    let (loopback, up) = (1u32.to_ne_bytes(), 1u32.to_ne_bytes());
    // `struct ifinfomsg`: no family or type, the device, its flags, and which of them to change.
    let link = [[0; 4], loopback, up, up].concat();
    // `struct rtmsg`: IPv4 with no prefix, the local table, set at boot, for this host, of the local type. Then the device.
    let route =
        [&[2, 0, 0, 0, 255, 3, 254, 2, 0, 0, 0, 0][..], &8u16.to_ne_bytes(), &4u16.to_ne_bytes(), &loopback].concat();
    let socket = rustix::net::socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    for (kind, flags, body) in [(NEW_LINK, REQUEST_WITH_ANSWER, link), (NEW_ROUTE, REQUEST_WITH_ANSWER | CREATE, route)]
    {
        let length = 16 + body.len() as u32;
        let message = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body].concat();
        rustix::io::write(&socket, &message)?;
        let mut answer = [0; 256];
        rustix::io::read(&socket, &mut answer)?;
        let error = i32::from_ne_bytes(answer[16..20].try_into()?);
        ensure!(error == 0, std::io::Error::from_raw_os_error(-error));
    }
    Ok(())
}
