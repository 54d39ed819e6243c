from copies import Copies

method = Copies
