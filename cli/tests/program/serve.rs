//! `widerow serve` and `widerow user`: the process, its signals and its files.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::{Child, ChildStdout};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::client::{BAD_CREDENTIALS, Client, Reply, Request, With};
use crate::sandbox::{Sandbox, assert_says};

const TABLE: &str = "CREATE TABLE t (p int, c int, PRIMARY KEY (p, c))";

struct Server {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
    address: SocketAddr,
}

impl Server {
    fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        let mut command =
            sandbox.command(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat());
        command
            .env("TMPDIR", sandbox.path(""))
            .stderr(fs::File::create(sandbox.path("log")).unwrap());
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let first = lines.next().unwrap().unwrap();
        Self {
            address: first.strip_prefix("listening on ").unwrap().parse().unwrap(),
            process,
            lines,
        }
    }

    /// Returns whether it exited with success.
    fn end(&mut self, signal: Signal) -> bool {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
        self.process.wait().unwrap().success()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = (self.process.kill(), self.process.wait());
    }
}

/// Writes to partition `p`, eight rows at a time, until the server is gone. Returns those acknowledged.
fn write_on(mut client: Client, p: i32, bursts_of_all: &AtomicUsize) -> Vec<(i32, i32)> {
    let (id, mut acknowledged) = (client.prepare("INSERT INTO t (p, c) VALUES (?, ?)"), Vec::new());
    for first in (0..).step_by(8) {
        let insert = |c: i32| Request::execute(&id, &With::values([p, c].map(i32::to_be_bytes)));
        _ = client.send(&Vec::from_iter((first..first + 8).map(insert)));
        for _ in 0..8 {
            let Some((stream, reply)) = client.receive() else { return acknowledged };
            assert_eq!(reply, Reply::Done);
            acknowledged.push((p, first + i32::from(stream)));
        }
        // Each connection counts for at most 20, so that all have written by the end.
        bursts_of_all.fetch_add(usize::from(first < 20 * 8), Relaxed);
    }
    unreachable!()
}

/// The rows that were acknowledged before `signal` ended the server, and those that are stored.
fn interrupt_load(signal: Signal, connections: i32, options: &[&str]) -> [BTreeSet<(i32, i32)>; 2] {
    let (sandbox, bursts) = (Sandbox::after(TABLE), &AtomicUsize::new(0));
    // With so little memory, flushes and compactions are under way too.
    let mut server = Server::start(&sandbox, &[&["db", "--memory", "2MiB"], options].concat());
    let clients = Vec::from_iter((0..connections).map(|_| Client::connect(server.address)));
    let acknowledged = thread::scope(|scope| {
        let each = clients.into_iter().zip(0..);
        let all =
            Vec::from_iter(each.map(|(one, p)| scope.spawn(move || write_on(one, p, bursts))));
        while bursts.load(Relaxed) < 20 * all.len() && !all.iter().any(|one| one.is_finished()) {
            thread::sleep(Duration::from_millis(1));
        }
        assert_eq!(server.end(signal), signal == Signal::TERM);
        all.into_iter().flat_map(|one| one.join().unwrap()).collect::<BTreeSet<_>>()
    });
    assert!(acknowledged.len() >= 160 * connections as usize);
    let stored = sandbox.print("csv", "SELECT p, c FROM t");
    let pairs = stored.lines().skip(1).map(|line| line.split_once(',').unwrap());
    [acknowledged, pairs.map(|(p, c)| (p.parse().unwrap(), c.parse().unwrap())).collect()]
}

#[test]
fn five_hundred_connections_and_a_kill_lose_no_acknowledged_write() {
    for options in [&[][..], &["--sync"]] {
        let [acknowledged, stored] = interrupt_load(Signal::KILL, 500, options);
        assert_eq!(acknowledged.difference(&stored).next(), None);
    }
}

#[test]
fn after_sigterm_every_write_that_was_made_has_been_acknowledged() {
    let [acknowledged, stored] = interrupt_load(Signal::TERM, 20, &[]);
    assert_eq!(acknowledged.symmetric_difference(&stored).next(), None);
}

