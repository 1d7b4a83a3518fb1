# Each command line, and how it ended.
select(.kind == "call")
| {time, id, agent, outcome, returncode, changes: (.changes | length)} + (
    first(.decisions[].resource | select(.type == "Command"))
    | {line, folder: (.root + .path)}
  )
