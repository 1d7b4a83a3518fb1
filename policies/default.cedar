// builtin:default. Ordinary work in the roots. Secrets are closed or masked, and
// a file that later runs as code changes only if a person approves it.
//
// Its forbids are the guards. They lie on top of every policy but
// builtin:allow-all, and `--without-guard ID` drops one.
//
// The rules test `folded`, so they hold whatever the root and the letter case.

@id("ordinary-work")
permit (principal, action, resource);

// The next four rules close a file whose name says that it is for secrets, if
// it holds one. With approval, a command may open it. They pass over what comes
// with dependencies, where secrets are masked as in any other file.
//
// src/secrets/guarded/names.rs reads its names from these rules, so each clause
// must stay a list of alternatives.

@id("secret-env-files")
@reason("This environment file may hold secrets. A command can open it if you name it in use_files. Otherwise use an example such as .env.example, or ask the user.")
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when { resource.secret }
when {
  resource.folded like "*.env" ||
  resource.folded like "*.env.local" ||
  resource.folded like "*/.env.*" ||
  resource.folded like "*/.envrc" ||
  // A folder such as .env or .env3 may be a virtualenv.
  (resource.folded like "*/.env*" && !(resource.folded like "*/.env*/*") && !(resource.folded like "*.md")) ||
  resource.folded like "*/.envs/.*" ||
  resource.folded like "*/.envdir/*" ||
  resource.folded like "*/.flaskenv" ||
  resource.folded like "*/.dev.vars*" ||
  resource.folded like "*/.renviron"
}
unless {
  resource.folded like "*example" ||
  resource.folded like "*sample" ||
  resource.folded like "*template" ||
  resource.folded like "*.dist" ||
  resource.folded like "*example.env" ||
  resource.folded like "*sample.env" ||
  resource.folded like "*template.env" ||
  resource.folded like "*/.env.example.*" ||
  resource.folded like "*.d.ts" ||
  resource.folded like "*/go.env" ||
  resource.folded like "*/node_modules/*" ||
  resource.folded like "*/site-packages/*" ||
  resource.folded like "*/dist-packages/*" ||
  resource.folded like "*/.cargo/registry/*" ||
  resource.folded like "*/pkg/mod/*@v*"
}
unless { context.for_command && context.approved };

