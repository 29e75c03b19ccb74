"""The process that owns one program of a run, so that the daemon can die at any moment.

It uses the standard library alone and reads no events but those of cost. It loads all its code at start, so an
upgrade cannot change it in mid-run. A later daemon will meet it, which makes the names in
`contract` a versioned format.
"""
