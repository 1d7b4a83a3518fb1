// What --read-only adds to any policy. builtin:read-only is builtin:default and this.

@id("read-only")
@reason("The gateway is read-only. Describe the change to the user instead.")
forbid (principal, action in [Action::"change", Action::"execute", Action::"connect"], resource);

// The rule above does the protecting. This one spares the agent tools that could only fail.
@id("read-only-tools")
@reason("The gateway is read-only. Describe the change to the user instead.")
forbid (principal, action == Action::"call", resource)
when {
  resource in [
    Tool::"append_file",
    Tool::"copy_file",
    Tool::"create_directory",
    Tool::"edit_file",
    Tool::"execute_command",
    Tool::"fs_copy_directory",
    Tool::"fs_copy_file",
    Tool::"fs_create_directory",
    Tool::"fs_create_file",
    Tool::"fs_delete_directory",
    Tool::"fs_delete_file",
    Tool::"fs_file_replace",
    Tool::"fs_image_crop",
    Tool::"fs_image_resize",
    Tool::"fs_image_rotate",
    Tool::"fs_move_directory",
    Tool::"fs_move_file",
    Tool::"fs_undo",
    Tool::"fs_write_binary",
    Tool::"fs_write_text",
    Tool::"move_file",
    Tool::"write_file",
    Tool::"write_file_binary"
  ]
};
