//! One page over HTTP: the statistics, for Prometheus.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use widerow::Db;

use crate::stats::metrics;

const SCRAPES_AT_ONCE: usize = 4;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(5);

/// The page names every table, and has no password.
pub fn bind(address: &str, is_open_to_anyone: bool) -> Result<TcpListener> {
    let all = address.to_socket_addrs();
    let all = Vec::from_iter(all.context("--metrics takes an address such as 127.0.0.1:9180")?);
    ensure!(
        is_open_to_anyone || all.iter().all(|one| one.ip().to_canonical().is_loopback()),
        "other machines may reach {address}, and metrics have no password: give --open-to-anyone"
    );
    TcpListener::bind(all.as_slice()).with_context(|| format!("cannot listen on {address}"))
}

/// Answers until the program ends.
pub fn start(socket: TcpListener, db: Db) -> Result<()> {
    let shared = Arc::new((socket, db));
    for shared in std::iter::repeat_n(shared, SCRAPES_AT_ONCE) {
        thread::Builder::new().name("widerow-scrape".into()).spawn(move || {
            for client in shared.0.incoming() {
                if let Err(error) =
                    client.map_err(Into::into).and_then(|one| answer(one, &shared.1))
                {
                    tracing::debug!("a scrape failed: {error:#}");
                    thread::sleep(Duration::from_millis(10));
                }
            }
        })?;
    }
    Ok(())
}

fn answer(mut client: TcpStream, db: &Db) -> Result<()> {
    client.set_read_timeout(Some(PATIENCE))?;
    client.set_write_timeout(Some(PATIENCE))?;
    let (status, page) = match asks_for_metrics(&mut client)? {
        true => ("200 OK", metrics::render(&db.stats())?),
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
