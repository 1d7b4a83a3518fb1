// An example: a docs writer reads everything, and changes only the README and the pages and pictures in docs/.
// It narrows another policy:  --policy builtin:default --policy docs-writer.cedar

@id("docs-only")
@reason("Only README.md, and Markdown and pictures in docs/, may change.")
forbid (principal, action in Action::"change", resource is Entry)
unless {
  resource.path == "/README.md" ||
  (resource.path like "/docs/*" &&
   (resource.kind == "directory" || ["md", "png", "jpg", "svg"].contains(resource.extension)))
};

@id("ask-before-deleting")
@reason("Other pages may link here.")
forbid (principal, action == Action::"delete", resource)
unless { context.approved };

@id("docs-need-no-commands")
@reason("Ask the user to build the site.")
forbid (principal, action in [Action::"execute", Action::"connect"], resource);