@id("secret-credentials")
@reason("Credentials are kept here. A command can open such a file if you name it in use_files. Otherwise ask the user to do this step.")
@intended("open-prefix") // Backups and variants hold the same secrets.
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when {
  // These stay shut whatever they hold.
  resource.folded like "*/.ssh/*" ||
  resource.folded like "*/.gnupg/*" ||
  resource.folded like "*/.aws/*" ||
  resource.folded like "*/.azure/*" ||
  resource.folded like "*/.config/gcloud/*" ||
  resource.folded like "*/.password-store/*" ||
  resource.folded like "*/.local/share/keyrings/*" ||
  resource.folded like "/etc/shadow*" ||
  resource.folded like "/etc/gshadow*" ||
  (resource.secret && (
    // Files of secrets.
    resource.folded like "*secret.yaml" ||
    resource.folded like "*secret.yml" ||
    resource.folded like "*secret.json" ||
    resource.folded like "*secrets.yaml" ||
    resource.folded like "*secrets.yml" ||
    resource.folded like "*secrets.json" ||
    resource.folded like "*secrets.toml" ||
    resource.folded like "*secrets.ini" ||
    resource.folded like "*secrets.properties" ||
    resource.folded like "*/secrets.txt" ||
    (resource.folded like "*/secrets*.y*ml" && !(resource.folded like "*/secrets*/*")) ||
    (resource.folded like "*/secrets*.json" && !(resource.folded like "*/secrets*/*")) ||
    (resource.folded like "*/secrets/*.txt" && !(resource.folded like "*/secrets/*/*")) ||
    (resource.folded like "*/secrets/*" && !(resource.folded like "*/secrets/*/*") && !(resource.folded like "*/secrets/*.*")) ||
    resource.folded like "*/.secret" ||
    resource.folded like "*/.secrets" ||
    resource.folded like "*/.secrets/*" ||
    resource.folded like "*/credentials" ||
    resource.folded like "*credentials.json" ||
    resource.folded like "*credentials.yaml" ||
    resource.folded like "*credentials.yml" ||
    resource.folded like "*credentials.toml" ||
    resource.folded like "*credentials.ini" ||
    resource.folded like "*credentials.csv" ||
    resource.folded like "*creds.json" ||
    resource.folded like "*/key.properties" ||
    resource.folded like "*/keystore.properties" ||
    resource.folded like "*/.htpasswd" ||
    resource.folded like "*/.vault_pass*" ||
    // Clouds and clusters.
    resource.folded like "*.tfstate" ||
    resource.folded like "*.tfvars" ||
    resource.folded like "*.tfvars.json" ||
    resource.folded like "*/.terraformrc" ||
    resource.folded like "*/terraform.rc" ||
    resource.folded like "*.tfrc.json" ||
    (resource.folded like "*service-account*.json" && !(resource.folded like "*service-account*/*")) ||
    (resource.folded like "*service_account*.json" && !(resource.folded like "*service_account*/*")) ||
    (resource.folded like "*serviceaccount*.json" && !(resource.folded like "*serviceaccount*/*")) ||
    (resource.folded like "*-adminsdk-*.json" && !(resource.folded like "*-adminsdk-*/*")) ||
    (resource.folded like "*/client_secret*.json" && !(resource.folded like "*/client_secret*/*")) ||
    resource.folded like "*accesskeys.csv" ||
    resource.folded like "*/.kube/config*" ||
    resource.folded like "*kubeconfig" ||
    (resource.folded like "*kubeconfig*.y*ml" && !(resource.folded like "*kubeconfig*/*")) ||
    (resource.folded like "*/kubeconfig*" && !(resource.folded like "*/kubeconfig*/*") && !(resource.folded like "*/kubeconfig*.*")) ||
    resource.folded like "*/k3s.yaml" ||
    resource.folded like "*/.vault-token" ||
    resource.folded like "*/.s3cfg" ||
    resource.folded like "*/.boto" ||
    resource.folded like "*/rclone.conf" ||
    resource.folded like "*/.databrickscfg" ||
    resource.folded like "*/doctl/config.yaml" ||
    resource.folded like "*/.fly/config.yml" ||
    resource.folded like "*/.wrangler/config/*.toml" ||
    resource.folded like "*/netlify/config.json" ||
    resource.folded like "*/com.vercel.cli/auth.json" ||
    resource.folded like "*/configstore/firebase-tools.json" ||
    // Registries, forges and databases.
    resource.folded like "*/.docker/config.json" ||
    resource.folded like "*/.dockercfg" ||
    resource.folded like "*/containers/auth.json" ||
    resource.folded like "*/gh/hosts.yml" ||
    resource.folded like "*/glab-cli/config.yml" ||
    resource.folded like "*/.git-credentials" ||
    resource.folded like "*/.netrc" ||
    resource.folded like "*/_netrc" ||
    resource.folded like "*/.npmrc" ||
    resource.folded like "*/.pypirc" ||
    resource.folded like "*/pypoetry/auth.toml" ||
    resource.folded like "*composer/auth.json" ||
    resource.folded like "*/.m2/settings.xml" ||
    resource.folded like "*/.gradle/gradle.properties" ||
    resource.folded like "*/huggingface/*token" ||
    resource.folded like "*/kaggle.json" ||
    resource.folded like "*/.pgpass" ||
    resource.folded like "*/.my.cnf" ||
    // Coding agents, besides those whose file is named above.
    resource.folded like "*/.codex/auth.json" ||
    resource.folded like "*/opencode/auth.json" ||
    resource.folded like "*cursor/auth.json" ||
    resource.folded like "*/github-copilot/apps.json" ||
    resource.folded like "*/github-copilot/hosts.json"))
}
unless {
  resource.folded like "*/.ssh/*.pub" ||
  resource.folded like "*/.github/workflows/*.y*ml" ||
  (resource.folded like "*/locales/*.json" && !(resource.folded like "*/locales/*/*/*")) ||
  resource.folded like "*/node_modules/*" ||
  resource.folded like "*/site-packages/*" ||
  resource.folded like "*/dist-packages/*" ||
  resource.folded like "*/.cargo/registry/*" ||
  resource.folded like "*/pkg/mod/*@v*"
}
// A vendor folder may hold the project's own files, so their secrets stay closed.
unless {
  !resource.secret &&
  (resource.path like "*/vendor/*/.ssh/*" ||
   resource.path like "*/vendor/*/.gnupg/*" ||
   resource.path like "*/vendor/*/.aws/*" ||
   resource.path like "*/vendor/*/.azure/*")
}
unless { context.for_command && context.approved };

