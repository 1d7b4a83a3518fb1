//! Virtualenvs, and the interpreters that version managers keep.

use std::path::Path;

use super::{SECRET, as_operator_with, assert_fails, confined, folder_of, write_script};
use crate::harness::exec::on_host;
use crate::harness::{Fixture, assert_mentions, utf8};

const PRINT_PREFIXES: &str = "-c 'import sys; print(sys.prefix, sys.base_prefix)'";

/// Installs the system's Python at `prefix`, as a manager would.
fn install_python(fx: &Fixture, prefix: &Path) {
    let script = r#"
        set -- $(python3 -c 'import os, sys; print(os.path.realpath(sys.executable), os.path.dirname(os.__file__))')
        mkdir bin lib && cp $1 bin && ln -s $2 lib && ln -s ${2##*/} bin/python3 && ln -s python3 bin/python"#;
    fx.mkdir(prefix);
    on_host(fx, utf8(prefix), script);
}

/// The name that uv gives a folder with the system's Python.
fn name_for_uv(fx: &Fixture) -> String {
    let script = r#"python3 -c 'import platform as p; print(f"cpython-{p.python_version()}-linux-{p.machine()}-gnu")'"#;
    on_host(fx, ".", script).trim().into()
}

#[test]
fn pytest_runs_in_an_active_virtualenv_in_a_root_or_outside() {
    let test = "import os, sys\ndef test_prefix(): assert os.path.samefile(sys.prefix, os.environ['VIRTUAL_ENV'])";
    let outside = folder_of("pytest").parent().unwrap().to_owned();
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[("test_a.py", test), ("Makefile", "test:\n\tpython -m pytest\n")]);
        let script = format!(
            r#"python3 -m venv --without-pip .venv
               for name in pytest _pytest py.py pluggy iniconfig packaging pygments; do
                   cp -r '{}'/lib/*/site-packages/$name* .venv/lib/*/site-packages
               done
               printf '#!%s\nimport pytest; exit(pytest.main())' $PWD/.venv/bin/python > .venv/bin/pytest
               chmod +x .venv/bin/pytest"#,
            outside.display()
        );
        on_host(&fx, ".", &script);
        let inside = fx.path(".venv");
        // The first is activated, and the second is only named, as in a client's config.
        for (venv, first) in [(&inside, &[&*inside.join("bin")][..]), (&outside, &[])] {
            let mut server = as_operator_with(&fx, user, &["--sandbox", tier], first, &[("VIRTUAL_ENV", utf8(venv))]);
            for line in ["pytest", "make test"] {
                assert_mentions(&server.run(line).ok(), &["1 passed"]);
            }
        }
    }
}

#[test]
fn a_virtualenv_works_whose_python_a_manager_keeps_off_the_path() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let bases = [
            &format!(".local/share/uv/python/{}", name_for_uv(&fx)),
            ".pyenv/versions/3",
            ".local/share/mise/installs/python/3",
            "miniforge3",
            ".conda/envs/web",
        ]
        .map(|base| fx.home.join(base));
        for (number, base) in bases.iter().enumerate() {
            install_python(&fx, base);
            on_host(
                &fx,
                ".",
                &format!("{}/bin/python -m venv --without-pip v{number}", base.display()),
            );
        }
        let withheld = [
            ".local/share/uv/credentials/store",
            "miniforge3/.condarc",
            "miniforge3/pkgs/urls.txt",
            "miniforge3/conda-meta/state",
            ".conda/envs/web/etc/conda/activate.d/env_vars.sh",
        ]
        .map(|name| fx.write(fx.home.join(name), SECRET));
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[], &[]);
        for (number, base) in bases.iter().enumerate() {
            let expected = format!("{} {}\n", fx.abs(&format!("v{number}")), base.display());
            for python in [
                format!("v{number}/bin/python"),
                format!("source v{number}/bin/activate && python"),
            ] {
                assert_eq!(server.run(&format!("{python} {PRINT_PREFIXES}")).ok(), expected);
            }
        }
        for path in withheld {
            assert_fails(&mut server, &format!("cat {path}"));
        }
    }
}

