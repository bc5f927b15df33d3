"""What can be learned by watching an execution.

`faults` finds broken rules, and `counts` counts traffic and work. `replays` and `schedule` gather
what pictures need. `provenance` follows a wrong number back to the elements that it was made of,
and `sampling` runs a part of a launch, so that its time can be predicted.
"""
