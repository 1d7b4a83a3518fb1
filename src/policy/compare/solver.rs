//! Runs cvc5 in a new process for each query, and reads its reply.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::{self, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use cedar_policy_symcc::solver::WriterSolver;
use cedar_policy_symcc::term::Term;
use cedar_policy_symcc::term_type::TermType;
use cedar_policy_symcc::{CedarSymCompiler, ResetMode, SymEnv, err};
use futures_util::FutureExt;

use super::circuit::{Bit, Circuit, Input, Node};
use crate::base::failure::Error;
use crate::platform;

const LAUNCH_ARGUMENT: &str = "--internal-solver";

pub(super) enum Reply {
    Impossible,
    /// The inputs that are true, and the numbers that were asked for.
    Possible(HashSet<Bit>, Vec<u128>),
    OutOfTime,
    Unknown,
}

fn program() -> OsString {
    std::env::var_os("CVC5")
        .filter(|path| !path.is_empty())
        .unwrap_or("cvc5".into())
}

#[expect(
    clippy::disallowed_types,
    reason = "this asks the operator's solver for its version; no agent reaches it"
)]
pub(super) fn require_installed() -> Result<(), Error> {
    process::Command::new(program())
        .arg("--version")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .map(|mut probe| drop((probe.kill(), probe.wait())))
        .map_err(|error| {
            Error::new(format!(
                "cannot run the solver {}: {error}. Install cvc5, as with `apt install cvc5` or from \
             https://cvc5.github.io, and put it on the PATH or name it in the variable CVC5.",
                program().display()
            ))
        })
}

/// If fsgate started this process to be its solver, this executes cvc5, which then dies when fsgate does.
#[expect(
    clippy::disallowed_types,
    reason = "this process becomes the operator's solver; no agent reaches it"
)]
pub(crate) fn run_if_solver() {
    let mut words = std::env::args_os().skip(1);
    if words.next().is_none_or(|word| word != LAUNCH_ARGUMENT) {
        return;
    }
    let parent = words.next().unwrap_or_default();
    let Err(error) = platform::exec_tied_to_parent(&parent, process::Command::new(program()).args(words));
    let _ = write!(io::stdout(), "{error}");
    process::exit(2);
}

pub(super) struct Query<'a> {
    pub circuit: &'a Circuit,
    pub symbols: &'a SymEnv,
    pub claim: Bit,
    /// The reply also gives values to the inputs that these bits depend on.
    pub watched: Vec<Bit>,
    /// The bit-vectors whose values are wanted. There must be at least one.
    pub numbers: &'a [Term],
}

impl Query<'_> {
    pub(super) fn ask(&self, deadline: Instant) -> Result<Reply, Error> {
        let (script, inputs) = self.script()?;
        let output = run(script, deadline).map_err(|error| Error::new(format!("cannot run the solver: {error}")))?;
        let Some(output) = output else {
            return Ok(Reply::OutOfTime);
        };
        let words = output
            .split(['(', ')', ' ', '\n', '\r'])
            .filter(|word| !word.is_empty());
        // After "sat" come pairs of a name and a value.
        let reply = match output.lines().next().map(str::trim) {
            Some("unsat") => Some(Reply::Impossible),
            Some("unknown") => Some(Reply::Unknown),
            Some("sat") => model(words.skip(2).step_by(2), &inputs, self.numbers.len()),
            _ => None,
        };
        reply.ok_or_else(|| {
            Error::new(format!(
                "the solver {} gave no answer: {:.300}. It must be cvc5 1.0.3 or later.",
                program().display(),
                output.trim()
            ))
        })
    }

    /// The SMT-LIB script, and the inputs whose values it asks for. It asks for the numbers after them.
    fn script(&self) -> Result<(String, Vec<Bit>), Error> {
        let support = self.circuit.support(self.watched.iter().copied().chain([self.claim]));
        let term = |bit: &Bit| match self.circuit.node(*bit) {
            Node::Input(Input::Term(term)) => Some(term),
            _ => None,
        };
        let terms = support.iter().filter_map(term).chain(self.numbers).cloned().collect();
        let (mut lines, names) = define(terms, self.symbols)?;
        let mut names = names.into_iter();
        let mut inputs = Vec::new();
        let mut asked = Vec::new();
        for bit in support {
            let node = self.circuit.node(bit);
            lines.push(match node {
                Node::True => format!("(define-fun {bit} () Bool true)"),
                Node::And(a, b) => format!("(define-fun {bit} () Bool (and {a} {b}))"),
                Node::Input(_) => format!("(declare-const {bit} Bool)"),
            });
            if let Node::Input(input) = node {
                if let Input::Term(_) = input {
                    lines.extend(names.next().map(|name| format!("(assert (= {bit} {name}))")));
                }
                inputs.push(bit);
                asked.push(bit.to_string());
            }
        }
        for (number, name) in self.numbers.iter().zip(names) {
            let TermType::Bitvec { n } = number.type_of() else {
                continue;
            };
            lines.push(format!(
                "(declare-const of_{name} (_ BitVec {n})) (assert (= of_{name} {name}))"
            ));
            asked.push(format!("of_{name}"));
        }
        lines.push(format!(
            "(assert {}) (check-sat) (get-value ({}))\n",
            self.claim,
            asked.join(" ")
        ));
        Ok((lines.join("\n"), inputs))
    }
}

