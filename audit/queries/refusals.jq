# Each decision that denied something or asked for approval, with its rules.
select(.kind == "call")
| {time, id, agent, tool, outcome} + (
    .decisions[]
    | select(.verdict != "allow")
    | {verdict, action, rules, target: (.resource | .line // .name // .root + .path)}
  )
