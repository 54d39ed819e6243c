"""What one run keeps in memory for the next."""

from typing import Any

from mtil_baselines.runner.lab.reads import Reads, first_changed


class Cache:
    """Keeps demonstrations, reference returns and shared priors in memory, for the calls of a sweep.

    Pass the same one as `cache=` to each call of `evaluate_suite` or `evaluate`. A result is reused only for the same
    code, settings and data, and while all that it imported and read is unchanged. The cache grows by one prior for each
    task and seed whenever the pretraining is another.
    """

    def __init__(self) -> None:
        self.results: dict[str, Any] = {}  # by the key of their job
        self.reads: dict[str, Reads] = {}  # likewise, with those of the jobs that it needed
        self.family_attempts: dict[str, str] = {}

    def drop_what_has_changed(self) -> None:
        """Everything on a lab's family goes, too, since the change may be in that."""
        changed = {reads for reads in set(self.reads.values()) if first_changed(reads)}
        for key in [key for key, reads in self.reads.items() if reads in changed]:
            del self.results[key], self.reads[key]
        if changed:
            self.family_attempts.clear()
