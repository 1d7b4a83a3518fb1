// An example: each team works in its own folder under teams/, and cannot see another's.
// All may read what lies outside teams/; only the group platform may change that.
// It narrows another policy:  --policy builtin:default --policy team-folders.cedar

@id("own-team-only")
@reason("This folder belongs to another team.")
forbid (principal, action, resource is Entry)
when { resource.path like "/teams/*/*" }
unless {
  (principal in Group::"payments" && resource.path like "/teams/payments/*") ||
  (principal in Group::"search" && resource.path like "/teams/search/*")
};

@id("shared-is-read-only")
@reason("Shared files are the platform team's to change.")
forbid (principal, action in Action::"change", resource is Entry)
unless { resource.path like "/teams/*/*" || principal in Group::"platform" };