@id("secret-private-keys")
@reason("This file may hold a private key. A command can open it if you name it in use_files. Otherwise ask the user to do this step.")
@intended("open-prefix") // A key's name often has a suffix, as in id_rsa_work.
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when {
  resource.folded like "/etc/ssh/ssh_host_*_key" ||
  resource.folded like "/etc/ssl/private/*" ||
  (resource.secret && (
    resource.folded like "*.pem" ||
    resource.folded like "*.key" ||
    resource.folded like "*.p8" ||
    resource.folded like "*.pk8" ||
    resource.folded like "*.p12" ||
    resource.folded like "*.pkcs12" ||
    resource.folded like "*.pfx" ||
    resource.folded like "*.jks" ||
    resource.folded like "*.jceks" ||
    resource.folded like "*.keystore" ||
    resource.folded like "*.keytab" ||
    resource.folded like "*.kdbx" ||
    resource.folded like "*.ppk" ||
    resource.folded like "*/id_rsa*" ||
    resource.folded like "*/id_dsa*" ||
    resource.folded like "*/id_ecdsa*" ||
    resource.folded like "*/id_ed25519*" ||
    resource.folded like "*/age/keys.txt"))
}
unless {
  resource.folded like "*.pub" ||
  resource.folded like "/etc/ssl/certs/*" ||
  // Every Android build loads this one, and its password is public.
  resource.folded like "*/debug.keystore" ||
  resource.folded like "*/node_modules/*" ||
  resource.folded like "*/site-packages/*" ||
  resource.folded like "*/dist-packages/*" ||
  resource.folded like "*/.cargo/registry/*" ||
  resource.folded like "*/pkg/mod/*@v*"
}
unless { context.for_command && context.approved };

@id("secret-backups")
@reason("This is a copy of a file that is for secrets. A command can open it if you name it in use_files. Otherwise ask the user to do this step.")
@intended("open-prefix") // The second clause says how the name ends.
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when { resource.secret }
when {
  resource.folded like "*.env.*" ||
  resource.folded like "*.env~" ||
  resource.folded like "*/.flaskenv*" ||
  resource.folded like "*.key.*" ||
  resource.folded like "*.key~" ||
  resource.folded like "*.pem.*" ||
  resource.folded like "*.pem~" ||
  resource.folded like "*.p8*" ||
  resource.folded like "*.p12*" ||
  resource.folded like "*.pfx*" ||
  resource.folded like "*.jks*" ||
  resource.folded like "*.keystore*" ||
  resource.folded like "*.ppk*" ||
  resource.folded like "*.tfstate*" ||
  resource.folded like "*.tfvars*" ||
  resource.folded like "*secrets.y*" ||
  resource.folded like "*secrets.json*" ||
  resource.folded like "*secrets.toml*" ||
  resource.folded like "*credentials.json*" ||
  resource.folded like "*account.json*" ||
  resource.folded like "*kubeconfig.y*" ||
  resource.folded like "*kubeconfig.bak*" ||
  resource.folded like "*/.docker/config.json*" ||
  resource.folded like "*/.git-credentials*" ||
  resource.folded like "*/.netrc*" ||
  resource.folded like "*/.npmrc*" ||
  resource.folded like "*/.pypirc*" ||
  resource.folded like "*/.pgpass*"
}
when {
  resource.folded like "*bak" ||
  resource.folded like "*backup" ||
  resource.folded like "*old" ||
  resource.folded like "*copy" ||
  resource.folded like "*.orig" ||
  resource.folded like "*.save" ||
  resource.folded like "*.swp" ||
  resource.folded like "*~" ||
  resource.folded like "*.1" ||
  (resource.folded like "*.bak*" && !(resource.folded like "*.bak*/*")) ||
  (resource.folded like "*.20*" && !(resource.folded like "*.20*/*"))
}
unless {
  resource.folded like "*/.env.example.*" ||
  resource.folded like "*/node_modules/*" ||
  resource.folded like "*/site-packages/*" ||
  resource.folded like "*/dist-packages/*" ||
  resource.folded like "*/.cargo/registry/*" ||
  resource.folded like "*/pkg/mod/*@v*"
}
unless { context.for_command && context.approved };

@id("secret-values")
@reason("Secrets in open files are masked. Work with the masks, which turn back into their values in the file that they came from.")
forbid (principal, action == Action::"reveal", resource)
unless { context.approved };

// The rules on code pass over the copies that come with dependencies, which
// nothing runs. A hook's own dependencies do run, so a folder's pattern is
// lifted only for hidden names inside a package.

