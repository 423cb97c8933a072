-- Sets push numbers aside for the entries of a merge, and returns the last of them.

return count_pushes(next_arg())
