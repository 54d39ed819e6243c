"""What is scored and how: the interface of a method, the protocol, statistics, and the shipped scores."""