@id("code-tool-config")
@reason("This file tells a tool what to run or where to fetch from, outside the gateway.")
@intended("open-prefix") // A tool reads these under several suffixes.
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  resource.folded like "*/.envrc" ||
  resource.folded like "*/.envrc.*" ||
  resource.folded like "*/.env.leave" ||
  resource.folded like "*/.npmrc" ||
  resource.folded like "*/.yarnrc" ||
  resource.folded like "*/.yarnrc.y*ml" ||
  resource.folded like "*/.pnpmfile.*js" ||
  resource.folded like "*bunfig.toml" ||
  resource.folded like "*/pip.conf" ||
  resource.folded like "*/pip.ini" ||
  resource.folded like "*/uv.toml" ||
  resource.folded like "*/.pypirc" ||
  resource.folded like "*/.condarc" ||
  resource.folded like "*/.gemrc" ||
  resource.folded like "*/.bundle/config" ||
  resource.folded like "*/.cargo/config" ||
  resource.folded like "*/.cargo/config.toml" ||
  resource.folded like "*/.cargo/credentials" ||
  resource.folded like "*/.cargo/credentials.toml" ||
  resource.folded like "*/.config/go/env" ||
  resource.folded like "*/nuget.config" ||
  resource.folded like "*/.m2/settings.xml" ||
  resource.folded like "*/.mvn/settings.xml" ||
  resource.folded like "*/.gradle/init.*" ||
  resource.folded like "*/.gradle/gradle.properties" ||
  resource.folded like "*/.terraformrc" ||
  resource.folded like "*/terraform.rc" ||
  resource.folded like "*.tfrc" ||
  resource.folded like "*.tfrc.json" ||
  resource.folded like "*/.kube/config*" ||
  resource.folded like "*kubeconfig" ||
  (resource.folded like "*kubeconfig*.y*ml" && !(resource.folded like "*kubeconfig*/*")) ||
  (resource.folded like "*/kubeconfig*" && !(resource.folded like "*/kubeconfig*/*") && !(resource.folded like "*/kubeconfig*.*")) ||
  resource.folded like "*/.docker/config.json" ||
  resource.folded like "*/containers/auth.json" ||
  resource.folded like "*/.config/gh/*.yml" ||
  resource.folded like "*/.netrc" ||
  resource.folded like "*/_netrc" ||
  resource.folded like "*/.curlrc" ||
  resource.folded like "*/.wgetrc"
}
unless {
  context.approved ||
  resource.folded like "*example" ||
  resource.folded like "*sample" ||
  resource.folded like "*template" ||
  resource.path like "*/node_modules/*/*" ||
  resource.path like "*/site-packages/*" ||
  (resource.path like "*/vendor/*/*" && !(resource.path like "*/vendor/.*")) ||
  resource.path like "*/.cargo/registry/*"
};

// No dependency is exempt from the first two groups. Git enters a repository
// anywhere in a work tree, once the index names it as a submodule.

