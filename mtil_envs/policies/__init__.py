"""What a method returns: a model that acts, the transforms and limits around it, and the file of both."""
