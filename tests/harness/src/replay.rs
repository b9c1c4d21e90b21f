//! A plain HTTP stand-in on loopback, for injecting faults and for replaying Ironic at scale.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

pub enum Canned {
    /// A status and a body.
    Reply(u16, Arc<str>),
    /// These bytes, after which the connection closes.
    Raw(Vec<u8>),
    /// As a proxy answers CONNECT, but always to this port on loopback.
    Tunnel(u16),
}

pub struct Replay {
    pub port: u16,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Replay {
    /// `answer` gets the head of each request, and may take its time.
    pub fn start(answer: impl Fn(&str) -> Canned + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let replay = Self { port: listener.local_addr().unwrap().port(), heads: Arc::default() };
        let (heads, answer) = (replay.heads.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (heads, answer) = (heads.clone(), answer.clone());
                thread::spawn(move || serve(stream, &heads, &*answer));
            }
        });
        replay
    }

    /// How many requests had this text in their head.
    pub fn requests(&self, text: &str) -> usize {
        self.heads.lock().unwrap().iter().filter(|head| head.contains(text)).count()
    }
}

fn serve(mut stream: TcpStream, heads: &Mutex<Vec<String>>, answer: &dyn Fn(&str) -> Canned) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        heads.lock().unwrap().push(head.clone());
        match answer(&head) {
            Canned::Tunnel(port) => {
                let mut server = TcpStream::connect(("127.0.0.1", port))?;
                let mut replies = server.try_clone()?;
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
                thread::spawn(move || std::io::copy(&mut replies, &mut stream));
                return std::io::copy(&mut reader, &mut server).map(drop);
            }
            Canned::Raw(bytes) => return stream.write_all(&bytes),
            Canned::Reply(status, body) => {
                let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
                stream.write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").as_bytes())?;
            }
        }
    }
}
