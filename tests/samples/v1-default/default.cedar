// builtin:default. Ordinary work in the roots, but no secrets, and no change to
// a file that later runs as code unless a person approves it.
//
// The rules test `folded`, so they hold whatever the root and the letter case.

@id("ordinary-work")
permit (principal, action, resource);

@id("secret-env-files")
@reason("Environment files hold secrets. Use an example file such as .env.example, or ask the user for what you need.")
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when {
  resource.folded like "*/.env" ||
  resource.folded like "*/.env.*" ||
  resource.folded like "*/.envrc"
}
unless {
  resource.folded like "*.example" ||
  resource.folded like "*.sample" ||
  resource.folded like "*.template" ||
  resource.folded like "*.dist" ||
  resource.folded like "*/.env.example.*" ||
  resource.folded like "*/.env.d.ts"
};

@id("secret-credentials")
@reason("This is where SSH, cloud or registry credentials are kept. Ask the user to do this step.")
@intended("open-prefix") // The backups of /etc/shadow hold the same secrets.
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when {
  resource.folded like "*/.ssh/*" ||
  resource.folded like "*/.gnupg/*" ||
  resource.folded like "*/.aws/*" ||
  resource.folded like "*/.azure/*" ||
  resource.folded like "*/.config/gcloud/*" ||
  resource.folded like "*/.kube/config" ||
  resource.folded like "*/.docker/config.json" ||
  resource.folded like "*/.config/containers/auth.json" ||
  resource.folded like "*/.config/gh/hosts.yml" ||
  resource.folded like "*/.config/git/credentials" ||
  resource.folded like "*/.git-credentials" ||
  resource.folded like "*/.netrc" ||
  resource.folded like "*/_netrc" ||
  resource.folded like "*/.npmrc" ||
  resource.folded like "*/.pypirc" ||
  resource.folded like "*/.pgpass" ||
  resource.folded like "*/.vault-token" ||
  resource.folded like "*/.cargo/credentials" ||
  resource.folded like "*/.cargo/credentials.toml" ||
  resource.folded like "*/.gem/credentials" ||
  resource.folded like "*/.m2/settings.xml" ||
  resource.folded like "*/.terraformrc" ||
  resource.folded like "*/credentials.tfrc.json" ||
  resource.folded like "/etc/shadow*" ||
  resource.folded like "/etc/gshadow*"
}
unless { resource.folded like "*/.ssh/*.pub" || resource.folded like "*/node_modules/*/.npmrc" };

@id("secret-private-keys")
@reason("Files with this name hold private keys. Ask the user to do this step.")
forbid (principal, action in [Action::"read", Action::"change"], resource is Entry)
when {
  resource.folded like "*.pem" ||
  resource.folded like "*.key" ||
  resource.folded like "*.p12" ||
  resource.folded like "*.pfx" ||
  resource.folded like "*.jks" ||
  resource.folded like "*.keystore" ||
  resource.folded like "*.ppk" ||
  resource.folded like "*/id_rsa" ||
  resource.folded like "*/id_dsa" ||
  resource.folded like "*/id_ecdsa" ||
  resource.folded like "*/id_ed25519" ||
  resource.folded like "*/id_ecdsa_sk" ||
  resource.folded like "*/id_ed25519_sk" ||
  resource.folded like "/etc/ssh/ssh_host_*_key" ||
  resource.folded like "/etc/ssl/private/*"
}
unless {
  // Public certificates.
  resource.folded like "*/cacert.pem" ||
  resource.folded like "*/ca.pem" ||
  resource.folded like "*ca-bundle.pem" ||
  resource.folded like "*/ca-certificates.pem" ||
  resource.folded like "*/fullchain.pem" ||
  resource.folded like "*/chain.pem" ||
  resource.folded like "*/cert.pem" ||
  resource.folded like "/etc/ssl/certs/*" ||
  // Fixtures that come with dependencies.
  resource.folded like "*/node_modules/*" ||
  resource.folded like "*/site-packages/*" ||
  resource.folded like "*/dist-packages/*" ||
  resource.folded like "*/.cargo/registry/*" ||
  resource.folded like "*/pkg/mod/*" ||
  resource.path like "*/vendor/*"
};

@id("code-git")
@reason("Git runs what its hooks and configuration say, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.kind != "directory" &&
  // A file named .git or commondir points git at another folder's hooks.
  (resource.folded like "*/.git" ||
   resource.folded like "*/.git/commondir" ||
   resource.folded like "*/.git/*/commondir" ||
   resource.folded like "*/.git/hooks/*" ||
   resource.folded like "*/.git/config" ||
   resource.folded like "*/.git/*config.worktree" ||
   resource.folded like "*/.git/modules/*/hooks/*" ||
   resource.folded like "*/.git/modules/*/config" ||
   resource.folded like "*/.githooks/*" ||
   resource.folded like "*/.husky/*" ||
   resource.folded like "*/.gitconfig" ||
   resource.folded like "*/.config/git/config")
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
  resource.folded like "/etc/profile" ||
  resource.folded like "/etc/profile.d/*" ||
  resource.folded like "/etc/bash.bashrc"
}
unless { context.approved };

@id("code-mcp-config")
@reason("An MCP client starts the programs that this file names, outside the gateway.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.folded like "*/mcp.json" ||
  resource.folded like "*/.mcp.json" ||
  resource.folded like "*/mcp_config.json" ||
  resource.folded like "*mcp_settings.json" ||
  resource.folded like "*/claude_desktop_config.json" ||
  resource.folded like "*/.claude.json" ||
  resource.folded like "*/.claude/settings*.json" ||
  resource.folded like "*/.codex/config.toml" ||
  resource.folded like "*/.gemini/settings.json"
}
unless { context.approved };

@id("code-folder-links")
@reason("A link here would let an ordinary folder stand in for one whose files run as code or hold credentials.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.kind == "symlink" &&
  (resource.folded like "*/.git/*" ||
   resource.folded like "*/.githooks" ||
   resource.folded like "*/.husky" ||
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
   resource.folded like "*/.config/gcloud" ||
   resource.folded like "*/.config/containers" ||
   resource.folded like "*/.config/gh" ||
   resource.folded like "*/.vscode" ||
   resource.folded like "*/.vs" ||
   resource.folded like "*/.cursor" ||
   resource.folded like "*/.claude" ||
   resource.folded like "*/.codex" ||
   resource.folded like "*/.gemini")
}
unless { context.approved };

@id("network-needs-approval")
@reason("A command that reaches the network can send files anywhere.")
forbid (principal, action == Action::"connect", resource)
unless { context.approved };

@id("anonymous-runs-nothing")
@reason("Commands need a caller with a name. Connect with a token.")
forbid (principal == Agent::"anonymous", action == Action::"execute", resource);
