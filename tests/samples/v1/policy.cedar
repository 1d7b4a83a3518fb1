@id("look")
permit (principal, action in [Action::"call", Action::"observe"], resource);

@id("edit-docs")
permit (principal in Group::"editors", action in Action::"change", resource is Entry)
when { resource.path like "/docs/*" && resource.kind == "file" && resource.extension == "md" };

@id("no-env")
@reason("It holds credentials.")
forbid (principal, action == Action::"read", resource)
when { resource.name == ".env" };

@id("ask-before-deleting")
forbid (principal, action == Action::"delete", resource)
unless { context.approved };

// The rest of the version 1 vocabulary, so that dropping any of it fails validation.
@id("frozen-entries")
forbid (
  principal == Agent::"guest",
  action in [Action::"list", Action::"create", Action::"write"],
  resource
)
when { resource.root == "/srv/project" || resource.absolute like "/srv/*" || resource.folded like "*/private/*" };

@id("frozen-commands")
forbid (principal, action in [Action::"execute", Action::"connect"], resource is Command)
when {
  resource.root == "/srv/project" || resource.path == "/" || resource.shell ||
  resource.line like "*--force*" || (resource.program == "git" && resource.first_arg == "push")
};

@id("frozen-context")
forbid (principal, action == Action::"call", resource == Tool::"fs_delete_directory")
when {
  context.transport != "stdio" || context.time < datetime("2020-01-01") ||
  (context has ip && !context.ip.isLoopback())
};
