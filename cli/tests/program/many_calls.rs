//! The program, called once for each row as a script would.

use std::fs;
use std::process::Command;

use crate::sandbox::Sandbox;

#[test]
#[ignore = "slow"]
fn two_thousand_calls_with_few_descriptors_leave_few_files() {
    let sandbox = Sandbox::after("CREATE TABLE t (p text, c int, v text, PRIMARY KEY (p, c))");
    for c in 0..2_000 {
        let insert = format!("INSERT INTO t (p, c, v) VALUES ('a', {c}, 'x')");
        let mut call = Command::new("sh");
        call.args([
            "-c",
            "ulimit -n 64 && exec \"$@\"",
            "sh",
            env!("CARGO_BIN_EXE_widerow"),
            "cql",
        ]);
        let output = call.arg(sandbox.path("db")).args(["-e", &insert]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let files = fs::read_dir(sandbox.path("db")).unwrap().count();
        assert!(files < 20, "{files} files after {c} calls");
    }
    assert_eq!(sandbox.rows("SELECT c FROM t WHERE p = 'a'").len(), 2_000);
}
