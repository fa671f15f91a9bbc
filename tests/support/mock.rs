//! An HTTP server on loopback that records what it is sent, and answers as a test says.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

/// Writes the response. The connection is closed afterwards.
pub struct Reply(Box<Writer>);

type Writer = dyn FnOnce(&mut TcpStream) -> std::io::Result<()>;

impl Reply {
    pub fn json(status: u16, body: Value) -> Self {
        Self::with_headers(status, &[], body)
    }

    pub fn with_headers(status: u16, headers: &[(&str, &str)], body: impl ToString) -> Self {
        let (body, headers) = (body.to_string(), headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        let head = format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
        let whole = format!("{head}content-type: application/json\r\n{}\r\n{body}", headers.collect::<String>());
        Self::raw(move |stream| stream.write_all(whole.as_bytes()))
    }

    /// For hanging up, stalling, streaming and breaking off.
    pub fn raw(write: impl FnOnce(&mut TcpStream) -> std::io::Result<()> + 'static) -> Self {
        Self(Box::new(write))
    }

    /// Says nothing until the client gives up or dies.
    pub fn never() -> Self {
        Self::raw(|stream| stream.read(&mut [0]).map(drop))
    }
}

type Handler = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Clone)]
pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    handler: Arc<Mutex<Handler>>,
}

impl Mock {
    pub fn new(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let mock = Self { url, requests: Arc::default(), handler: Arc::new(Mutex::new(Arc::new(handler))) };
        let server = mock.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = server.clone();
                // Tests kill clients in mid-request on purpose.
                std::thread::spawn(move || server.serve(stream).is_ok());
            }
        });
        mock
    }

    /// A tool that always works.
    pub fn tool() -> Self {
        Self::new(|request| Reply::json(200, json!({"receipt": request.json()["order"]})))
    }

    /// Changes how later requests are answered.
    pub fn answer(&self, handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        *self.handler.lock() = Arc::new(handler);
    }

    /// Each is recorded before it is answered.
    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().clone()
    }

    fn serve(&self, mut stream: TcpStream) -> std::io::Result<()> {
        let mut reader = BufReader::new(&stream);
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some((first, headers)) = head.split_first() else { return Ok(()) };
        let headers = headers.iter().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        let mut words = first.split(' ').map(str::to_owned);
        let request = Request { method: words.next().unwrap(), path: words.next().unwrap(), headers, body };
        let handler = self.handler.lock().clone();
        self.requests.lock().push(request.clone());
        handler(&request).0(&mut stream)
    }
}
