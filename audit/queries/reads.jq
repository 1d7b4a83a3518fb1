# Each file that a call which succeeded was allowed to read. What a command read is not recorded.
select(.kind == "call" and .outcome == "ok")
| (.approval.status == "approved") as $approved
| {time, id, agent, tool} + (
    .decisions[]
    | select(.action == "read" and .resource.kind == "file")
    | select(.verdict == "allow" or (.verdict == "approval" and $approved))
    | {path: (.resource.root + .resource.path)}
  )
