"""One description of a fit, and two trainers for it: imitation's BC, and a compiled loop."""