@id("code-git")
@reason("Git runs what its hooks and configuration say, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  // A file named .git or commondir points git at another folder's hooks.
  ((resource.folded like "*/.git" ||
    resource.folded like "*/.git/*/commondir" ||
    resource.folded like "*/.git/config" ||
    resource.folded like "*/.git/modules/*/config") &&
   !resource.inert) ||
  (resource.folded like "*/.git/commondir" ||
   resource.folded like "*/.git/hooks/*" ||
   resource.folded like "*/.git/*config.worktree" ||
   resource.folded like "*/.git/modules/*/hooks/*" ||
   resource.folded like "*/.git/worktrees/*/config" ||
   resource.folded like "*/.git/worktrees/*/hooks/*") ||
  ((resource.folded like "*/.githooks/*" ||
    resource.folded like "*/.husky/*" ||
    resource.folded like "*/.config/husky/*" ||
    resource.folded like "*/.gitconfig" ||
    resource.folded like "*/.config/git/config") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*"))
}
unless { context.approved || resource.folded like "*.sample" };

@id("code-shell")
@reason("A shell runs this file when it starts, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.folded like "*/.profile" ||
  resource.folded like "*/.bashrc" ||
  resource.folded like "*/.bash_profile" ||
  resource.folded like "*/.bash_login" ||
  resource.folded like "*/.bash_logout" ||
  resource.folded like "*/.bash_aliases" ||
  resource.folded like "*/.bash_completion" ||
  (resource.folded like "*/.bashrc.d/*" && resource.kind != "directory") ||
  resource.folded like "*/.cargo/env" ||
  resource.folded like "*/.zshrc" ||
  resource.folded like "*/.zshenv" ||
  resource.folded like "*/.zprofile" ||
  resource.folded like "*/.zlogin" ||
  resource.folded like "*/.zlogout" ||
  resource.folded like "*/.kshrc" ||
  resource.folded like "*/.cshrc" ||
  resource.folded like "*/.tcshrc" ||
  resource.folded like "*/.config/fish/*.fish" ||
  resource.folded like "*/microsoft.*_profile.ps1" ||
  resource.folded like "*powershell/profile.ps1" ||
  resource.folded like "/etc/profile" ||
  resource.folded like "/etc/profile.d/*" ||
  resource.folded like "/etc/bash.bashrc"
}
unless { resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*" }
unless { context.approved };

@id("code-mcp-config")
@reason("An MCP client starts the programs that this file names, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.folded like "*/mcp.json" ||
  resource.folded like "*/.mcp.json" ||
  resource.folded like "*/mcp_config.json" ||
  resource.folded like "*/mcp-config.json" ||
  resource.folded like "*mcp_settings.json" ||
  resource.folded like "*/claude_desktop_config.json" ||
  resource.folded like "*/.claude.json" ||
  resource.folded like "*/.claude/settings*.json" ||
  resource.folded like "*/.codex/config.toml" ||
  resource.folded like "*/.gemini/settings.json"
}
unless {
  resource.path like "*/node_modules/*/*" ||
  resource.path like "*/site-packages/*/*" ||
  (resource.path like "*/vendor/*/*" && !(resource.path like "*/vendor/.*"))
}
unless { context.approved };

@id("code-editor")
@reason("An editor runs what this file says when the folder is opened, built or debugged, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  ((resource.folded like "*/.vscode/tasks.json" ||
    resource.folded like "*/.vscode/launch.json" ||
    resource.folded like "*/.vscode/settings.json" ||
    resource.folded like "*/.theia/*.json" ||
    resource.folded like "*/.idea/workspace.xml" ||
    resource.folded like "*/.idea/*tasks.xml" ||
    resource.folded like "*/.idea/runconfigurations/*" ||
    resource.folded like "*/.idea/tools/*" ||
    resource.folded like "*/.zed/*.json" ||
    resource.folded like "*/.helix/*.toml" ||
    resource.folded like "*/.fleet/*.json" ||
    resource.folded like "*/.vs/*.vs.json" ||
    resource.folded like "*/.externaltoolbuilders/*" ||
    resource.folded like "*/.vim/*" ||
    resource.folded like "*/.config/nvim/*" ||
    resource.folded like "*/.config/zed/*.json" ||
    resource.folded like "*/.emacs.d/*.el") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*")) ||
  ((resource.folded like "*.code-workspace" ||
    resource.folded like "*/code/user/settings.json" ||
    resource.folded like "*/code/user/tasks.json" ||
    resource.folded like "*/code - */user/settings.json" ||
    resource.folded like "*/code - */user/tasks.json" ||
    resource.folded like "*/vscodium/user/settings.json" ||
    resource.folded like "*/vscodium/user/tasks.json" ||
    resource.folded like "*/cursor/user/settings.json" ||
    resource.folded like "*/cursor/user/tasks.json" ||
    resource.folded like "*/windsurf/user/settings.json" ||
    resource.folded like "*/windsurf/user/tasks.json" ||
    resource.folded like "*.run.xml" ||
    resource.folded like "*.sublime-project" ||
    resource.folded like "*/.nvim.lua" ||
    resource.folded like "*/.lazy.lua" ||
    resource.folded like "*/.nvimrc" ||
    resource.folded like "*/.vimrc" ||
    resource.folded like "*/.exrc" ||
    resource.folded like "*/.emacs" ||
    resource.folded like "*/.dir-locals*.el") &&
   !(resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || resource.path like "*/vendor/*"))
}
unless { context.approved };

@id("code-ci")
@reason("A CI service runs this file at the next push, with the project's secrets.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  ((resource.folded like "*/.github/workflows/*" ||
    resource.folded like "*/.github/actions/*" ||
    resource.folded like "*/.gitea/workflows/*" ||
    resource.folded like "*/.forgejo/workflows/*" ||
    resource.folded like "*/.gitlab/ci/*" ||
    resource.folded like "*/.circleci/*" ||
    resource.folded like "*/.buildkite/*" ||
    resource.folded like "*/.builds/*" ||
    resource.folded like "*/.woodpecker/*" ||
    resource.folded like "*/.azure-pipelines/*" ||
    resource.folded like "*/.tekton/*" ||
    resource.folded like "*/.teamcity/*" ||
    resource.folded like "*/.semaphore/*") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*")) ||
  ((resource.folded like "*.gitlab-ci.yml" ||
    resource.folded like "*/jenkinsfile" ||
    resource.folded like "*/jenkinsfile.*" ||
    resource.folded like "*/azure-pipelines*.y*ml" ||
    resource.folded like "*/bitbucket-pipelines.yml" ||
    resource.folded like "*/.drone.*" ||
    resource.folded like "*/.woodpecker.y*ml" ||
    resource.folded like "*/.travis.yml" ||
    resource.folded like "*/appveyor.yml" ||
    resource.folded like "*/.appveyor.yml" ||
    resource.folded like "*/cloudbuild*.y*ml" ||
    resource.folded like "*/cloudbuild.json" ||
    resource.folded like "*/buildspec*.y*ml" ||
    resource.folded like "*/.cirrus.*" ||
    resource.folded like "*/.readthedocs.y*ml" ||
    resource.folded like "*/bitrise.yml" ||
    resource.folded like "*/codemagic.yaml") &&
   !(resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || resource.path like "*/vendor/*"))
}
unless { context.approved };

