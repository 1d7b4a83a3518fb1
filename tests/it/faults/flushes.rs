//! What a commit must have on the disk before it changes anything.

use crate::harness::code::IO;
use crate::harness::exec::with_system_path;
use crate::harness::{Fixture, Server};

/// A large commit flushes whole disks in place of single files. Recovery needs the staged bytes of each append to roll
/// it back, so a commit whose flush fails must not begin.
#[test]
fn a_large_commit_of_appends_flushes_its_staged_bytes_first() {
    let fx = Fixture::new();
    for number in 0..40 {
        fx.write(format!("{number}.log"), "old\n");
    }
    let before = fx.tree();
    let strace = [
        "strace",
        "--follow-forks",
        "--output=/dev/null",
        "--trace=syncfs",
        "--inject=syncfs:error=EIO",
    ];
    let mut server = Server::connect(with_system_path(fx.wrapped(&strace, &["--tools", "fs,exec"])));
    server.run("for log in *.log; do echo new >> $log; done").refused(IO);
    assert_eq!(fx.tree(), before);
}
