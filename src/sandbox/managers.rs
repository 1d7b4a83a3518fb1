//! The folders in which version managers keep their interpreters, whether or not they are on the `PATH`.
//!
//! A virtualenv in a root names its base Python, but an agent can write that name. So nothing in a root is read here.

use std::path::{Path, PathBuf};

use crate::trusted::host::{self, config_home, data_home, in_home, named_by};

const CONDA_HOMES: [&str; 8] = [
    ".conda",
    "anaconda3",
    "conda",
    "mambaforge",
    "micromamba",
    "miniconda",
    "miniconda3",
    "miniforge3",
];

/// Each manager's folder, with the variable that tells the manager where it is.
pub(super) fn with_variables() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let usual_places = [
        // Beside it, uv keeps credentials.
        ("UV_PYTHON_INSTALL_DIR", vec![data_home("uv/python")]),
        ("PYENV_ROOT", vec![in_home(".pyenv")]),
        ("NVM_DIR", vec![in_home(".nvm"), config_home("nvm")]),
        ("MISE_DATA_DIR", vec![data_home("mise")]),
        ("ASDF_DATA_DIR", vec![in_home(".asdf")]),
        ("SDKMAN_DIR", vec![in_home(".sdkman")]),
    ];
    usual_places.into_iter().filter_map(|(variable, usual)| {
        let mut places = [named_by(variable)].into_iter().chain(usual).flatten();
        Some((variable, places.find(|folder| is_installation(folder))?))
    })
}

/// The base and the named environments of conda and mamba.
pub(super) fn conda_folders() -> impl Iterator<Item = PathBuf> {
    let of_program = named_by("CONDA_EXE").and_then(|program| Some(program.parent()?.parent()?.into()));
    let others = [
        named_by("CONDA_PREFIX"),
        named_by("MAMBA_ROOT_PREFIX"),
        of_program,
        data_home("mamba"),
        Some("/opt/conda".into()),
    ];
    let bases = CONDA_HOMES.map(in_home).into_iter().chain(others).flatten();
    bases
        .map(|base| {
            if host::is_folder(&base.join("conda-meta")) {
                base
            } else {
                base.join("envs")
            }
        })
        .filter(|folder| is_installation(folder))
}

fn is_installation(folder: &Path) -> bool {
    host::real_path(folder).is_ok_and(|real| host::is_folder(&real) && !host::is_too_wide(&real))
}
