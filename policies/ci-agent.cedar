// An example: an unattended agent in CI builds, tests and mends code, but cannot change how it is checked or released.
// It narrows another policy:  --policy builtin:default --policy ci-agent.cedar

@id("ci-runners-only")
@reason("This gateway serves the group ci, from the runners' network.")
forbid (principal, action, resource)
unless {
  principal in Group::"ci" &&
  (context.transport == "stdio" || (context has ip && context.ip.isInRange(ip("10.20.0.0/16"))))
};

@id("ci-fixed-pipeline")
@reason("The pipeline and the release files change only through review.")
forbid (principal, action in Action::"change", resource is Entry)
when {
  resource.folded like "*/.github/*" ||
  resource.folded like "*/.gitlab-ci.yml" ||
  resource.folded like "*/codeowners" ||
  resource.path like "/deploy/*"
};

@id("ci-build-tools")
@reason("Only cargo, npm, make and git may run, one to a call, without a shell.")
forbid (principal, action == Action::"execute", resource)
unless { ["cargo", "npm", "make", "git"].contains(resource.program) };

@id("ci-offline")
@reason("Nobody is here to approve the network. Dependencies are fetched before the agent starts.")
forbid (principal, action == Action::"connect", resource);
