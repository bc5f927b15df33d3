"""Run an executable, whatever its instructions mean and whoever watches.

`execution` cuts a launch into batches of blocks. The `scheduler` runs one `batch`, on the memory
`regions` that `allocator` and `layout` provide, and tells watchers of its `events`. `waits` knows
which threads wait for others, and `loops` tells an endless loop from a long one.
"""
