//! A root that holds a mount point, as a dev container's does for `node_modules`.

use crate::harness::call::{read, undo};
use crate::harness::exec::{User, with_system_path};
use crate::harness::{Fixture, Server, sha256};

/// The mount exists only for the server, so the test looks at it through the server.
fn serve_with_mount(fx: &Fixture, user: User) -> Server {
    let script = format!(
        r#"mount -t tmpfs none '{0}' && echo dependency > '{0}/dep' && cp '{1}' '{0}' && exec "$@""#,
        fx.abs("web/mod ules"),
        fx.abs(".env"),
    );
    let wrapper = [&["unshare", "-Urm", "sh", "-c", &script, "sh"], user.wrapper()].concat();
    Server::connect(with_system_path(fx.wrapped(&wrapper, &["--tools", "fs,exec"])))
}

#[test]
fn commands_read_and_change_all_of_a_root_with_a_mount_point() {
    for user in User::BOTH {
        let secret = format!("API_KEY={}\n", &sha256(std::process::id().to_string())[..32]);
        let fx = Fixture::with_files(&[
            ("top", "top\n"),
            ("src/a", "a\n"),
            ("src/d/b", ""),
            ("web/page", "page\n"),
            (".env", &secret),
        ]);
        fx.mkdir("web/mod ules");
        fx.link("link", "top");
        let before = fx.tree();
        let mut server = serve_with_mount(&fx, user);
        let ran = server.run("cat link src/a web/page web/mod*/dep; cat .env web/mod*/.env");
        assert_eq!(ran.stdout(), "top\na\npage\ndependency\n");
        assert_eq!(ran.stderr().matches("Permission denied").count(), 2, "{}", ran.body);
        assert_eq!(ran.body["changes"]["paths"], serde_json::json!([]));

        let renames = r#"python3 -c 'import os; os.rename("web/page", "src/page"); os.rename("src/d", "d")'"#;
        let ran = server.run(&format!(
            "echo more >> top; rm src/a; echo new > 'web/mod ules/new'; {renames}"
        ));
        ran.ok();
        assert_eq!(
            fx.names(),
            [
                ".env",
                "d",
                "d/b",
                "link",
                "src",
                "src/page",
                "top",
                "web",
                "web/mod ules"
            ]
        );
        assert_eq!(
            [fx.text("top"), server.content(read("web/mod ules/new"))],
            ["top\nmore\n", "new\n"]
        );
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(fx.tree(), before);

        let mut job =
            server.start_job("cat top src/a; until grep -q edited top && grep -q edited src/a; do sleep 0.01; done");
        job.expect(&mut server, "a\n");
        fx.write("top", "edited");
        fx.write("src/a", "edited");
        assert_eq!(job.end(&mut server).body["changes"]["paths"], serde_json::json!([]));
    }
}