@id("code-hook-managers")
@reason("A hook manager runs what this file says at the next commit, outside the gateway.")
@intended("open-prefix") // A tool reads these under several suffixes.
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  ((resource.folded like "*/.lefthook/*" ||
    resource.folded like "*/.lefthook-local/*" ||
    resource.folded like "*/.git-hooks/*" ||
    resource.folded like "*/.git_hooks/*" ||
    resource.folded like "*/.vite-hooks/*" ||
    resource.folded like "*/.cargo-husky/*" ||
    resource.folded like "*/.hg/hgrc") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*")) ||
  ((resource.folded like "*/.pre-commit-config.y*ml" ||
    resource.folded like "*/prek.toml" ||
    resource.folded like "*lefthook.y*ml" ||
    resource.folded like "*lefthook.toml" ||
    resource.folded like "*lefthook.json*" ||
    resource.folded like "*lefthook-local.*" ||
    resource.folded like "*/.lintstagedrc*" ||
    resource.folded like "*/lint-staged.config.*" ||
    resource.folded like "*/.huskyrc*" ||
    resource.folded like "*/husky.config.*" ||
    resource.folded like "*/.simple-git-hooks.*" ||
    resource.folded like "*/simple-git-hooks.json" ||
    resource.folded like "*/simple-git-hooks.cjs" ||
    resource.folded like "*/hk.pkl" ||
    resource.folded like "*/.overcommit.yml" ||
    resource.folded like "*/captainhook.json" ||
    resource.folded like "*/grumphp.yml*") &&
   !(resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || resource.path like "*/vendor/*"))
}
unless { context.approved };

@id("code-dev-environment")
@reason("A dev container or environment manager runs what this file says when the folder is entered, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  ((resource.folded like "*/.devcontainer/*" ||
    resource.folded like "*/.direnv/*" ||
    resource.folded like "*/.config/direnv/*" ||
    resource.folded like "*/.mise/*" ||
    resource.folded like "*/.config/mise/*" ||
    resource.folded like "*/mise/config*.toml" ||
    resource.folded like "*/.flox/env/*") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*")) ||
  ((resource.folded like "*/.devcontainer.json" ||
    resource.folded like "*/.gitpod.*" ||
    resource.folded like "*/.replit" ||
    resource.folded like "*/devfile.yaml" ||
    resource.folded like "*/.devfile.yaml" ||
    resource.folded like "*/.direnvrc" ||
    resource.folded like "*/mise.toml" ||
    resource.folded like "*/mise.*.toml" ||
    resource.folded like "*/.mise.*toml" ||
    resource.folded like "*/devbox.json" ||
    resource.folded like "*/devenv.*nix") &&
   !(resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || resource.path like "*/vendor/*"))
}
unless { context.approved };