/// The rows that were acknowledged and are missing, after each of three power cuts under load.
fn lost_in_simulated_power_cuts(options: &[&str]) -> usize {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox, &[&["--simulate", "--seed", "1"], options].concat());
    Client::connect(server.address).query(TABLE);
    let mut acknowledged = BTreeSet::new();
    for p in 0..3 {
        let (client, bursts) = (Client::connect(server.address), &AtomicUsize::new(0));
        thread::scope(|scope| {
            let writer = scope.spawn(move || write_on(client, p, bursts));
            while bursts.load(Relaxed) < 20 && !writer.is_finished() {
                thread::sleep(Duration::from_millis(1));
            }
            kill_process(Pid::from_child(&server.process), Signal::USR1).unwrap();
            acknowledged.extend(writer.join().unwrap());
        });
        assert_eq!(
            server.lines.next().unwrap().unwrap(),
            format!("listening on {}", server.address)
        );
    }
    assert!(acknowledged.len() >= 3 * 160);
    for row in Client::connect(server.address).query("SELECT p, c FROM t").rows().cells {
        let [p, c] =
            [0, 1].map(|at| i32::from_be_bytes(row[at].as_deref().unwrap().try_into().unwrap()));
        acknowledged.remove(&(p, c));
    }
    assert!(server.end(Signal::TERM));
    acknowledged.len()
}

#[test]
fn a_simulated_power_cut_takes_acknowledged_writes_only_without_sync() {
    assert_eq!(lost_in_simulated_power_cuts(&["--sync"]), 0);
    assert!(lost_in_simulated_power_cuts(&[]) > 0);
}

#[test]
fn a_simulated_server_crashes_by_itself_and_listens_on_the_same_port() {
    let mut server = Server::start(&Sandbox::new(), &["--simulate", "--crash-every", "10ms"]);
    for line in server.lines.by_ref().take(3) {
        assert_eq!(line.unwrap(), format!("listening on {}", server.address));
    }
    assert!(server.end(Signal::TERM));
    let unsimulated = ["serve", "--temp", "--listen", "nowhere", "--crash-every", "1s"];
    Sandbox::new().run(&unsimulated).fails_saying(&["cannot be used with"]);
}

fn scrape(url: &str, path: &str) -> String {
    let (mut socket, mut page) =
        (TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap(), String::new());
    write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn after_a_crash_the_counters_begin_at_zero() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["cql", "db", "-e", &format!("{TABLE}; INSERT INTO t (p, c) VALUES (1, 1)")])
        .succeeds();
    for _ in 0..2 {
        let mut server = Server::start(&sandbox, &["db", "--metrics", "127.0.0.1:0"]);
        let url = server.lines.next().unwrap().unwrap();
        let written = |bytes| format!("widerow_user_written_bytes_total{{table=\"t\"}} {bytes}\n");
        assert_says(&scrape(&url, "/metrics"), &[&written(0)]);
        drop(Client::connect(server.address).query("INSERT INTO t (p, c) VALUES (1, 2)"));
        assert_says(&scrape(&url, "/metrics"), &[&written(8)]);
        server.end(Signal::KILL);
    }
}

#[test]
fn a_temporary_database_is_scraped_and_then_vanishes() {
    let sandbox = Sandbox::new();
    let mut server = Server::start(&sandbox, &["--temp", "--metrics", "127.0.0.1:0"]);
    let mut client = Client::connect(server.address);
    [TABLE, "SELECT * FROM t WHERE p = 1"].into_iter().for_each(|text| drop(client.query(text)));
    let url = server.lines.next().unwrap().unwrap();
    let get = |path| scrape(&url, path);
    assert_says(&get("/metrics"), &["HTTP/1.1 200 OK", "widerow_reads_total{table=\"t\"} 1\n"]);
    assert_says(&get("/"), &["HTTP/1.1 404"]);

    let entries = || fs::read_dir(sandbox.path("")).unwrap().count();
    assert_eq!(entries(), 2);
    let all =
        fs::read_dir(sandbox.path("")).unwrap().map(|entry| entry.unwrap().metadata().unwrap());
    let modes = Vec::from_iter(all.filter(fs::Metadata::is_dir).map(|one| one.mode() & 0o777));
    assert_eq!(modes, [0o700]);
    drop(client);
    assert!(server.end(Signal::INT));
    assert_eq!(entries(), 1);
}

