//! What the ban on ambient access stops. scripts/check_compile_fail.py compiles this as a tool and as an executor.
//!
//! The lints run only after the whole crate has passed type and borrow checking. So the errors here also show that
//! the first function, which has none, compiles.

use std::io::{self, Read};
use std::path::Path;

use crate::base::failure::{At, Outcome};
use crate::workspace::Access;

fn read_with_a_permit(access: &Access, path: &str) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    access.read(path)?.read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}

fn use_the_standard_library(path: &Path) {
    let _ = std::fs::read(path); //~ disallowed method `std::fs::read`
    let _ = std::fs::write(path, ""); //~ disallowed method `std::fs::write`
    let _ = std::fs::File::open(path); //~ disallowed method `std::fs::File::open`
    let _ = std::fs::File::options(); //~ disallowed method `std::fs::File::options`
    let _ = std::fs::OpenOptions::new(); //~ disallowed type `std::fs::OpenOptions`
    let _ = path.exists(); //~ disallowed method `std::path::Path::exists`
    let _ = std::process::Command::new("cat"); //~ disallowed type `std::process::Command`
}

fn disguise_the_call(path: &Path) {
    use std::fs::read as innocent;
    let _ = innocent(path); //~ disallowed method `std::fs::read`
    let _ = [path].map(std::fs::read); //~ disallowed method `std::fs::read`
}

fn take_ambient_authority(path: &Path) {
    let authority = cap_std::ambient_authority(); //~ disallowed method `cap_std::ambient_authority`
    let _ = cap_std::fs::Dir::open_ambient_dir(path, authority); //~ method `cap_std::fs::Dir::open_ambient_dir`
    let _ = cap_std::fs::File::open_ambient(path, authority); //~ method `cap_std::fs::File::open_ambient`
}

fn use_a_library_that_opens_paths(path: &Path) {
    let _ = image::open(path); //~ disallowed method `image::open`
    let _ = image::ImageReader::open(path); //~ disallowed method `image::ImageReader::open`
    let _ = csv::Reader::from_path(path); //~ disallowed method `csv::Reader::from_path`
    let _ = ignore::Walk::new(path); //~ disallowed type `ignore::Walk`
    let _ = ignore::gitignore::Gitignore::new(path); //~ disallowed method `ignore::gitignore::Gitignore::new`
    let _ = xattr::list(path); //~ disallowed method `xattr::list`
}

fn call_the_kernel(path: &Path) {
    use rustix::fs::{Mode, OFlags, open, openat};
    let _ = open(path, OFlags::RDONLY, Mode::empty()); //~ disallowed method `rustix::fs::open`
    let _ = openat(io::stdin(), path, OFlags::RDONLY, Mode::empty()); //~ disallowed method `rustix::fs::openat`
    unsafe { libc::open(c"/etc/passwd".as_ptr(), libc::O_RDONLY) }; //~ usage of an `unsafe` block
}
