# Each file that a call which succeeded was allowed to read, and each that a command is known to have opened.
select(.kind == "call")
| (.approval.status == "approved") as $approved
| [
    select(.outcome == "ok")
    | .decisions[]
    | select(.action == "read" and .resource.kind == "file")
    | select(.verdict == "allow" or (.verdict == "approval" and $approved))
    | .resource.root + .resource.path
  ] as $decided
| {time, id, agent, tool, path: ($decided + .reads.paths | unique[])}
