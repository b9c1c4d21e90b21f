//! Listen addresses as Go writes them.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use socket2::{Domain, Socket, Type};

/// `HOST:PORT`, `:PORT` for every address, or `0` for none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BindAddress {
    Off,
    Everywhere(u16),
    At(SocketAddr),
}

impl FromStr for BindAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = match text.strip_prefix(':') {
            _ if text == "0" => Some(Self::Off),
            Some(port) => port.parse().ok().map(Self::Everywhere),
            // Like Go, prefer a name's IPv4 address.
            None => text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)).map(Self::At),
        };
        address.ok_or_else(|| "expected HOST:PORT, :PORT, or 0 for none".to_owned())
    }
}

impl BindAddress {
    pub fn new(host: Option<IpAddr>, port: u16) -> Self {
        match (host, port) {
            (_, 0) => Self::Off,
            (None, port) => Self::Everywhere(port),
            (Some(host), port) => Self::At(SocketAddr::new(host, port)),
        }
    }

    /// Where no host was named, listens on loopback only.
    pub fn or_loopback(self) -> Self {
        match self {
            Self::Everywhere(port) => Self::At((Ipv4Addr::LOCALHOST, port).into()),
            other => other,
        }
    }

    pub(super) fn bind(self) -> io::Result<Option<std::net::TcpListener>> {
        let (socket, address): (_, SocketAddr) = match self {
            Self::Off => return Ok(None),
            Self::At(address) => (Socket::new(Domain::for_address(address), Type::STREAM, None)?, address),
            Self::Everywhere(port) => match Socket::new(Domain::IPV6, Type::STREAM, None) {
                Ok(socket) => socket.set_only_v6(false).map(|()| (socket, (Ipv6Addr::UNSPECIFIED, port).into()))?,
                // Some kernels are booted without IPv6.
                Err(_) => (Socket::new(Domain::IPV4, Type::STREAM, None)?, (Ipv4Addr::UNSPECIFIED, port).into()),
            },
        };
        socket.set_reuse_address(true)?;
        socket.set_nonblocking(true)?;
        socket.bind(&address.into())?;
        socket.listen(4096)?;
        Ok(Some(socket.into()))
    }
}

impl std::fmt::Display for BindAddress {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Off => f.write_str("0"),
            Self::Everywhere(port) => write!(f, ":{port}"),
            Self::At(address) => address.fmt(f),
        }
    }
}
