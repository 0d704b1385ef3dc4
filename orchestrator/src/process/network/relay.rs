//! Carries connections and name queries from inside a private network to where they were going.

use std::cell::Cell;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::spawn_local;

use super::Exit;

const QUERY_PATIENCE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 4_096;
const BUFFER_BYTES: usize = 32 << 10;

pub fn connections(
    listener: std::net::TcpListener,
    exit: Exit,
    is_cut_off: Rc<Cell<bool>>,
) -> Result<impl Future<Output = ()>> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    Ok(async move {
        loop {
            match listener.accept().await {
                Ok((inside, _)) => drop(spawn_local(carry(inside, exit, is_cut_off.get()))),
                // Such as too many open files, which passes as other connections end.
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    })
}

async fn carry(mut inside: TcpStream, exit: Exit, is_cut_off: bool) -> std::io::Result<()> {
    let wanted = inside.local_addr()?.ip().to_canonical();
    let mut outside = TcpStream::connect(&destinations(wanted, exit, is_cut_off)[..]).await?;
    inside.set_nodelay(true)?;
    outside.set_nodelay(true)?;
    tokio::io::copy_bidirectional_with_sizes(&mut inside, &mut outside, BUFFER_BYTES, BUFFER_BYTES).await.map(drop)
}

/// Where a connection to `wanted` may go, in the order in which to try.
fn destinations(wanted: IpAddr, exit: Exit, is_cut_off: bool) -> Vec<SocketAddr> {
    // A server may listen on only one of the two, and the client can no longer try the other.
    let here = |port| vec![(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    // A cloud machine hands out its credentials on a link-local address.
    let is_link_local = matches!(wanted, IpAddr::V4(address) if address.is_link_local());
    match exit {
        Exit::Local(_, port) => here(port),
        _ if is_cut_off || is_link_local => Vec::new(),
        Exit::Anywhere(port) if wanted.is_loopback() => [vec![(wanted, port).into()], here(port)].concat(),
        Exit::Remote(_) if wanted.is_loopback() => Vec::new(),
        Exit::Remote(port) | Exit::Anywhere(port) => vec![(wanted, port).into()],
    }
}

pub fn queries(inside: std::net::UdpSocket, resolver: SocketAddr) -> Result<impl Future<Output = ()>> {
    inside.set_nonblocking(true)?;
    let inside = Rc::new(UdpSocket::from_std(inside)?);
    Ok(async move {
        let mut query = vec![0; LARGEST_ANSWER];
        loop {
            if let Ok((length, asker)) = inside.recv_from(&mut query).await {
                let answered = ask(inside.clone(), query[..length].to_vec(), asker, resolver);
                spawn_local(tokio::time::timeout(QUERY_PATIENCE, answered));
            }
        }
    })
}

async fn ask(inside: Rc<UdpSocket>, query: Vec<u8>, asker: SocketAddr, resolver: SocketAddr) -> std::io::Result<()> {
    let outside = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    outside.connect(resolver).await?;
    outside.send(&query).await?;
    let mut answer = vec![0; LARGEST_ANSWER];
    let length = outside.recv(&mut answer).await?;
    inside.send_to(&answer[..length], asker).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_named_port_leads_to_this_machine() {
        let first = |address: &str, exit, is_cut_off| {
            destinations(address.parse().unwrap(), exit, is_cut_off).first().map(ToString::to_string)
        };
        assert_eq!(first("192.0.2.7", Exit::Remote(443), false).unwrap(), "192.0.2.7:443");
        assert_eq!(first("127.0.0.1", Exit::Anywhere(9200), false).unwrap(), "127.0.0.1:9200");
        assert_eq!(first("127.0.0.1", Exit::Local(5432, 7), true).unwrap(), "127.0.0.1:7");
        for (address, is_cut_off) in [("127.0.0.1", false), ("::1", false), ("169.254.0.1", false), ("192.0.2.7", true)]
        {
            assert_eq!(first(address, Exit::Remote(80), is_cut_off), None, "{address}");
        }
    }
}