#[test]
fn uv_runs_a_project_with_the_python_that_it_manages() {
    let project = "[project]\nname = 'demo'\nversion = '1'\nrequires-python = '>=3'\n";
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[("pyproject.toml", project)]);
        let base = fx.home.join(".local/share/uv/python").join(name_for_uv(&fx));
        install_python(&fx, &base);
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[&folder_of("uv")], &[]);
        let expected = format!("{} {}\n", fx.abs(".venv"), base.display());
        assert_eq!(
            server.run(&format!("uv run --offline python {PRINT_PREFIXES}")).ok(),
            expected
        );
        assert_eq!(
            on_host(&fx, ".", &format!(".venv/bin/python {PRINT_PREFIXES}")),
            expected
        );
    }
}

#[test]
fn the_shims_of_mise_choose_the_operators_version_or_the_projects() {
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[("old/.tool-versions", "node 18.0.0\n")]);
        let data = fx.home.join(".local/share/mise");
        for version in ["18.0.0", "20.0.0"] {
            write_script(
                &fx,
                data.join(format!("installs/node/{version}/bin/node")),
                &format!("echo {version} $KEY"),
            );
        }
        fx.link(data.join("shims/node"), folder_of("mise").join("mise"));
        let config = format!("[tools]\nnode = '20.0.0'\n[env]\nKEY = '{SECRET}'\n");
        fx.write(fx.home.join(".config/mise/config.toml"), config);
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[&data.join("shims")], &[]);
        assert_eq!(server.run("node").ok(), "20.0.0\n");
        assert_eq!(server.run("cd old && node").ok(), "18.0.0\n");
    }
}

#[test]
fn the_scripts_of_nvm_and_sdkman_can_be_sourced() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        fx.write(
            fx.home.join(".nvm/nvm.sh"),
            "function nvm { PATH=$NVM_DIR/versions/node/v$2/bin:$PATH; }",
        );
        write_script(&fx, fx.home.join(".nvm/versions/node/v20/bin/node"), "echo v20");
        let sdkman = fx.outside.join("kits");
        fx.write(
            sdkman.join("bin/sdkman-init.sh"),
            "PATH=$SDKMAN_DIR/candidates/java/current/bin:$PATH",
        );
        write_script(&fx, sdkman.join("candidates/java/21/bin/java"), "echo 21");
        fx.link(
            sdkman.join("candidates/java/current"),
            sdkman.join("candidates/java/21"),
        );
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[], &[("SDKMAN_DIR", utf8(&sdkman))]);
        assert_eq!(server.run("source $NVM_DIR/nvm.sh && nvm use 20 && node").ok(), "v20\n");
        assert_eq!(server.run("source $SDKMAN_DIR/bin/sdkman-init.sh && java").ok(), "21\n");
    }
}

#[test]
fn nothing_in_a_root_makes_a_folder_outside_readable() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let private = fx.outside.join("private");
        let files = ["bin/python", "lib/notes", "versions/notes"].map(|name| fx.write(private.join(name), SECRET));
        fx.write(".venv/pyvenv.cfg", format!("home = {}/bin\n", private.display()));
        fx.link(".venv/bin/python", &files[0]);
        fx.link(fx.outside.join("bin/tool"), fx.path(".venv/bin/python"));
        fx.link("kit", &private);
        fx.write("npmrc", format!("cafile={}\n", files[1]));
        fx.write(
            "gitconfig",
            format!("[core]\nexcludesFile = {0}\n[http]\nsslCAInfo = {0}\n", files[1]),
        );
        let variables = [
            ("VIRTUAL_ENV", &*fx.abs(".venv")),
            ("JAVA_HOME", &*fx.abs("kit")),
            ("PYENV_ROOT", &*fx.abs("kit")),
            ("SSL_CERT_FILE", &*fx.abs("kit/lib/notes")),
            ("NPM_CONFIG_USERCONFIG", &*fx.abs("npmrc")),
            ("GIT_CONFIG_GLOBAL", &*fx.abs("gitconfig")),
        ];
        let first = [&*fx.path("kit/bin"), &*fx.outside.join("bin")];
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &first, &variables);
        for file in files {
            assert_fails(&mut server, &format!("cat {file}"));
        }
        assert_fails(&mut server, "git config core.excludesFile");
    }
}
