//! The commands in the README and the docs run, and print what the docs show, but for the figures.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::sandbox::Sandbox;

/// The beginnings of the commands that need more than the program, and what runs them.
const ELSEWHERE: [(&str, &str); 9] = [
    ("cargo run --release -p widerow --example timeline", ".ci/run"),
    ("cargo test", ".ci/run"),
    ("cargo install", ".ci/newcomer"),
    ("cargo run --release --example own_strategy", "the example's own test"),
    ("RUSTFLAGS='--cfg shuttle' cargo test", ".ci/run"),
    ("cargo bench --bench pressure -- memory", ".ci/run"),
    ("strace", "nothing: it is a measurement of time"),
    ("benches/peers/run", "that package's tests, on few rows"),
    ("cqlsh", "tests/clients"),
];

/// A command, and the lines that follow it in a `console` block.
struct Example {
    command: String,
    output: String,
}

fn examples(page: &str) -> Vec<Example> {
    let mut examples: Vec<Example> = Vec::new();
    for block in page.split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        let mut add = |command: &str| {
            examples.push(Example { command: command.to_owned(), output: String::new() })
        };
        match language {
            "sql" => add(&format!("widerow cql db -e \"{text}\"")),
            "sh" | "console" => add_lines(language, text, &mut examples),
            _ => {}
        }
    }
    examples
}

fn add_lines(language: &str, text: &str, examples: &mut Vec<Example>) {
    for line in text.lines() {
        let command = if language == "sh" { Some(line) } else { line.strip_prefix("$ ") };
        match (examples.last_mut(), command) {
            (Some(last), _) if last.command.matches('"').count() % 2 == 1 => {
                last.command += &format!("\n{line}");
            }
            (_, Some(command)) => {
                let command = command.split(" # ").next().unwrap().trim_end().to_owned();
                examples.push(Example { command, output: String::new() });
            }
            (last, None) => last.unwrap().output += &format!("{line}\n"),
        }
    }
}

/// Without figures, units, paths, rules and encodings, which depend on the data and on the machine.
fn words(text: &str) -> Vec<&str> {
    let is_figure = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit() || c == '/')
            || word.trim_end_matches([',', '.']).ends_with('B')
            || word.starts_with("--")
            || ["constant", "plain", "integer", "decimal", "dictionary", "split", "symbols"]
                .contains(&word)
    };
    text.split_whitespace().filter(|word| !is_figure(word)).collect()
}

/// Gives the sandbox what the page's text says that a command finds.
fn prepare(sandbox: &Sandbox, command: &str) {
    let csv = |head: &str| {
        let row = |n| format!("s{},2026-01-01 00:{:02}:00,{n}.5\n", n % 900 / 60, n % 60);
        format!("{head}\n{}", (0..1000).map(row).collect::<String>())
    };
    let table = "CREATE TABLE activity (user int, at timestamp, event text, PRIMARY KEY (user, at))
                 WITH CLUSTERING ORDER BY (at DESC);";
    match *command.split(' ').collect::<Vec<_>>() {
        ["widerow", "import", _, _, file, ..] => sandbox.write(file, csv("series,timestamp,value")),
        ["widerow", "lab", "--csv", file, ..] => sandbox.write(file, csv("user,at,value")),
        ["widerow", "backup", ..] => {
            let insert =
                |n| format!("INSERT INTO activity (user, at, event) VALUES (4, {n}, 'login');");
            let script = table.to_owned() + &(0..5000).map(insert).collect::<String>();
            sandbox.pipe(&script, &["cql", "db"]).succeeds();
        }
        ["widerow", "verify", "db"] => {
            let files = fs::read_dir(sandbox.path("db")).unwrap().map(|file| file.unwrap().path());
            for file in files.filter(|file| file.extension().is_some_and(|end| end == "sst")) {
                let mut bytes = fs::read(&file).unwrap();
                let middle = bytes.len() / 2;
                bytes[middle] ^= 1;
                fs::write(file, bytes).unwrap();
            }
        }
        ["widerow", "inspect", ..] => {
            fs::remove_dir_all(sandbox.path("db")).unwrap();
            let writes =
                "UPDATE activity USING TTL 3600 SET event = 'away' WHERE user = 7 AND at = 0;
                          DELETE FROM activity WHERE user = 8;";
            sandbox.cql(&format!("{table}{writes}")).succeeds();
        }
        _ => {}
    }
}

/// The command as a test may run it: briefly, and on a free port of this machine.
fn tamed(command: &str) -> String {
    match *command.split(' ').collect::<Vec<_>>() {
        // tests/clients has the certificate that it takes to go further than the flags.
        ["widerow", "serve", ..] if command.contains("--tls") => format!("{command} --help"),
        ["widerow", "serve", directory] => {
            format!("exec widerow serve {directory} --log off --listen 127.0.0.1:0")
        }
        ["widerow", "user", ..] => format!("echo password | {command}"),
        ["widerow", "lab", "--csv", ..] => command.to_owned(),
        ["widerow", "lab", ..] => {
            let (start, rest) = command.split_once(" --rows ").unwrap_or((command, ""));
            format!("{start} --rows 1000 {}", rest.split_once(' ').unwrap_or_default().1)
        }
        _ => command.to_owned(),
    }
}

/// Whether it succeeded, and all that it printed.
fn run(sandbox: &Sandbox, command: &str) -> (bool, String) {
    let programs = Path::new(env!("CARGO_BIN_EXE_widerow")).parent().unwrap();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("exec 2>&1; {command}")]).current_dir(sandbox.path(""));
    shell.env("PATH", programs).stdin(Stdio::null());
    if !command.starts_with("exec widerow serve") {
        let output = shell.output().unwrap();
        return (output.status.success(), String::from_utf8(output.stdout).unwrap());
    }
    let mut server = shell.stdout(Stdio::piped()).spawn().unwrap();
    let first = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    server.kill().and_then(|()| server.wait()).unwrap();
    (first.starts_with("listening"), first)
}

#[test]
fn every_command_in_the_manual_does_what_the_manual_shows() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let mut commands = 0;
    for page in docs.chain([root.join("README.md")]) {
        let sandbox = Sandbox::new();
        for Example { command, output } in examples(&fs::read_to_string(&page).unwrap()) {
            if ELSEWHERE.iter().any(|(start, _)| command.starts_with(start)) {
                continue;
            }
            assert!(command.starts_with("widerow "), "nothing runs `{command}` of {page:?}");
            prepare(&sandbox, &command);
            let (succeeded, printed) = run(&sandbox, &tamed(&command));
            let context = format!("`{command}` of {page:?} printed:\n{printed}");
            assert_eq!(succeeded, !output.contains("error:"), "{context}");
            assert!(output.is_empty() || words(&printed) == words(&output), "{context}");
            commands += 1;
        }
    }
    assert!(commands >= 25, "only {commands} commands were found");
}
