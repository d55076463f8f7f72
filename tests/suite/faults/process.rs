//! Runs part of a test in a process of its own, by starting the test binary again for that one test.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, Signal, getpid, getrlimit, kill_process, setrlimit};

const DIRECTORY: &str = "WIDEROW_TEST_DIRECTORY";
const ROUND: &str = "WIDEROW_TEST_ROUND";
const ISOLATED: &str = "WIDEROW_TEST_ISOLATED";
/// Tells a program's reports from what the test harness prints.
const MARK: &str = "report: ";
/// A program that is silent this long between two reports hangs.
const PATIENCE: Duration = Duration::from_mins(2);

/// Code that a test can start, listen to and kill.
pub struct Program(());

impl Program {
    /// Must be a test's first statement: in the program's process it runs `main`, and never returns.
    /// `main` is given the directory and the round that [`Self::start`] was.
    pub fn new(main: impl FnOnce(&Path, u64)) -> Self {
        let Some(directory) = env::var_os(DIRECTORY).map(PathBuf::from) else { return Self(()) };
        // The pipe closes with the test, however that ends, so no program is left running.
        thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            process::exit(1);
        });
        exit_on_any_panic();
        main(&directory, env::var(ROUND).unwrap().parse().unwrap());
        process::exit(0);
    }

    pub fn start(&self, directory: &Path, round: u64) -> Running {
        self.start_under(&[], directory, round)
    }

    /// `wrapper` is a command that takes another as its last arguments.
    pub fn start_under(&self, wrapper: &[&str], directory: &Path, round: u64) -> Running {
        Running::start(this_test(wrapper).env(DIRECTORY, directory).env(ROUND, round.to_string()))
    }
}

/// Runs `test` under `wrapper` in another process, where it may change limits and mounts.
pub fn isolated(wrapper: &[&str], test: impl FnOnce()) {
    if env::var_os(ISOLATED).is_some() {
        test();
        return report("passed");
    }
    // It reports only at its end, so a limit on its silence would be one on the machine's speed.
    let mut running = Running::start(this_test(wrapper).env(ISOLATED, "1"));
    let (reports, status) = (Vec::from_iter(&running.reports), running.child.wait().unwrap());
    assert!(status.success() && reports == ["passed"], "{status}, after {reports:?}");
}

fn test_name() -> String {
    thread::current().name().unwrap().to_owned()
}

fn this_test(wrapper: &[&str]) -> Command {
    let binary = env::current_exe().unwrap();
    let mut words = wrapper.iter().map(Path::new).chain([&*binary]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["--exact", &test_name(), "--include-ignored", "--nocapture"]);
    command
}

/// Or a kill could hide a panic in one of several threads.
fn exit_on_any_panic() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        process::exit(101);
    }));
}

pub struct Running {
    child: process::Child,
    reports: Receiver<String>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, reports)) = (child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let lines = BufReader::new(output).lines().map_while(Result::ok);
            let mut reports = lines.filter_map(|line| Some(line.split_once(MARK)?.1.to_owned()));
            _ = reports.try_for_each(|report| sender.send(report));
        });
        Self { child, reports }
    }

    /// `None` once the program has ended.
    pub fn next_report(&self) -> Option<String> {
        match self.reports.recv_timeout(PATIENCE) {
            Err(RecvTimeoutError::Timeout) => panic!("the program hangs"),
            other => other.ok(),
        }
    }

    /// `kill -9`. Returns the reports that have not been read.
    #[track_caller]
    pub fn kill(mut self) -> Vec<String> {
        self.child.kill().unwrap();
        self.await_death()
    }

    /// Waits for the program to call [`die`].
    #[track_caller]
    pub fn await_death(mut self) -> Vec<String> {
        let reports = std::iter::from_fn(|| self.next_report()).collect();
        let status = self.child.wait().unwrap();
        assert_eq!(status.signal(), Some(Signal::KILL.as_raw()), "{status}");
        reports
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Sends the test a line, in one write, so that a kill cannot tear it.
pub fn report(line: &str) {
    io::stdout().write_all(format!("{MARK}{line}\n").as_bytes()).unwrap();
}

/// `kill -9` of this process, at a moment of its own choice.
pub fn die() -> ! {
    kill_process(getpid(), Signal::KILL).unwrap();
    await_kill()
}

pub fn await_kill() -> ! {
    loop {
        thread::park();
    }
}

/// As `ulimit -S`. `None` lifts the limit.
pub fn limit(resource: Resource, to: Option<u64>) {
    let maximum = getrlimit(resource).maximum;
    setrlimit(resource, Rlimit { current: to.or(maximum), maximum }).unwrap();
}

/// Whether `probe` succeeds on this machine. If not, says so where the harness cannot capture it.
#[cfg(target_os = "linux")]
pub fn machine_allows(probe: &[&str]) -> bool {
    if env::var_os(ISOLATED).is_some() {
        return true;
    }
    let why = match Command::new(probe[0]).args(&probe[1..]).output() {
        Ok(output) if output.status.success() => return true,
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().replace('\n', " "),
        Err(error) => format!("cannot run {}: {error}", probe[0]),
    };
    io::stderr().write_all(format!("\nSKIPPED {}: {why}\n", test_name()).as_bytes()).unwrap();
    false
}
