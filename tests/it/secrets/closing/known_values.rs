//! The values of closed files are masked wherever else they turn up.

use super::*;
use crate::harness::log;
use crate::harness::wait::eventually;

/// Whether `value` is masked in an ordinary file.
#[track_caller]
fn is_known(server: &mut Server, fx: &Fixture, value: &str) -> bool {
    fx.write("notes.txt", format!("we saw {value} there\n"));
    !server.content(read("notes.txt")).contains(value)
}

#[test]
fn the_values_of_env_and_credential_files_are_masked_from_the_first_call_on() {
    let (value, text) = secret_env();
    let key = random_word(40);
    let fx = Fixture::with_files(&[("a/b/c/.env", &text), ("log.txt", &format!("sent {value}\n"))]);
    fx.write(
        ".aws/credentials",
        format!("[default]\naws_secret_access_key = {key}\n"),
    );
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    server.run(&format!("true {value}")).ok();
    assert!(is_known(&mut server, &fx, &value));
    assert!(is_known(&mut server, &fx, &key));
    assert!(server.run("cat log.txt").ok().starts_with("sent [secret:"));
    assert!(server.paths(find(".", &value[..20])).is_empty());
    server.close();
    assert!(!log::text(&fx).contains(&value));
}

#[test]
fn a_persons_change_counts_for_the_next_call_and_nothing_is_forgotten() {
    let fx = Fixture::with_files(&[("app/.env", HARMLESS)]);
    let mut server = Server::start(&fx);
    server.ok(list("."));
    let mut values = Vec::new();
    let mut save = |server: &mut Server, how: &dyn Fn(&str)| {
        let (value, text) = secret_env();
        assert!(!is_known(server, &fx, &value));
        how(&text);
        assert!(is_known(server, &fx, &value), "change {}", values.len());
        values.push(value);
    };
    let write_to = |path: &'static str| {
        let fx = &fx;
        move |text: &str| drop(fx.write(path, text))
    };
    save(&mut server, &write_to("app/.env"));
    save(&mut server, &write_to("new/deep/er/prod.env"));
    save(&mut server, &write_to("new/deep/er/prod.env"));
    save(&mut server, &|text| {
        fs::rename(fx.write("saving", text), fx.path(".env")).unwrap()
    });
    server.ok(move_dir("new", "renamed"));
    save(&mut server, &write_to("renamed/deep/.env"));
    save(&mut server, &|text| {
        fs::remove_dir_all(&fx.root).unwrap();
        fx.write("cloned/.env", text);
    });
    for value in values {
        assert!(is_known(&mut server, &fx, &value));
    }
}

#[test]
fn what_an_agent_wrote_or_a_dependency_ships_gives_no_values() {
    let [written, renamed, restored, shipped] = [(); 4].map(|()| secret_env());
    let fx = Fixture::with_files(&[("node_modules/p/.env", &shipped.1)]);
    let mut server = Server::start(&fx);
    server.ok(write("own.env", &written.1));
    server.ok(write("plain/token", &renamed.0));
    server.ok(move_dir("plain", "secrets"));
    server.ok(write("restored.env", &restored.1));
    let deleted = server.ok(delete("restored.env"));
    for _ in 0..10 {
        server.ok(write("restored.env", &secret_env().1));
    }
    server.ok(delete("restored.env"));
    server.ok(undo(&deleted["call_id"]));
    for server in [&mut server, &mut Server::with_flags(&fx, &["--agent", "other"])] {
        for (value, _) in [&written, &renamed, &restored, &shipped] {
            assert!(!is_known(server, &fx, value));
        }
    }
}

#[test]
fn a_large_root_is_searched_to_its_end_with_a_bounded_number_of_watches() {
    let (value, text) = secret_env();
    let fx = Fixture::with_files(&[("z/z/z/z/.env", &text)]);
    for number in 0..4500 {
        fx.mkdir(format!("{}/{number}", number % 10));
    }
    let mut server = Server::start(&fx);
    eventually("the value", || is_known(&mut server, &fx, &value).then_some(()));
    let descriptors = fs::read_dir(format!("/proc/{}/fdinfo", server.pid())).unwrap();
    let infos = descriptors.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok());
    let watches: usize = infos.map(|info| info.matches("inotify wd:").count()).sum();
    assert!((1..=4096).contains(&watches), "{watches}");
}
