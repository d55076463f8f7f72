//! The shell of `widerow cql`, on a pseudo-terminal.

#![cfg(target_os = "linux")]

use std::fs::{self, File};
use std::io::{BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use std::{iter, thread};

use rustix::process::{ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

const NOTES: &str = "CREATE TABLE notes (k int PRIMARY KEY, remark text)";
const PATIENCE: Duration = Duration::from_secs(60);
/// Turns bracketed paste on. The line editor sends it when it is ready for keys, before its prompt.
const READY: &[u8] = b"\x1b[?2004h";
const UP: &str = "\x1b[A";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";

struct Shell {
    child: Child,
    keyboard: File,
    screen: Receiver<u8>,
}

impl Shell {
    fn start(sandbox: &Sandbox) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(openpt(flags).unwrap());
        unlockpt(&keyboard).unwrap();
        let terminal = ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        let stream = || terminal.try_clone().unwrap();

        let mut command = sandbox.command(&["cql", "db"]);
        command.env("HOME", sandbox.path("")).env("TERM", "xterm");
        command.stdin(stream()).stdout(stream()).stderr(stream());
        // The shell reads its controlling terminal, which must not be that of whoever runs the tests.
        let take_terminal = move || Ok(setsid().and_then(|_| ioctl_tiocsctty(&terminal))?);
        #[allow(unsafe_code)]
        // SAFETY: The closure makes two system calls, and neither allocates nor takes a lock.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let (show, screen) = channel();
        let output = BufReader::new(keyboard.try_clone().unwrap());
        thread::spawn(move || output.bytes().map_while(Result::ok).try_for_each(|b| show.send(b)));
        let mut shell = Self { child, keyboard, screen };
        assert_says(&shell.press(""), &["Type HELP for help"]);
        shell
    }

    /// What the terminal shows from the prompt on, until the shell is ready again.
    #[track_caller]
    fn press(&mut self, keys: &str) -> String {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        let mut shown = Vec::new();
        while !shown.ends_with(READY) {
            let Ok(byte) = self.screen.recv_timeout(PATIENCE) else {
                panic!("no prompt follows {:?}", String::from_utf8_lossy(&shown));
            };
            shown.push(byte);
        }
        String::from_utf8(shown).unwrap()
    }

    #[track_caller]
    fn leave_by(mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        // The screen ends with the process.
        let silence =
            iter::repeat_with(|| self.screen.recv_timeout(PATIENCE)).find_map(Result::err);
        assert_eq!(silence, Some(RecvTimeoutError::Disconnected), "the shell still runs");
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
fn a_statement_takes_several_lines_and_neither_an_error_nor_ctrl_c_ends_the_shell() {
    let sandbox = Sandbox::after(NOTES);
    let mut shell = Shell::start(&sandbox);
    let inserted = shell.press("INSERT INTO notes (k, remark)\rVALUES (1, 'tea');\r");
    assert_says(&inserted, &["main> ", "Time: "]);
    assert_says(&shell.press("SELEKT 1;\r"), &["error: line 1, column 1"]);
    shell.press(&format!("DROP TABLE notes;{CTRL_C}"));
    assert_says(&shell.press("SELECT * FROM notes;\r"), &[" 1 | tea", "(1 row)"]);
    shell.leave_by(CTRL_D);
    assert_eq!(sandbox.rows("SELECT remark FROM notes"), [json!({"remark": "tea"})]);
}

#[test]
fn tab_completes_keywords_tables_and_columns() {
    let sandbox = Sandbox::after(NOTES);
    let mut shell = Shell::start(&sandbox);
    shell.press("INS\t INTO no\t (k, rem\t) VALUES (1, 'tea');\r");
    shell.leave_by("exit\r");
    assert_eq!(sandbox.rows("SELECT remark FROM notes"), [json!({"remark": "tea"})]);
}

#[test]
fn the_shells_own_commands_work_alone_and_among_pasted_statements() {
    let sandbox = Sandbox::after(NOTES);
    let mut shell = Shell::start(&sandbox);
    assert_says(&shell.press("help\r"), &["A statement ends with ;"]);
    let pasted = "\x1b[200~USE system;\nTRACING ON\nSELECT k FROM main.notes;\x1b[201~\r";
    assert_says(&shell.press(pasted), &["(0 rows)", "bytes touched"]);
    assert_says(&shell.press("tracing off;\r"), &["system> "]);
    assert!(!shell.press("SELECT k FROM main.notes;\r").contains("bytes touched"));
    shell.leave_by("QUIT;\r");
}

#[test]
fn the_history_outlives_the_shell_without_what_starts_with_a_space() {
    let sandbox = Sandbox::after(NOTES);
    let mut shell = Shell::start(&sandbox);
    shell.press("SELECT remark FROM notes;\r");
    shell.press(" INSERT INTO notes (k, remark) VALUES (1, 'secret');\r");
    shell.leave_by(CTRL_D);
    assert!(!fs::read_to_string(sandbox.path(".widerow_history")).unwrap().contains("secret"));

    assert_says(&Shell::start(&sandbox).press(&format!("{UP}\r")), &["secret", "(1 row)"]);
}
