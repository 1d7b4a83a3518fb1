//! The `fsgate` program.

fn main() -> std::process::ExitCode {
    fsgate::run_program()
}
