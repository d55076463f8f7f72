//! A server in a process of its own, and what the kernel says that it has used.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

pub struct Node {
    pub address: String,
    /// Until it said that it listens.
    pub start_time: Duration,
    child: Child,
    /// The server itself, which a script may have started.
    pid: u32,
}

impl Node {
    /// The command prints `listening on ADDRESS`, and `(pid N)` unless it is the server itself.
    pub fn start(command: &mut Command) -> Result<Self> {
        let start = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn().context("cannot start a server")?;
        let mut line = String::new();
        BufReader::new(child.stdout.take().context("no output")?).read_line(&mut line)?;
        let start_time = start.elapsed();
        let words: Vec<_> = line.split([' ', ')', '\n']).collect();
        let address = words.get(2).context("a server did not start")?.to_string();
        let pid = words.get(4).and_then(|pid| pid.parse().ok()).unwrap_or(child.id());
        Ok(Self { address, start_time, child, pid })
    }

    /// In user and kernel mode, on all its threads.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.pid))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    pub fn resident_mib(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
        Ok(kib.context("no VmRSS")?.trim().parse::<f64>()? / 1024.0)
    }

    /// Waits for its flushes and compactions, and returns its CPU time once they have ended.
    pub async fn settle(&self) -> Result<Duration> {
        const LOOK: Duration = Duration::from_millis(300);
        loop {
            let before = self.cpu_time()?;
            tokio::time::sleep(LOOK).await;
            if self.cpu_time()? - before < LOOK / 10 {
                return Ok(before);
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // Either fails only if it has ended already.
        let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        let _ = self.child.wait();
    }
}
