// An example: commands may only be git, cargo or npm, with no shell around them.
// It narrows another policy:  --policy builtin:default --policy build-tools-only.cedar
//
// These programs run whatever a project's scripts say. The sandbox holds those to the rules on
// files and the network; this rule only limits what the agent can start by name.

@id("build-tools-only")
@reason("Only git, cargo and npm may run, one to a call, without pipes, redirections, globs or variables.")
forbid (principal, action == Action::"execute", resource)
unless { !resource.shell && ["git", "cargo", "npm"].contains(resource.program) };