@id("code-agents")
@reason("A coding agent runs its hooks, and grants what its settings say, outside the gateway.")
@intended("open-prefix") // A status line script may have any suffix.
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  ((resource.folded like "*/.claude/hooks/*" ||
    resource.folded like "*/.claude/agents/*" ||
    resource.folded like "*/.claude/skills/*" ||
    resource.folded like "*/.claude/commands/*" ||
    resource.folded like "*/.claude/plugins/*" ||
    resource.folded like "*/.claude/statusline*" ||
    resource.folded like "*/.cursor/hooks/*" ||
    resource.folded like "*/.cursor/hooks.json" ||
    resource.folded like "*/.cursor/environment.json" ||
    resource.folded like "*/.cursor/worktrees.json" ||
    resource.folded like "*/.cursor/cli*.json" ||
    resource.folded like "*/.codex/hooks/*" ||
    resource.folded like "*/.codex/hooks.json" ||
    resource.folded like "*/.codex/rules/*" ||
    resource.folded like "*/.codex/skills/*" ||
    resource.folded like "*/.gemini/hooks/*" ||
    resource.folded like "*/.gemini/extensions/*" ||
    resource.folded like "*/.gemini/policies/*" ||
    resource.folded like "*/.gemini/commands/*" ||
    resource.folded like "*/.qwen/settings.json" ||
    resource.folded like "*/.github/hooks/*" ||
    resource.folded like "*/.github/agents/*" ||
    resource.folded like "*/.github/copilot/*" ||
    resource.folded like "*/.copilot/*.json" ||
    resource.folded like "*/.windsurf/hooks.json" ||
    resource.folded like "*/.clinerules/hooks/*" ||
    resource.folded like "*/.continue/config.*" ||
    resource.folded like "*/.continue/mcpservers/*" ||
    resource.folded like "*/.opencode/plugin*/*" ||
    resource.folded like "*/.opencode/tool*/*" ||
    resource.folded like "*/.kiro/hooks/*" ||
    resource.folded like "*/.kiro/agents/*" ||
    resource.folded like "*/.amazonq/*.json" ||
    resource.folded like "*/.config/goose/config.yaml" ||
    resource.folded like "*/.agents/plugins/*" ||
    resource.folded like "*/.agents/skills/*" ||
    resource.folded like "*/.augment/settings*.json" ||
    resource.folded like "*/.amp/settings.json" ||
    resource.folded like "*/.factory/hooks/*" ||
    resource.folded like "*/.factory/settings*.json" ||
    resource.folded like "*/.openhands/*.sh") &&
   !(resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*")) ||
  ((resource.folded like "*/.aider.conf.yml" ||
    resource.folded like "*/opencode.json" ||
    resource.folded like "*/opencode.jsonc" ||
    resource.folded like "*/crush.json" ||
    resource.folded like "*/.crush.json") &&
   !(resource.path like "*/node_modules/*" || resource.path like "*/site-packages/*" || resource.path like "*/vendor/*"))
}
unless { context.approved };

@id("code-login")
@reason("The system runs this file at login or on a schedule, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.kind != "directory" }
when {
  resource.folded like "*/.config/autostart/*" ||
  resource.folded like "*/.config/systemd/*" ||
  resource.folded like "*/.local/share/systemd/*" ||
  resource.folded like "*/.config/environment.d/*" ||
  resource.folded like "*/library/launchagents/*" ||
  resource.folded like "*/library/launchdaemons/*" ||
  resource.folded like "*/start menu/programs/startup/*" ||
  resource.folded like "*/.xprofile" ||
  resource.folded like "*/.xinitrc" ||
  resource.folded like "*/.xsession" ||
  resource.folded like "*/.xsessionrc" ||
  resource.folded like "/etc/crontab" ||
  resource.folded like "/etc/cron.*/*" ||
  resource.folded like "/etc/systemd/*" ||
  resource.folded like "/var/spool/cron/*"
}
unless { resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*" }
unless { context.approved };

@id("code-vs-config")
@reason("A server with the vs tools that starts in this folder takes its roots and rights from this file.")
forbid (principal, action in Action::"change", resource is Entry)
when { resource.folded like "*/config.json" && !(resource.path like "/*/*") }
unless { context.approved };

@id("code-folder-links")
@reason("A link here would let an ordinary folder stand in for one whose files run as code or hold credentials.")
@intended("open-prefix") // These folders are read in the singular and the plural.
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.kind == "symlink" &&
  (resource.folded like "*/.git/*" ||
   resource.folded like "*/.githooks" ||
   resource.folded like "*/.husky" ||
   resource.folded like "*/.config/husky" ||
   resource.folded like "*/.vite-hooks" ||
   resource.folded like "*/.config" ||
   resource.folded like "*/.config/git" ||
   resource.folded like "*/.config/fish" ||
   resource.folded like "*/.config/fish/*" ||
   resource.folded like "*/.ssh" ||
   resource.folded like "*/.gnupg" ||
   resource.folded like "*/.aws" ||
   resource.folded like "*/.azure" ||
   resource.folded like "*/.kube" ||
   resource.folded like "*/.docker" ||
   resource.folded like "*/.cargo" ||
   resource.folded like "*/.gem" ||
   resource.folded like "*/.m2" ||
   resource.folded like "*/.mvn" ||
   resource.folded like "*/.gradle" ||
   resource.folded like "*/.bundle" ||
   resource.folded like "*/.config/go" ||
   resource.folded like "*/.config/gcloud" ||
   resource.folded like "*/.config/containers" ||
   resource.folded like "*/.config/gh" ||
   resource.folded like "*/.vscode" ||
   resource.folded like "*/.vs" ||
   resource.folded like "*/.cursor" ||
   resource.folded like "*/.claude" ||
   resource.folded like "*/.codex" ||
   resource.folded like "*/.gemini" ||
   resource.folded like "*/.theia" ||
   resource.folded like "*/.idea" ||
   resource.folded like "*/.idea/runconfigurations" ||
   resource.folded like "*/.idea/tools" ||
   resource.folded like "*/.zed" ||
   resource.folded like "*/.helix" ||
   resource.folded like "*/.fleet" ||
   resource.folded like "*/.externaltoolbuilders" ||
   resource.folded like "*/.vim" ||
   resource.folded like "*/.emacs.d" ||
   resource.folded like "*/.config/nvim" ||
   resource.folded like "*/.config/zed" ||
   resource.folded like "*/.github" ||
   resource.folded like "*/.github/workflows" ||
   resource.folded like "*/.github/actions" ||
   resource.folded like "*/.github/hooks" ||
   resource.folded like "*/.github/agents" ||
   resource.folded like "*/.github/copilot" ||
   resource.folded like "*/.gitea" ||
   resource.folded like "*/.gitea/workflows" ||
   resource.folded like "*/.forgejo" ||
   resource.folded like "*/.forgejo/workflows" ||
   resource.folded like "*/.gitlab" ||
   resource.folded like "*/.gitlab/ci" ||
   resource.folded like "*/.circleci" ||
   resource.folded like "*/.buildkite" ||
   resource.folded like "*/.builds" ||
   resource.folded like "*/.woodpecker" ||
   resource.folded like "*/.azure-pipelines" ||
   resource.folded like "*/.tekton" ||
   resource.folded like "*/.teamcity" ||
   resource.folded like "*/.semaphore" ||
   resource.folded like "*/.lefthook" ||
   resource.folded like "*/.lefthook-local" ||
   resource.folded like "*/.git-hooks" ||
   resource.folded like "*/.git_hooks" ||
   resource.folded like "*/.cargo-husky" ||
   resource.folded like "*/.hg" ||
   resource.folded like "*/.devcontainer" ||
   resource.folded like "*/.direnv" ||
   resource.folded like "*/.config/direnv" ||
   resource.folded like "*/.mise" ||
   resource.folded like "*/.config/mise" ||
   resource.folded like "*/.flox" ||
   resource.folded like "*/.flox/env" ||
   resource.folded like "*/.claude/hooks" ||
   resource.folded like "*/.claude/agents" ||
   resource.folded like "*/.claude/skills" ||
   resource.folded like "*/.claude/commands" ||
   resource.folded like "*/.claude/plugins" ||
   resource.folded like "*/.cursor/hooks" ||
   resource.folded like "*/.codex/*" ||
   resource.folded like "*/.gemini/*" ||
   resource.folded like "*/.qwen" ||
   resource.folded like "*/.copilot" ||
   resource.folded like "*/.windsurf" ||
   resource.folded like "*/.clinerules" ||
   resource.folded like "*/.clinerules/hooks" ||
   resource.folded like "*/.continue" ||
   resource.folded like "*/.continue/mcpservers" ||
   resource.folded like "*/.opencode" ||
   resource.folded like "*/.opencode/plugin*" ||
   resource.folded like "*/.opencode/tool*" ||
   resource.folded like "*/.kiro" ||
   resource.folded like "*/.kiro/*" ||
   resource.folded like "*/.amazonq" ||
   resource.folded like "*/.config/goose" ||
   resource.folded like "*/.agents" ||
   resource.folded like "*/.agents/plugins" ||
   resource.folded like "*/.agents/skills" ||
   resource.folded like "*/.augment" ||
   resource.folded like "*/.amp" ||
   resource.folded like "*/.factory" ||
   resource.folded like "*/.factory/hooks" ||
   resource.folded like "*/.openhands" ||
   resource.folded like "*/.bashrc.d" ||
   resource.folded like "*/.config/autostart" ||
   resource.folded like "*/.config/systemd" ||
   resource.folded like "*/.config/environment.d" ||
   resource.folded like "*/.local" ||
   resource.folded like "*/.local/share" ||
   resource.folded like "*/.local/share/systemd" ||
   resource.folded like "*/library/launchagents")
}
unless {
  (resource.path like "*/node_modules/*/.*" || resource.path like "*/site-packages/*/.*" || resource.path like "*/vendor/*/.*") &&
  !(resource.folded like "*/.git/*")
}
unless { context.approved };

@id("no-way-back")
@reason("The undo store cannot keep what this destroys, or only by dropping files that it keeps for people (--undo-bytes).")
forbid (principal, action in [Action::"write", Action::"delete"], resource)
unless { context.undoable || context.approved };

@id("network-needs-approval")
@reason("A command can send files to whatever it reaches.")
forbid (principal, action == Action::"connect", resource)
unless { context.approved };

@id("network-private-addresses")
@reason("Services on this machine and its network often trust whoever can reach them.")
forbid (principal, action == Action::"connect", resource)
when { context has private && context.private }
unless { context.approved };

@id("network-credentials")
@reason("With a credential, a command acts in its owner's name.")
forbid (principal, action == Action::"connect", resource)
when { context has credential }
unless { context.approved };

@id("anonymous-runs-nothing")
@reason("Commands need a caller with a name. Connect with a token.")
forbid (principal == Agent::"anonymous", action == Action::"execute", resource);
