//! Random tool calls and commands, and then their undoing, give back the first tree.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{exact_tree, undone};
use crate::harness::call::*;
use crate::harness::exec::{User, command};
use crate::harness::{Fixture, Server};

const PATHS: [&str; 9] = ["a", "b", "d", "e", "d/a", "d/sub", "d/sub/b", "e/a", "link"];
const LINES: [&str; 13] = [
    "rm -rf ONE",
    "mv ONE TWO",
    "mv ONE t; mv TWO ONE; mv t TWO",
    "cp -a ONE TWO",
    "echo TWO >> ONE",
    "echo TWO > ONE; echo ONE >> TWO",
    "rm -rf ONE; mkdir -p ONE/sub; echo TWO > ONE/sub/b",
    "rm -rf ONE; echo TWO > ONE",
    "ln -sfn TWO ONE",
    "ln ONE TWO",
    "chmod 750 ONE",
    "sed -i s/a/TWICE/ ONE",
    ": > ONE",
];

fn any_call() -> impl Strategy<Value = Call> {
    (0..LINES.len() + 10, select(&PATHS[..]), select(&PATHS[..])).prop_map(|(kind, one, two)| match kind {
        0 => write(one, two),
        1 => append(one, two),
        2 => replace(one, "a", two),
        3 => delete(one),
        4 => create_dir(one),
        5 => delete_dir(one),
        6 => copy_file(one, two).overwriting(),
        7 => move_file(one, two).overwriting(),
        8 => copy_dir(one, two).overwriting(),
        9 => move_dir(one, two).overwriting(),
        line => command(&LINES[line - 10].replace("ONE", one).replace("TWO", two)),
    })
}

#[test]
fn undoing_any_calls_in_reverse_or_at_once_gives_back_the_first_tree() {
    let config = Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(0x0bac),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(vec(any_call(), 8..24), any::<bool>()), |(calls, is_at_once)| {
        let fx = Fixture::with_files(&[
            ("a", "a first\n"),
            ("b", ""),
            ("d/a", "a second\n"),
            ("d/sub/b", "a third\n"),
        ]);
        fx.mkdir("e");
        fx.link("link", "d/a");
        fx.set_mode("a", 0o755);
        fx.set_mode("d/sub", 0o700);
        let (mut server, first, mut done) = (Server::exec(&fx, User::Root, &[]), exact_tree(&fx), Vec::new());
        for call in &calls {
            let before = exact_tree(&fx);
            match server
                .call(call)
                .outcome
                .ok()
                .map(|mut result| result["call_id"].take())
                .filter(|id| id.is_string())
            {
                Some(id) => done.push((call, id, before)),
                None => prop_assert_eq!(exact_tree(&fx), before, "{} has no call_id", call),
            }
        }
        let last = exact_tree(&fx);
        if is_at_once && !done.is_empty() {
            let result = undone(&fx, &["--since", "1h"]);
            prop_assert_eq!(&exact_tree(&fx), &first);
            result["call_id"].as_str().map(|id| undone(&fx, &[id]));
            prop_assert_eq!(exact_tree(&fx), last);
            return Ok(());
        }
        for (call, id, before) in done.into_iter().rev() {
            server.ok(undo(&id));
            prop_assert_eq!(exact_tree(&fx), before, "after undoing {}", call);
        }
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
