//! A TCP relay on loopback, for injecting network faults.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread,
};

pub struct Proxy {
    pub port: u16,
    /// Odd while cut. A connection carries bytes only during the even era in which it was made.
    era: Arc<AtomicU32>,
}

impl Proxy {
    pub fn to(port: u16) -> Self {
        Self::choosing(move || port)
    }

    /// Asks `target` for the loopback port of each new connection, as a Service does.
    pub fn choosing(target: impl Fn() -> u16 + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), era: Arc::default() };
        let era = proxy.era.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", target())) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, to, era) = (from.try_clone().unwrap(), to.try_clone().unwrap(), era.clone());
                    thread::spawn(move || relay(from, to, &era));
                }
            }
        });
        proxy
    }

    /// Swallows all bytes from now on, and closes nothing.
    pub fn cut(&self) {
        self.era.fetch_or(1, Relaxed);
    }

    /// New connections work again. The old ones stay silent.
    pub fn mend(&self) {
        self.era.fetch_add(self.era.load(Relaxed) % 2, Relaxed);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, era: &AtomicU32) {
    let born = era.load(Relaxed);
    let is_alive = || born.is_multiple_of(2) && era.load(Relaxed) == born;
    let _ = to.set_nodelay(true);
    let mut buffer = [0; 32 * 1024];
    while let Ok(count @ 1..) = from.read(&mut buffer) {
        if is_alive() && to.write_all(&buffer[..count]).is_err() {
            break;
        }
    }
    if is_alive() {
        let _ = to.shutdown(Shutdown::Write);
    } else {
        // Dropping the last handle would close the connection, which the other side would notice.
        std::mem::forget(to);
    }
}
