//! A plain HTTP stand-in on loopback, for injecting faults and for replaying Ironic at scale.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

pub enum Canned {
    /// A status and a body.
    Reply(u16, Arc<str>),
    /// These bytes, after which the connection closes.
    Raw(Vec<u8>),
}

pub struct Replay {
    pub port: u16,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    heads: Mutex<Vec<String>>,
    running: AtomicUsize,
    most_running: AtomicUsize,
}

impl Replay {
    /// `answer` gets the head of each GET request, and may take its time.
    pub fn start(answer: impl Fn(&str) -> Canned + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let replay = Self { port: listener.local_addr().unwrap().port(), seen: Arc::default() };
        let (seen, answer) = (replay.seen.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (seen, answer) = (seen.clone(), answer.clone());
                thread::spawn(move || serve(stream, &seen, &*answer));
            }
        });
        replay
    }

    /// How many requests had this text in their head.
    pub fn requests(&self, text: &str) -> usize {
        self.seen.heads.lock().unwrap().iter().filter(|head| head.contains(text)).count()
    }

    pub fn most_at_once(&self) -> usize {
        self.seen.most_running.load(SeqCst)
    }
}

fn serve(mut stream: TcpStream, seen: &Seen, answer: &dyn Fn(&str) -> Canned) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream.try_clone()?);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if reader.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        seen.heads.lock().unwrap().push(head.clone());
        seen.most_running.fetch_max(seen.running.fetch_add(1, SeqCst) + 1, SeqCst);
        let canned = answer(&head);
        seen.running.fetch_sub(1, SeqCst);
        match canned {
            Canned::Raw(bytes) => return stream.write_all(&bytes),
            Canned::Reply(status, body) => {
                let headers = format!("content-type: application/json\r\ncontent-length: {}", body.len());
                stream.write_all(format!("HTTP/1.1 {status} -\r\n{headers}\r\n\r\n{body}").as_bytes())?;
            }
        }
    }
}