#[test]
fn users_come_from_a_file_of_hashes_and_no_password_is_logged() {
    let sandbox = Sandbox::new();
    for (name, password) in [("ada", "first\n"), ("bob", "builder"), ("ada", "correct horse\r\n")] {
        sandbox.pipe(password, &["user", "users", name]).succeeds();
    }
    sandbox.run(&["user", "users", "bob", "--remove"]).succeeds();
    sandbox.run(&["user", "users", "bob", "--remove"]).fails_saying(&["no user bob"]);
    sandbox.run(&["user", "users", "eve"]).fails_saying(&["a password has 1 to"]);

    let mut server = Server::start(&sandbox, &["--temp", "--users", "users", "--log", "debug"]);
    let log_in = |name, password| {
        let mut client = Client::dial(server.address);
        client.ask(&Request::startup());
        client.ask(&Request::login(name, password))
    };
    assert_eq!(log_in("ada", "correct horse"), Reply::Done);
    for (name, password) in [("ada", "first"), ("bob", "builder"), ("correct horse", "ada")] {
        log_in(name, password).is_refusal(BAD_CREDENTIALS, "wrong");
    }
    assert!(server.end(Signal::TERM));
    let written =
        ["log", "users"].map(|name| fs::read_to_string(sandbox.path(name)).unwrap()).concat();
    assert_says(&written, &["logged in", "the password is wrong", "ada:$argon2id$"]);
    assert!(["horse", "first", "builder"].iter().all(|password| !written.contains(password)));
}

#[test]
fn the_file_of_users_starts_private_and_keeps_its_owner_its_mode_and_its_comments() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("users");
    let set = |name| drop(sandbox.pipe("correct horse", &["user", "users", name]).succeeds());
    let access = || fs::metadata(&file).map(|it| (it.uid(), it.gid(), it.mode() & 0o777)).unwrap();
    set("ada");
    assert_eq!(access().2, 0o600);

    let ada = fs::read_to_string(&file).unwrap();
    sandbox.write("users", format!("# ada: on call\n{ada}\n# Guests"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    if rustix::process::geteuid().is_root() {
        chown(&file, Some(1234), Some(5678)).unwrap();
    }
    let before = access();
    ["bob", "eve", "ada"].into_iter().for_each(set);
    sandbox.run(&["user", "users", "bob", "--remove"]).succeeds();
    assert_eq!(access(), before);
    let text = fs::read_to_string(&file).unwrap();
    let starts = Vec::from_iter(text.lines().map(|line| line.split('$').next().unwrap()));
    assert_eq!(starts, ["# ada: on call", "ada:", "", "# Guests", "eve:"]);
    assert!(!text.contains(&ada));
}

#[test]
fn what_would_be_unsafe_or_cannot_work_is_refused_with_the_way_out() {
    let sandbox = Sandbox::new();
    let serve = |arguments: &[&str]| sandbox.run(&[&["serve"], arguments].concat());
    serve(&["--temp", "--listen", "0.0.0.0:0"]).fails_saying(&[
        "no password",
        "--users",
        "--open-to-anyone",
    ]);
    sandbox.pipe("correct horse", &["user", "users", "ada"]).succeeds();
    serve(&["db", "--listen", "0.0.0.0:0", "--users", "users", "--open-to-anyone"])
        .fails_saying(&["in the clear", "--tls-certificate", "--passwords-in-the-clear"]);
    assert!(!sandbox.path("db").exists());
    serve(&["--temp", "--metrics", "0.0.0.0:0"]).fails_saying(&["no password", "--open-to-anyone"]);
    serve(&["--temp", "--listen", "9042"]).fails_saying(&["such as 127.0.0.1:9042"]);
    serve(&["--temp", "--users", "none"]).fails_saying(&["cannot open none"]);
    serve(&["--temp", "db"]).fails_saying(&["cannot be used with"]);
    serve(&[]).fails_saying(&["--temp"]);
}
