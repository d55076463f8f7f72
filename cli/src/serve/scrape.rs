//! One page over HTTP: the statistics, for Prometheus.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use widerow::Db;
use widerow::stats::Stats;

use crate::stats::metrics::{self, Counting};

const SCRAPES_AT_ONCE: usize = 4;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
/// A lack of descriptors lasts a while, and must not take a core.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

/// Answers until the program ends.
pub fn start(socket: TcpListener, db: &Db) -> Result<()> {
    let start = Arc::new(db.stats());
    for socket in std::iter::repeat_n(Arc::new(socket), SCRAPES_AT_ONCE) {
        let db = db.clone();
        let start = start.clone();
        thread::Builder::new().name("widerow-scrape".into()).spawn(move || {
            loop {
                if let Err(error) = answer_next(&socket, &db, &start) {
                    tracing::debug!("a scrape failed: {error:#}");
                    thread::sleep(PAUSE_AFTER_ERROR);
                }
            }
        })?;
    }
    Ok(())
}

fn answer_next(socket: &TcpListener, db: &Db, start: &Stats) -> Result<()> {
    let (mut client, _) = socket.accept()?;
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let (status, page) = match asks_for_metrics(&mut client)? {
        true => ("200 OK", metrics::render(&db.stats(), Counting::Since(start))?),
        false => ("404 Not Found", "There is only GET /metrics.\n".to_owned()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n",
        prometheus::TEXT_FORMAT,
        page.len()
    );
    Ok(client.write_all((head + &page).as_bytes())?)
}

fn asks_for_metrics(client: &mut TcpStream) -> Result<bool> {
    let (mut bytes, mut len, start) = ([0; MAX_REQUEST_BYTES], 0, Instant::now());
    while start.elapsed() < PATIENCE
        && let more @ 1.. = client.read(&mut bytes[len..])?
    {
        len += more;
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(&bytes[..len])?.is_complete() {
            let path = request.path.and_then(|target| target.split('?').next());
            return Ok((request.method, path) == (Some("GET"), Some("/metrics")));
        }
    }
    bail!("the request is not whole")
}