/// Has the symbolic compiler write `terms` as SMT-LIB. Returns the definitions, and each term's name.
fn define(terms: Vec<Term>, symbols: &SymEnv) -> Result<(Vec<String>, Vec<String>), Error> {
    let cannot_write =
        |why: &dyn std::fmt::Display| Error::new(format!("cannot write the policies for the solver: {why}"));
    let mut writer = CedarSymCompiler::new(WriterSolver { w: Vec::new() })
        .map_err(|error| cannot_write(&error))?
        .with_reset_mode(ResetMode::Comment);
    let count = terms.len();
    // The compiler writes terms only as assertions, in order. A `WriterSolver` always answers "unknown".
    match writer.check_unsat_raw(terms.into(), symbols).now_or_never() {
        Some(Err(err::Error::SolverUnknown)) => {}
        other => return Err(cannot_write(&format!("{other:?}"))),
    }
    let mut definitions = Vec::new();
    let mut names = Vec::new();
    for line in String::from_utf8_lossy(&writer.solver().w)
        .lines()
        .filter(|line| *line != "(check-sat)")
    {
        match line.strip_prefix("(assert ").and_then(|rest| rest.strip_suffix(')')) {
            Some(name) => names.push(name.to_owned()),
            None => definitions.push(line.to_owned()),
        }
    }
    if names.len() == count {
        Ok((definitions, names))
    } else {
        Err(cannot_write(&"a term was left out"))
    }
}

fn model<'a>(mut values: impl Iterator<Item = &'a str>, inputs: &[Bit], numbers: usize) -> Option<Reply> {
    let mut true_inputs = HashSet::new();
    for input in inputs {
        true_inputs.extend(values.next()?.parse::<bool>().ok()?.then_some(*input));
    }
    let number = |_| u128::from_str_radix(values.next()?.strip_prefix("#b")?, 2).ok();
    Some(Reply::Possible(
        true_inputs,
        (0..numbers).map(number).collect::<Option<_>>()?,
    ))
}

/// Returns what the solver printed, or `None` at the deadline. In both cases the process has ended.
#[expect(
    clippy::disallowed_types,
    reason = "this starts fsgate itself to run the solver; no agent reaches it"
)]
fn run(script: String, deadline: Instant) -> io::Result<Option<String>> {
    let time_left = || deadline.saturating_duration_since(Instant::now());
    let (mut from_solver, solver_output) = io::pipe()?;
    let (solver_input, mut to_solver) = io::pipe()?;
    let mut solver = process::Command::new(std::env::current_exe()?)
        .args([LAUNCH_ARGUMENT, &process::id().to_string()])
        .args(["--lang=smt", "--strings-exp", "--produce-models", "--quiet"])
        // Without this, it prints some values as expressions.
        .arg("--simplification=none")
        // This ends it on systems that cannot kill a child when its parent dies.
        .arg(format!("--tlimit={}", time_left().as_millis() + 5000))
        .stdin(solver_input)
        .stderr(solver_output.try_clone()?)
        .stdout(solver_output)
        .spawn()?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        // If the write fails, the solver's output says why.
        let _ = to_solver.write_all(script.as_bytes());
        drop(to_solver);
        let mut output = Vec::new();
        let _ = from_solver.read_to_end(&mut output);
        let _ = sender.send(String::from_utf8_lossy(&output).into_owned());
    });
    let output = receiver.recv_timeout(time_left()).ok();
    solver.kill()?;
    solver.wait().map(|_| output)
}
